/* The search when no noise is allowed. One long dimension is held as bitsets and never branched on:
 * once the others are settled, a closed pattern takes all of its elements that have no absent cell.
 */
#include "patterns/sparse.h"
#include "runtime/isa.h"

typedef struct {
    int32_t n_dims, long_dim, n_words;
    ptrdiff_t strides[PT_MAX_DIMS];
    uint64_t *rows;                          /* a bitset for each cell of the other dimensions */
    int64_t n_kept, first_kept[PT_MAX_DIMS]; /* numbers their elements, for a ledger */
} bit_tensor;

/* What a visit has worked out, which its children start from. */
typedef struct {
    const bit_tensor *tensor;
    uint64_t *counted; /* the chosen elements that the long side and `kept` account for */
    uint64_t *kept;    /* for each element, what choosing it would keep of the long side */
} ledger;

/* Places in the tensor's rows. */
typedef struct {
    ptrdiff_t *offsets;
    int64_t count;
} places;

typedef struct {
    pt_walker *walker;
    const bit_tensor *tensor;
    pt_node *node;
    const ledger *known;
    ledger *own;
    int32_t *spans[PT_MAX_DIMS]; /* counted, then other chosen, then open */
    int32_t n_counted[PT_MAX_DIMS];
    uint64_t *long_span, *scratch;
} refiner;

static bool is_branched(const refiner *r, int d) {
    return d != r->tensor->long_dim && pt_leads(r->node->space, d);
}

static void list_spans(refiner *r) {
    for (int d = 0; d < r->tensor->n_dims; d++) {
        if (d == r->tensor->long_dim)
            continue;
        pt_side side = pt_side_of(r->node, d);
        const uint64_t *counted = r->known->counted + r->node->space->first_word[d];
        int32_t *next = r->spans[d] = PT_TAKE(r->walker->arena, int32_t, pt_span_size(r->node, d));
        PT_FOR_BITS (e, w, side.n_words, counted[w])
            *next++ = e;
        r->n_counted[d] = (int32_t)(next - r->spans[d]);
        PT_FOR_BITS (e, w, side.n_words, side.chosen[w] & ~counted[w])
            *next++ = e;
        PT_FOR_BITS (e, w, side.n_words, side.open[w])
            *next++ = e;
    }
}

/* Appends each combination of chosen elements, from dimension d on, that is not all counted. */
static void list_new_from(const refiner *r, int d, int skipped, ptrdiff_t offset, bool is_new,
                          places *list) {
    while (d == r->tensor->long_dim || d == skipped)
        d++;
    if (d >= r->tensor->n_dims) {
        list->offsets[list->count] = offset;
        list->count += is_new;
        return;
    }
    for (int32_t i = 0; i < r->node->n_chosen[d]; i++)
        list_new_from(r, d + 1, skipped, offset + r->spans[d][i] * r->tensor->strides[d],
                      is_new || i >= r->n_counted[d], list);
}

static places list_new(const refiner *r, int skipped) {
    int64_t n_all = 1, n_old = 1;
    for (int d = 0; d < r->tensor->n_dims; d++)
        if (d != r->tensor->long_dim && d != skipped) {
            n_all *= r->node->n_chosen[d];
            n_old *= r->n_counted[d];
        }
    places list = {PT_TAKE(r->walker->arena, ptrdiff_t, n_all - n_old + 1), 0};
    if (n_all > n_old)
        list_new_from(r, 0, skipped, 0, false, &list);
    pt_spend(r->walker, 20 + n_all);
    return list;
}

static inline void meet(uint64_t *bits, const uint64_t *rows, places at, int32_t n_words) {
    enum { FEW_WORDS = 8 };
    for (int32_t w = 0; n_words < FEW_WORDS && w < n_words; w++) {
        uint64_t word = bits[w];
        for (int64_t i = 0; i < at.count; i++)
            word &= rows[at.offsets[i] + w];
        bits[w] = word;
    }
    for (int64_t i = 0; n_words >= FEW_WORDS && i < at.count; i++)
        pt_intersect(bits, bits, rows + at.offsets[i], (size_t)n_words);
}

/* Drops the long dimension's elements that lack a cell with the chosen ones. */
static bool narrow_long_side(refiner *r) {
    int d = r->tensor->long_dim;
    pt_side side = pt_side_of(r->node, d);
    uint64_t *live = r->scratch, lost = 0;
    for (int32_t w = 0; w < side.n_words; w++)
        live[w] = pt_live_word(side, w);
    places at = list_new(r, d);
    meet(live, r->tensor->rows, at, side.n_words);
    for (int32_t w = 0; w < side.n_words; w++) {
        lost |= side.chosen[w] & ~live[w];
        side.excluded[w] &= live[w];
        r->long_span[w] = side.chosen[w] | (side.open[w] &= live[w]);
    }
    pt_recount(r->node, d);
    pt_spend(r->walker, (4 + at.count) * (1 + side.n_words / 4));
    return !lost && pt_span_size(r->node, d) >= r->node->least[d];
}

/* Drops the elements that would keep too little of the long side, and marks as `costless` those
 * that keep all of it. */
PT_INLINE void filter_side_of(refiner *r, int d, float *priorities, uint64_t *costless,
                              size_t n_words) {
    const bit_tensor *t = r->tensor;
    pt_node *node = r->node;
    pt_side side = pt_side_of(node, d);
    size_t first = (size_t)t->first_kept[d];
    int twin = node->space->twin[d];
    places own = list_new(r, d), twins = twin == d ? (places){0} : list_new(r, twin);
    const uint64_t *must_keep = pt_side_of(node, t->long_dim).chosen, *long_span = r->long_span;
    int32_t least = node->least[t->long_dim], n_long = pt_span_size(node, t->long_dim);
    int64_t cost = 4 + (1 + own.count + twins.count) * (1 + (int64_t)n_words / 4);
    for (int32_t w = 0; w < side.n_words; w++) {
        uint64_t live = side.open[w] | side.excluded[w], enough = 0, whole = 0;
        for (uint64_t left = live; left; left &= left - 1) {
            int bit = pt_lowest_bit(left);
            int32_t e = 64 * w + bit;
            uint64_t *kept = t->rows + e * t->strides[d]; /* in a matrix, that is all */
            if (t->n_dims > 2) {
                size_t at = (first + (size_t)e) * n_words;
                kept = r->own->kept + at;
                pt_intersect(kept, r->known->kept ? r->known->kept + at : long_span, long_span,
                             n_words);
                meet(kept, t->rows + e * t->strides[d], own, (int32_t)n_words);
                if (twin != d)
                    meet(kept, t->rows + e * t->strides[twin], twins, (int32_t)n_words);
            }
            int64_t count = pt_count_both(kept, long_span, n_words);
            bool lacks = node->n_chosen[t->long_dim] && !pt_is_subset(must_keep, kept, n_words);
            enough |= (uint64_t)((count >= least) & !lacks) << bit;
            whole |= (uint64_t)(count == n_long) << bit;
            priorities[e] = -(float)count;
        }
        side.open[w] &= enough;
        side.excluded[w] &= enough;
        costless[w] = whole;
        pt_spend(r->walker, cost * pt_count_bits(live));
    }
    pt_recount(node, d);
}

/* Short bitsets are common, and their loops unroll once the length is a constant. */
static void filter_side(refiner *r, int d, float *priorities, uint64_t *costless) {
    switch (r->tensor->n_words) {
    case 1:
        filter_side_of(r, d, priorities, costless, 1);
        break;
    case 2:
        filter_side_of(r, d, priorities, costless, 2);
        break;
    case 3:
        filter_side_of(r, d, priorities, costless, 3);
        break;
    case 4:
        filter_side_of(r, d, priorities, costless, 4);
        break;
    default:
        filter_side_of(r, d, priorities, costless, (size_t)r->tensor->n_words);
    }
}

/* Intersects `bits` with the rows of the span from dimension d on, less the skipped dimension.
 * False once no bit is left or, if `strict`, once any bit would go. */
static bool meet_span(const refiner *r, int d, int skipped, const uint64_t *row, bool strict,
                      uint64_t *bits) {
    const bit_tensor *t = r->tensor;
    while (d == t->long_dim || d == skipped)
        d++;
    if (d >= t->n_dims) {
        pt_spend(r->walker, 3 + t->n_words / 4);
        if (strict)
            return pt_is_subset(bits, row, (size_t)t->n_words);
        uint64_t any = 0;
        for (int32_t w = 0, n = t->n_words; w < n; w++)
            any |= bits[w] &= row[w];
        return any;
    }
    for (int32_t i = pt_span_size(r->node, d); i-- > 0;) /* open elements fail soonest */
        if (!meet_span(r, d + 1, skipped, row + r->spans[d][i] * t->strides[d], strict, bits))
            return false;
    return true;
}

static bool covers_span(const refiner *r, int d, int32_t e) {
    return meet_span(r, 0, d, r->tensor->rows + e * r->tensor->strides[d], true, r->long_span);
}

/* An element with every cell of the span extends any pattern that lacks it. If it is excluded, none
 * is closed; if it is open, the closed ones hold it. */
static bool close_span(refiner *r, uint64_t *costless, bool *grew) {
    pt_node *node = r->node;
    for (int d = 0; d < r->tensor->n_dims; d++) {
        if (!is_branched(r, d))
            continue;
        pt_side side = pt_side_of(node, d);
        int twin = node->space->twin[d];
        uint64_t *bits = costless + node->space->first_word[d];
        PT_FOR_BITS (e, w, side.n_words, bits[w] &= side.open[w] | side.excluded[w])
            if (!covers_span(r, d, e) || (twin != d && !covers_span(r, twin, e)))
                bits[w] ^= (uint64_t)1 << (e & 63);
        pt_keep_chained(r->walker->query, node, d, bits);
        PT_FOR_BITS (e, w, side.n_words, bits[w]) {
            if (pt_has_bit(side.excluded, (size_t)e))
                return false;
            pt_choose(node, d, e);
            *grew = true;
        }
    }
    pt_side side = pt_side_of(node, r->tensor->long_dim);
    uint64_t any = 0;
    for (int32_t w = 0; w < side.n_words; w++)
        any |= r->scratch[w] = side.excluded[w];
    return !any || !meet_span(r, 0, -1, r->tensor->rows, false, r->scratch);
}

static bool refine_once(refiner *r, float *priorities, bool *again) {
    pt_walker *walker = r->walker;
    pt_node *node = r->node;
    const bit_tensor *t = r->tensor;
    uint64_t *costless = PT_TAKE(walker->arena, uint64_t, node->space->n_words);
    if (!pt_deduce(walker, node))
        return false;
    list_spans(r);
    if (!narrow_long_side(r))
        return false;
    for (int d = 0; d < t->n_dims; d++) {
        size_t first = (size_t)node->space->first_word[d];
        if (is_branched(r, d))
            filter_side(r, d, priorities + 64 * first, costless + first);
    }
    memcpy(r->own->counted, node->chosen, (size_t)node->space->n_words * sizeof(uint64_t));
    r->known = r->own;
    int32_t n_long = pt_span_size(node, t->long_dim), n_open = 0;
    if (!pt_admits(walker, node))
        return false;
    if ((*again = pt_span_size(node, t->long_dim) < n_long))
        return true;
    list_spans(r);
    bool grew = false;
    if (!close_span(r, costless, &grew))
        return false;
    for (int d = 0; d < t->n_dims; d++)
        n_open += d == t->long_dim ? 0 : node->n_open[d];
    /* A wider chosen range may bring excluded elements within its gap. */
    if (n_open || (*again = grew && walker->problem->has_gaps))
        return true;
    if (pt_span_has_shape(walker->query, node))
        pt_emit_span(walker, node, 1);
    return false;
}

static bool refine(pt_walker *walker, pt_visit *visit) {
    pt_arena *arena = walker->arena;
    pt_level *level = &visit->level;
    const ledger *known = visit->tensor;
    const bit_tensor *t = known->tensor;
    size_t n_words = (size_t)level->node->space->n_words;
    if (!level->priorities) {
        level->priorities = PT_TAKE(arena, float, 64 * n_words);
        ledger *own = PT_TAKE(arena, ledger, 1);
        *own = (ledger){t, PT_TAKE(arena, uint64_t, n_words),
                        PT_TAKE(arena, uint64_t, t->n_dims > 2 ? t->n_kept * t->n_words : 0)};
        visit->tensor = own;
    }
    pt_mark mark = pt_arena_mark(arena);
    refiner r;
    r.walker = walker, r.tensor = t, r.node = level->node;
    r.known = known, r.own = (ledger *)visit->tensor;
    r.long_span = PT_TAKE(arena, uint64_t, t->n_words);
    r.scratch = PT_TAKE(arena, uint64_t, t->n_words);
    bool alive = true;
    for (bool again = true; alive && again;)
        alive = refine_once(&r, level->priorities, &again);
    pt_arena_release(arena, mark);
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
    int64_t n_words = t.n_words = (int32_t)pt_words_for((size_t)space->size[t.long_dim]);
    for (int d = t.n_dims; d-- > 0;) {
        int32_t size = d == t.long_dim ? 1 : space->size[d];
        t.strides[d] = d == t.long_dim ? 0 : n_words;
        n_words = pt_saturated_product(n_words, size);
        t.first_kept[d] = t.n_kept;
        t.n_kept += size;
    }
    t.rows = PT_ZEROS(walker->arena, uint64_t, n_words);
    PT_FOR_CELLS (c, walker, sparse->n_cells, 3) {
        ptrdiff_t place = 0;
        for (int d = 0; d < t.n_dims; d++)
            place += sparse->at[d][c] * t.strides[d];
        pt_set_bit(t.rows + place, (size_t)sparse->at[t.long_dim][c]);
    }
    for (int d = 0; d < t.n_dims; d++)
        if (space->twin[d] > d)
            fill_self_loops(&t, space, d, n_words);
    ledger blank = {&t, PT_ZEROS(walker->arena, uint64_t, space->n_words), NULL};
    pt_explore(walker, refine,
               (pt_visit){{.node = sparse->node}, &blank, -1, t.long_dim, walker->work});
}
