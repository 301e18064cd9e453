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
        int twin = r->node->space->twin[d];
        if (twin < d) {
            r->spans[d] = r->spans[twin], r->n_counted[d] = r->n_counted[twin];
            continue;
        }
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

/* The dimension after d that is neither the long one nor skipped, or n_dims or more. */
PT_INLINE int next_dim(const refiner *r, int d, int skipped) {
    do
        d++;
    while (d == r->tensor->long_dim || d == skipped);
    return d;
}

/* Appends each combination of chosen elements, from dimension d on, that is not all counted. */
static void list_new_from(const refiner *r, int d, int skipped, ptrdiff_t offset, bool is_new,
                          places *list) {
    int next = next_dim(r, d, skipped);
    const int32_t *span = r->spans[d];
    ptrdiff_t stride = r->tensor->strides[d];
    int32_t n = r->node->n_chosen[d];
    if (next < r->tensor->n_dims) {
        for (int32_t i = 0; i < n; i++)
            list_new_from(r, next, skipped, offset + span[i] * stride,
                          is_new || i >= r->n_counted[d], list);
        return;
    }
    ptrdiff_t *out = list->offsets + list->count;
    for (int32_t i = is_new ? 0 : r->n_counted[d]; i < n; i++)
        *out++ = offset + span[i] * stride;
    list->count = out - list->offsets;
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
        list_new_from(r, next_dim(r, -1, skipped), skipped, 0, false, &list);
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

PT_INLINE bool meet_row(const refiner *r, const uint64_t *row, bool strict, uint64_t *bits) {
    int32_t n_words = r->tensor->n_words;
    if (strict)
        return pt_is_subset(bits, row, (size_t)n_words);
    uint64_t any = 0;
    for (int32_t w = 0; w < n_words; w++)
        any |= bits[w] &= row[w];
    return any;
}

/* Intersects `bits` with the rows of the span in the dimensions after d, less the skipped one.
 * False once no bit is left or, if `strict`, once any bit would go. */
static bool meet_span(const refiner *r, int d, int skipped, const uint64_t *row, bool strict,
                      uint64_t *bits) {
    const bit_tensor *t = r->tensor;
    if ((d = next_dim(r, d, skipped)) >= t->n_dims)
        return meet_row(r, row, strict, bits);
    bool is_last = next_dim(r, d, skipped) >= t->n_dims;
    int32_t n = pt_span_size(r->node, d), i = n;
    for (; i > 0; i--) { /* open elements fail soonest */
        const uint64_t *inner = row + r->spans[d][i - 1] * t->strides[d];
        if (!(is_last ? meet_row(r, inner, strict, bits)
                      : meet_span(r, d, skipped, inner, strict, bits)))
            break;
    }
    pt_spend(r->walker, (1 + n - i) * (int64_t)(3 + t->n_words / 4));
    return !i;
}

static bool covers_span(const refiner *r, int d, int32_t e) {
    return meet_span(r, -1, d, r->tensor->rows + e * r->tensor->strides[d], true, r->long_span);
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
    return !any || !meet_span(r, -1, -1, r->tensor->rows, false, r->scratch);
}

/* Lists the open twins that may be in a pattern which a costless one does not extend. Returns their
 * number, or stops at `most`. */
PT_INLINE int32_t list_uncovered(const refiner *r, int d, int32_t pivot, int32_t most,
                                 uint64_t *uncovered, size_t n_words) {
    const bit_tensor *t = r->tensor;
    pt_side side = pt_side_of(r->node, d);
    ptrdiff_t along = t->strides[d], across = t->strides[r->node->space->twin[d]];
    const uint64_t *all_kept = r->own->kept + (size_t)t->first_kept[d] * n_words;
    int32_t count = 0;
    for (int32_t w = 0; w < side.n_words && count < most; w++) {
        uint64_t bits = pivot / 64 == w ? side.open[w] & (uint64_t)1 << pivot % 64 : 0;
        for (uint64_t left = side.open[w]; left; left &= left - 1) {
            int32_t e = 64 * w + pt_lowest_bit(left);
            const uint64_t *to = t->rows + pivot * along + e * across;
            const uint64_t *from = t->rows + e * along + pivot * across;
            uint64_t lacking = 0;
            for (size_t i = 0; i < n_words; i++)
                lacking |= all_kept[(size_t)e * n_words + i] & ~(to[i] & from[i]);
            bits |= left & -left & -(uint64_t)(lacking != 0);
        }
        count += pt_count_bits(uncovered[w] = bits);
    }
    pt_spend(r->walker, 10 + r->node->n_open[d] * (1 + (int64_t)n_words));
    return count;
}

/* Among links in time, a costless twin is a *pivot*: it extends each pattern whose other twins it
 * covers. So the closed ones hold it or one that it does not cover, and the node owes those. */
static bool owe_to_pivot(const refiner *r, const uint64_t *costless, uint64_t *owed) {
    pt_node *node = r->node;
    int d = !r->tensor->long_dim;
    if (node->owed || r->tensor->n_dims != 3 || node->space->twin[d] == d ||
        r->walker->query->reach[d])
        return true;
    pt_side side = pt_side_of(node, d);
    uint64_t *uncovered = PT_TAKE(r->walker->arena, uint64_t, side.n_words);
    size_t n_words = (size_t)r->tensor->n_words;
    int32_t fewest = node->n_open[d] + 1;
    costless += node->space->first_word[d];
    PT_FOR_BITS (e, w, side.n_words, costless[w] & (side.open[w] | side.excluded[w])) {
        int32_t count = n_words == 1 ? list_uncovered(r, d, e, fewest, uncovered, 1)
                                     : list_uncovered(r, d, e, fewest, uncovered, n_words);
        if (count < fewest) {
            fewest = count;
            node->owed = memcpy(owed, uncovered, (size_t)side.n_words * sizeof *owed);
            node->owed_dim = d;
        }
        if (fewest <= 1)
            return fewest;
    }
    return true;
}

static bool refine_once(refiner *r, pt_level *level, bool *again) {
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
            filter_side(r, d, level->priorities + 64 * first, costless + first);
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
    uint64_t *covering = PT_TAKE(walker->arena, uint64_t, node->space->n_words);
    memcpy(covering, costless, (size_t)node->space->n_words * sizeof *covering);
    if (!close_span(r, covering, &grew))
        return false;
    for (int d = 0; d < t->n_dims; d++)
        n_open += d == t->long_dim ? 0 : node->n_open[d];
    /* A wider chosen range may bring excluded elements within its gap. */
    for (int32_t w = 0; grew && w < node->space->n_words; w++)
        costless[w] &= ~node->excluded[w]; /* those may lack cells with what was just chosen */
    if (n_open)
        return owe_to_pivot(r, costless, level->spare);
    if ((*again = grew && walker->problem->has_gaps))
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
        alive = refine_once(&r, level, &again);
    pt_arena_release(arena, mark);
    return alive;
}

static void fill_self_loops(const bit_tensor *t, const pt_space *space, int first,
                            int64_t n_words) {
    int second = space->twin[first];
    int32_t n = space->size[first];
    ptrdiff_t outer = t->strides[first], inner = t->strides[second];
    /* Each run of `outer` words has one element of the first twin. */
    for (int64_t start = 0, e = 0; start < n_words; start += outer, e = e + 1 < n ? e + 1 : 0)
        for (int64_t i = e * inner; i < outer; i += n * inner)
            memset(t->rows + start + i, 0xff, (size_t)inner * sizeof *t->rows);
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
