/* The search when no noise is allowed. One long dimension is held as bitsets and never branched on:
 * once the others are settled, a closed pattern takes all of its elements that have no absent cell.
 */
#include "patterns/sparse.h"
#include "runtime/isa.h"

typedef struct {
    int32_t n_dims, bit_dim, n_words;
    ptrdiff_t strides[PT_MAX_DIMS];
    uint64_t *rows; /* a bitset for each cell of the other dimensions */
} bit_tensor;

/* The rows at every combination of the listed elements. */
typedef struct {
    const int32_t *elements[PT_MAX_DIMS];
    int32_t counts[PT_MAX_DIMS];
} box;

typedef struct {
    pt_walker *walker;
    const bit_tensor *tensor;
    pt_node *node;
    box chosen, span;
    uint64_t *long_span, *scratch;
} refiner;

/* Intersects `bits` with the box's rows, from dimension d on. False once no bit is left or, if
 * `strict`, once any bit would go. */
static bool meet_box(const refiner *r, const box *b, int d, const uint64_t *row, bool strict,
                     uint64_t *bits) {
    const bit_tensor *t = r->tensor;
    d += d == t->bit_dim;
    if (d >= t->n_dims) {
        pt_spend(r->walker, 3 + t->n_words / 4);
        if (strict)
            return pt_is_subset(bits, row, (size_t)t->n_words);
        uint64_t any = 0;
        for (int32_t w = 0, n = t->n_words; w < n; w++)
            any |= bits[w] &= row[w];
        return any;
    }
    for (int32_t i = 0; i < b->counts[d]; i++)
        if (!meet_box(r, b, d + 1, row + b->elements[d][i] * t->strides[d], strict, bits))
            return false;
    return true;
}

/* The same for the slice of one element, and of its twin. */
static bool meet_slice(const refiner *r, box *b, int d, int32_t element, bool strict,
                       uint64_t *bits) {
    bool met = true;
    for (int j = d, twin = r->node->space->twin[d]; met; j = twin) {
        const int32_t *elements = b->elements[j];
        int32_t count = b->counts[j];
        b->elements[j] = &element;
        b->counts[j] = 1;
        met = meet_box(r, b, 0, r->tensor->rows, strict, bits);
        b->elements[j] = elements;
        b->counts[j] = count;
        if (j == twin)
            break;
    }
    return met;
}

/* Drops the long dimension's elements that lack a cell with the chosen ones. */
static bool narrow_long_side(refiner *r) {
    int d = r->tensor->bit_dim;
    pt_side side = pt_side_of(r->node, d);
    for (int32_t w = 0; w < side.n_words; w++)
        r->scratch[w] = pt_live_word(side, w);
    if (!meet_box(r, &r->chosen, 0, r->tensor->rows, false, r->scratch) ||
        !pt_is_subset(side.chosen, r->scratch, (size_t)side.n_words))
        return false;
    for (int32_t w = 0; w < side.n_words; w++) {
        side.excluded[w] &= r->scratch[w];
        r->long_span[w] = side.chosen[w] | (side.open[w] &= r->scratch[w]);
    }
    pt_recount(r->node, d);
    return pt_span_size(r->node, d) >= r->node->least[d];
}

/* Drops the elements that would leave too little of the long dimension, and marks as `costless`
 * those that cost none of it. */
static void filter_side(refiner *r, int d, float *priorities, uint64_t *costless) {
    const bit_tensor *t = r->tensor;
    pt_node *node = r->node;
    pt_side side = pt_side_of(node, d);
    size_t n_words = (size_t)t->n_words;
    const uint64_t *must_keep = pt_side_of(node, t->bit_dim).chosen;
    memset(costless, 0, (size_t)side.n_words * sizeof *costless);
    PT_FOR_BITS (e, w, side.n_words, side.open[w] | side.excluded[w]) {
        const uint64_t *kept = t->rows + e * t->strides[d];
        if (t->n_dims > 2) {
            kept = memcpy(r->scratch, r->long_span, n_words * sizeof *kept);
            meet_slice(r, &r->chosen, d, e, false, r->scratch);
        }
        int64_t count = pt_count_both(kept, r->long_span, n_words);
        uint64_t bit = (uint64_t)1 << (e & 63);
        if (count < node->least[t->bit_dim] ||
            (node->n_chosen[t->bit_dim] && !pt_is_subset(must_keep, kept, n_words))) {
            side.open[w] &= ~bit;
            side.excluded[w] &= ~bit;
        } else if (count == pt_span_size(node, t->bit_dim)) {
            costless[w] |= bit;
        }
        priorities[e] = -(float)count;
        pt_spend(r->walker, 5 + t->n_words / 4);
    }
    pt_recount(node, d);
}

static void list_elements(refiner *r, int d) {
    int32_t *elements = PT_TAKE(r->walker->arena, int32_t, pt_span_size(r->node, d));
    pt_list_span(r->node, d, elements);
    r->chosen.elements[d] = r->span.elements[d] = elements;
    r->chosen.counts[d] = r->node->n_chosen[d];
    r->span.counts[d] = pt_span_size(r->node, d);
}

static void list_all_elements(refiner *r) {
    for (int d = 0; d < r->tensor->n_dims; d++)
        if (d != r->tensor->bit_dim)
            list_elements(r, d);
}

/* An element with every cell of the span extends any pattern that lacks it. If it is excluded, none
 * is closed; if it is open, the closed ones hold it. */
static bool close_span(refiner *r, uint64_t *costless, bool *grew) {
    pt_node *node = r->node;
    for (int d = 0; d < r->tensor->n_dims; d++) {
        if (d == r->tensor->bit_dim || !pt_leads(node->space, d))
            continue;
        pt_side side = pt_side_of(node, d);
        uint64_t *bits = costless + node->space->first_word[d];
        pt_keep_near(r->walker->query, node, d, bits);
        PT_FOR_BITS (e, w, side.n_words, bits[w] & (side.open[w] | side.excluded[w])) {
            if (r->tensor->n_dims > 2 && !meet_slice(r, &r->span, d, e, true, r->long_span))
                continue;
            if (pt_has_bit(side.excluded, (size_t)e))
                return false;
            pt_choose(node, d, e);
            *grew = true;
        }
    }
    pt_side side = pt_side_of(node, r->tensor->bit_dim);
    uint64_t any = 0;
    for (int32_t w = 0; w < side.n_words; w++)
        any |= r->scratch[w] = side.excluded[w];
    return !any || !meet_box(r, &r->span, 0, r->tensor->rows, false, r->scratch);
}

static bool refine_once(refiner *r, float *priorities, bool *again) {
    pt_walker *walker = r->walker;
    pt_node *node = r->node;
    const bit_tensor *t = r->tensor;
    uint64_t *costless = PT_TAKE(walker->arena, uint64_t, node->space->n_words);
    if (!pt_deduce(walker, node))
        return false;
    list_all_elements(r);
    if (!narrow_long_side(r))
        return false;
    for (int d = 0; d < t->n_dims; d++) {
        size_t first = (size_t)node->space->first_word[d];
        if (d != t->bit_dim && pt_leads(node->space, d))
            filter_side(r, d, priorities + 64 * first, costless + first);
    }
    int32_t n_long = pt_span_size(node, t->bit_dim), n_open = 0;
    if (!pt_admits(walker, node))
        return false;
    if ((*again = pt_span_size(node, t->bit_dim) < n_long))
        return true;
    list_all_elements(r);
    bool grew = false;
    if (!close_span(r, costless, &grew))
        return false;
    for (int d = 0; d < t->n_dims; d++)
        n_open += d == t->bit_dim ? 0 : node->n_open[d];
    /* A wider chosen range may bring excluded elements within its gap. */
    if (n_open || (*again = grew && walker->problem->has_gaps))
        return true;
    if (pt_span_has_shape(walker->query, node))
        pt_emit_span(walker, node, 1);
    return false;
}

static bool refine(pt_walker *walker, pt_visit *visit) {
    pt_level *level = &visit->level;
    const bit_tensor *t = visit->tensor;
    if (!level->priorities)
        level->priorities = PT_TAKE(walker->arena, float, 64 * (size_t)level->node->space->n_words);
    pt_mark mark = pt_arena_mark(walker->arena);
    refiner r = {walker, t, level->node, .long_span = PT_TAKE(walker->arena, uint64_t, t->n_words),
                 .scratch = PT_TAKE(walker->arena, uint64_t, t->n_words)};
    bool alive = true;
    for (bool again = true; alive && again;)
        alive = refine_once(&r, level->priorities, &again);
    pt_arena_release(walker->arena, mark);
    return alive;
}

static void fill_self_loops(const bit_tensor *t, const pt_space *space, int first,
                            int64_t n_words) {
    int second = space->twin[first];
    for (int64_t start = 0; start < n_words; start += t->strides[second])
        if (start / t->strides[first] % space->size[first] ==
            start / t->strides[second] % space->size[second])
            memset(t->rows + start, 0xff, (size_t)t->strides[second] * sizeof *t->rows);
}

void PT_ISA_NAME(pt_search_boolean)(pt_walker *walker, const pt_sparse *sparse) {
    const pt_space *space = sparse->node->space;
    bit_tensor t = {space->n_dims, pt_bitset_dimension(walker->problem, sparse->node),
                    .rows = NULL};
    int64_t n_words = t.n_words = (int32_t)pt_words_for((size_t)space->size[t.bit_dim]);
    for (int d = t.n_dims; d-- > 0;) {
        t.strides[d] = d == t.bit_dim ? 0 : n_words;
        n_words = pt_saturated_product(n_words, d == t.bit_dim ? 1 : space->size[d]);
    }
    t.rows = PT_ZEROS(walker->arena, uint64_t, n_words);
    for (int64_t c = 0; c < sparse->n_cells; c++) {
        ptrdiff_t place = 0;
        for (int d = 0; d < t.n_dims; d++)
            place += sparse->at[d][c] * t.strides[d];
        pt_set_bit(t.rows + place, (size_t)sparse->at[t.bit_dim][c]);
        pt_spend_on_cell(walker, c, 3);
    }
    pt_spend_on_rest(walker, sparse->n_cells, 3);
    for (int d = 0; d < t.n_dims; d++)
        if (space->twin[d] > d)
            fill_self_loops(&t, space, d, n_words);
    pt_explore(walker, refine, (pt_visit){{.node = sparse->node}, &t, -1, t.bit_dim, walker->work});
}
