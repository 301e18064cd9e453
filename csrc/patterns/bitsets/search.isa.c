/* The search when no noise is allowed. One long dimension is held as bitsets and never branched on:
 * once the others are settled, a closed pattern takes all of its elements that have no absent cell.
 */
#include "patterns/bitsets/bitsets.h"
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
} support_table;

/* Places in the tensor's rows. */
typedef struct {
    ptrdiff_t *offsets;
    int64_t count;
} places;

/* The span along a dimension other than the long one: counted, then other chosen, then open. */
typedef struct {
    int dim;
    int32_t *elements;
    int32_t n_counted, n_chosen, n_span;
    ptrdiff_t stride;
} axis;

typedef struct {
    pt_walker *walker;
    const bit_tensor *tensor;
    pt_node *node;
    const support_table *known;
    support_table *own;
    axis axes[PT_MAX_DIMS];
    uint64_t *long_span, *scratch;
} refiner;

/* The commonest tensor has this as a constant, so that the loops over it unroll. */
typedef struct {
    int n_axes;
    size_t n_words;
} shape;

enum { NO_AXIS = PT_MAX_DIMS };

PT_INLINE int twin_of(const refiner *r, int a) {
    int twin = r->node->space->twin[r->axes[a].dim];
    return twin - (twin > r->tensor->long_dim);
}

PT_INLINE void list_chosen(refiner *r, shape s) {
    for (int a = 0; a < s.n_axes; a++) {
        axis *x = &r->axes[a];
        int d = x->dim = a + (a >= r->tensor->long_dim), twin = twin_of(r, a);
        x->stride = r->tensor->strides[d];
        x->n_chosen = r->node->n_chosen[d];
        if (twin < a) {
            x->elements = r->axes[twin].elements, x->n_counted = r->axes[twin].n_counted;
            continue;
        }
        pt_side side = pt_side_of(r->node, d);
        const uint64_t *counted = r->known->counted + r->node->space->first_word[d];
        int32_t *next = x->elements = PT_TAKE(r->walker->arena, int32_t, pt_span_size(r->node, d));
        PT_FOR_BITS (e, w, side.n_words, counted[w])
            *next++ = e;
        x->n_counted = (int32_t)(next - x->elements);
        PT_FOR_BITS (e, w, side.n_words, side.chosen[w] & ~counted[w])
            *next++ = e;
    }
}

PT_INLINE void list_open(refiner *r, shape s) {
    for (int a = 0; a < s.n_axes; a++) {
        axis *x = &r->axes[a];
        pt_side side = pt_side_of(r->node, x->dim);
        int32_t *next = x->elements + x->n_chosen;
        assert(x->n_chosen == r->node->n_chosen[x->dim]);
        x->n_span = pt_span_size(r->node, x->dim);
        PT_FOR_BITS (e, w, twin_of(r, a) < a ? 0 : side.n_words, side.open[w])
            *next++ = e;
    }
}

/* The i-th axis of those that are not skipped. */
PT_INLINE const axis *axis_at(const refiner *r, int i, int skipped) {
    return &r->axes[i + (i >= skipped)];
}

PT_INLINE void list_along(const axis *x, ptrdiff_t offset, bool is_new, places *list) {
    for (int32_t i = is_new ? 0 : x->n_counted; i < x->n_chosen; i++)
        list->offsets[list->count++] = offset + x->elements[i] * x->stride;
}

/* Appends each combination of chosen elements, on n > 1 axes, that is not all counted. */
static void list_new_on(const refiner *r, int n, int skipped, ptrdiff_t offset, bool is_new,
                        places *list) {
    const axis x = *axis_at(r, n - 1, skipped), last = *axis_at(r, 0, skipped);
    for (int32_t i = 0; i < x.n_chosen; i++)
        if (n > 2)
            list_new_on(r, n - 1, skipped, offset + x.elements[i] * x.stride,
                        is_new || i >= x.n_counted, list);
        else
            list_along(&last, offset + x.elements[i] * x.stride, is_new || i >= x.n_counted, list);
}

PT_INLINE places list_new(const refiner *r, shape s, int skipped) {
    int n = s.n_axes - (skipped != NO_AXIS);
    int64_t n_all = 1, n_old = 1;
    for (int i = 0; i < n; i++) {
        n_all *= axis_at(r, i, skipped)->n_chosen;
        n_old *= axis_at(r, i, skipped)->n_counted;
    }
    places list = {PT_TAKE(r->walker->arena, ptrdiff_t, n_all - n_old + 1), 0};
    if (n == 1)
        list_along(axis_at(r, 0, skipped), 0, false, &list);
    else if (n_all > n_old)
        list_new_on(r, n, skipped, 0, false, &list);
    pt_spend(r->walker, 20 + n_all);
    return list;
}

PT_INLINE void intersect_rows(uint64_t *bits, const uint64_t *rows, places at, size_t n_words) {
    for (size_t w = 0; n_words < BITSETS_FEW_WORDS && w < n_words; w++) {
        uint64_t word = bits[w];
        for (int64_t i = 0; i < at.count; i++)
            word &= (rows + at.offsets[i])[w];
        bits[w] = word;
    }
    for (int64_t i = 0; n_words >= BITSETS_FEW_WORDS && i < at.count; i++)
        pt_intersect(bits, bits, rows + at.offsets[i], n_words);
}

/* Drops the long dimension's elements that lack a cell with the chosen ones. */
PT_INLINE bool narrow_long_side(refiner *r, shape s) {
    int d = r->tensor->long_dim;
    pt_side side = pt_side_of(r->node, d);
    uint64_t *live = r->scratch, lost = 0;
    int32_t n_open = 0;
    for (size_t w = 0; w < s.n_words; w++)
        live[w] = pt_live_word(side, (int32_t)w);
    places at = list_new(r, s, NO_AXIS);
    intersect_rows(live, r->tensor->rows, at, s.n_words);
    for (size_t w = 0; w < s.n_words; w++) {
        lost |= side.chosen[w] & ~live[w];
        side.excluded[w] &= live[w];
        n_open += pt_count_bits(side.open[w] &= live[w]);
        r->long_span[w] = side.chosen[w] | side.open[w];
    }
    r->node->n_open[d] = n_open;
    pt_spend(r->walker, (4 + at.count) * (1 + side.n_words / 4));
    return !lost && pt_span_size(r->node, d) >= r->node->least[d];
}

/* Drops the elements that would keep too little of the long side, and marks as `keeps_all` those
 * that keep all of it. */
PT_INLINE void filter_side_of(refiner *r, shape s, int a, float *priorities, uint64_t *keeps_all) {
    const bit_tensor *t = r->tensor;
    pt_node *node = r->node;
    int d = r->axes[a].dim, twin = twin_of(r, a);
    pt_side side = pt_side_of(node, d);
    places own = list_new(r, s, a), twins = twin == a ? (places){0} : list_new(r, s, twin);
    const uint64_t *must_keep = pt_side_of(node, t->long_dim).chosen, *long_span = r->long_span;
    size_t first = (size_t)t->first_kept[d] * s.n_words;
    const uint64_t *rows = t->rows, *kept_before = r->known->kept ? r->known->kept + first : NULL;
    uint64_t *all_kept = r->own->kept + (s.n_axes > 1 ? first : 0);
    ptrdiff_t along = r->axes[a].stride, across = r->axes[twin].stride;
    int32_t least = node->least[t->long_dim], n_long = pt_span_size(node, t->long_dim), n_open = 0;
    bool must_keep_any = node->n_chosen[t->long_dim];
    int64_t cost = 4 + (1 + own.count + twins.count) * (1 + (int64_t)s.n_words / 4);
    for (int32_t w = 0; w < side.n_words; w++) {
        uint64_t live = side.open[w] | side.excluded[w], enough = 0, whole = 0;
        for (uint64_t left = live; left; left &= left - 1) {
            int bit = pt_lowest_bit(left);
            int32_t e = 64 * w + bit;
            const uint64_t *kept = rows + e * along; /* in a matrix, that is all */
            if (s.n_axes > 1) {
                size_t at = (size_t)e * s.n_words;
                pt_intersect(all_kept + at, kept_before ? kept_before + at : long_span, long_span,
                             s.n_words);
                intersect_rows(all_kept + at, rows + e * along, own, s.n_words);
                intersect_rows(all_kept + at, rows + e * across, twins,
                               twins.count ? s.n_words : 0);
                kept = all_kept + at;
            }
            int64_t count = pt_count_both(kept, long_span, s.n_words);
            bool lacks = must_keep_any && !pt_is_subset(must_keep, kept, s.n_words);
            enough |= (uint64_t)((count >= least) & !lacks) << bit;
            whole |= (uint64_t)(count == n_long) << bit;
            priorities[e] = -(float)(int32_t)count;
        }
        n_open += pt_count_bits(side.open[w] &= enough);
        side.excluded[w] &= enough;
        keeps_all[w] = whole;
        pt_spend(r->walker, cost * pt_count_bits(live));
    }
    pt_set_counts(node, d, node->n_chosen[d], n_open);
}

/* Short bitsets are common, and their loops unroll once the length is a constant. */
PT_INLINE void filter_side(refiner *r, shape s, int a, float *priorities, uint64_t *keeps_all) {
    switch (s.n_words) {
    case 1:
        filter_side_of(r, (shape){s.n_axes, 1}, a, priorities, keeps_all);
        break;
    case 2:
        filter_side_of(r, (shape){s.n_axes, 2}, a, priorities, keeps_all);
        break;
    case 3:
        filter_side_of(r, (shape){s.n_axes, 3}, a, priorities, keeps_all);
        break;
    case 4:
        filter_side_of(r, (shape){s.n_axes, 4}, a, priorities, keeps_all);
        break;
    default:
        filter_side_of(r, s, a, priorities, keeps_all);
    }
}

PT_INLINE bool intersect_row(const uint64_t *row, size_t n_words, bool strict, uint64_t *bits) {
    if (strict)
        return pt_is_subset(bits, row, n_words);
    uint64_t any = 0;
    for (size_t w = 0; w < n_words; w++)
        any |= bits[w] &= row[w];
    return any;
}

static bool intersect_deep_span(const refiner *r, int n, int skipped, const uint64_t *row,
                                bool strict, uint64_t *bits);

/* Intersects `bits` with the rows of the span on the first n axes that are not skipped. False once
 * no bit is left or, if `strict`, once any bit would go. */
PT_INLINE bool intersect_span(const refiner *r, int n, size_t n_words, int skipped,
                              const uint64_t *row, bool strict, uint64_t *bits) {
    if (!n)
        return intersect_row(row, n_words, strict, bits);
    const axis *x = axis_at(r, n - 1, skipped);
    int32_t i = x->n_span;
    for (; i > 0; i--) { /* open elements fail soonest */
        const uint64_t *inner = row + x->elements[i - 1] * x->stride;
        if (!(n == 1 ? intersect_row(inner, n_words, strict, bits)
                     : intersect_deep_span(r, n - 1, skipped, inner, strict, bits)))
            break;
    }
    pt_spend(r->walker, (1 + x->n_span - i) * (int64_t)(3 + n_words / 4));
    return !i;
}

static bool intersect_deep_span(const refiner *r, int n, int skipped, const uint64_t *row,
                                bool strict, uint64_t *bits) {
    return intersect_span(r, n, (size_t)r->tensor->n_words, skipped, row, strict, bits);
}

PT_INLINE bool covers_span(const refiner *r, shape s, int a, int32_t e) {
    return intersect_span(r, s.n_axes - 1, s.n_words, a, r->tensor->rows + e * r->axes[a].stride,
                          true, r->long_span);
}

/* An element with every cell of the span extends any pattern that lacks it. If it is excluded, none
 * is closed; if it is open, the closed ones hold it. */
PT_INLINE bool close_span(refiner *r, shape s, uint64_t *keeps_all, bool *grew) {
    pt_node *node = r->node;
    for (int a = 0; a < s.n_axes; a++) {
        int d = r->axes[a].dim, twin = twin_of(r, a);
        if (twin < a)
            continue;
        pt_side side = pt_side_of(node, d);
        uint64_t *bits = keeps_all + node->space->first_word[d];
        PT_FOR_BITS (e, w, side.n_words, bits[w] &= side.open[w] | side.excluded[w])
            if (!covers_span(r, s, a, e) || (twin != a && !covers_span(r, s, twin, e)))
                bits[w] ^= (uint64_t)1 << (e & 63);
        if (r->walker->query->reach[d])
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
    for (size_t w = 0; w < s.n_words; w++)
        any |= r->scratch[w] = side.excluded[w];
    return !any || !intersect_deep_span(r, s.n_axes, NO_AXIS, r->tensor->rows, false, r->scratch);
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
PT_INLINE bool require_around_pivot(const refiner *r, shape s, const uint64_t *keeps_all,
                                    uint64_t *required) {
    pt_node *node = r->node;
    int d = !r->tensor->long_dim;
    if (node->required || s.n_axes != 2 || node->space->twin[d] == d || r->walker->query->reach[d])
        return true;
    pt_side side = pt_side_of(node, d);
    uint64_t *uncovered = PT_TAKE(r->walker->arena, uint64_t, side.n_words);
    int32_t fewest = node->n_open[d] + 1;
    keeps_all += node->space->first_word[d];
    PT_FOR_BITS (e, w, side.n_words, keeps_all[w] & (side.open[w] | side.excluded[w])) {
        int32_t count = list_uncovered(r, d, e, fewest, uncovered, s.n_words);
        if (count < fewest) {
            fewest = count;
            node->required = memcpy(required, uncovered, (size_t)side.n_words * sizeof *required);
            node->required_dim = d;
        }
        if (fewest <= 1)
            return fewest;
    }
    return true;
}

PT_INLINE bool refine_once(refiner *r, shape s, pt_level *level, bool *again) {
    pt_walker *walker = r->walker;
    pt_node *node = r->node;
    const bit_tensor *t = r->tensor;
    uint64_t *keeps_all = PT_TAKE(walker->arena, uint64_t, node->space->n_words);
    if (!pt_propagate(walker, node))
        return false;
    list_chosen(r, s);
    if (!narrow_long_side(r, s))
        return false;
    for (int a = 0; a < s.n_axes; a++) {
        size_t first = (size_t)node->space->first_word[r->axes[a].dim];
        if (twin_of(r, a) >= a)
            filter_side(r, s, a, level->priorities + 64 * first, keeps_all + first);
    }
    memcpy(r->own->counted, node->chosen, (size_t)node->space->n_words * sizeof(uint64_t));
    r->known = r->own;
    int32_t n_long = pt_span_size(node, t->long_dim), n_open = 0;
    if (!pt_apply_limits(walker, node))
        return false;
    if ((*again = pt_span_size(node, t->long_dim) < n_long))
        return true;
    list_open(r, s);
    bool grew = false;
    uint64_t *covering = PT_TAKE(walker->arena, uint64_t, node->space->n_words);
    memcpy(covering, keeps_all, (size_t)node->space->n_words * sizeof *covering);
    if (!close_span(r, s, covering, &grew))
        return false;
    for (int a = 0; a < s.n_axes; a++)
        n_open += node->n_open[r->axes[a].dim];
    for (int32_t w = 0; grew && w < node->space->n_words; w++)
        keeps_all[w] &= ~node->excluded[w]; /* those may lack cells with what was just chosen */
    if (n_open)
        return require_around_pivot(r, s, keeps_all, level->spare);
    /* A wider chosen range may bring excluded elements within its gap. */
    if ((*again = grew && walker->problem->has_gaps))
        return true;
    if (pt_span_has_shape(walker->query, node))
        pt_emit_span(walker, node, 1);
    return false;
}

static bool refine(pt_walker *walker, pt_visit *visit) {
    pt_arena *arena = walker->arena;
    pt_level *level = &visit->level;
    const support_table *known = visit->tensor;
    const bit_tensor *t = known->tensor;
    size_t n_words = (size_t)level->node->space->n_words;
    if (!level->priorities) {
        level->priorities = PT_TAKE(arena, float, 64 * n_words);
        support_table *own = PT_TAKE(arena, support_table, 1);
        *own =
            (support_table){t, PT_TAKE(arena, uint64_t, n_words),
                            PT_TAKE(arena, uint64_t, t->n_dims > 2 ? t->n_kept * t->n_words : 0)};
        visit->tensor = own;
    }
    pt_mark mark = pt_arena_mark(arena);
    refiner r;
    r.walker = walker, r.tensor = t, r.node = level->node;
    r.known = known, r.own = (support_table *)visit->tensor;
    r.long_span = PT_TAKE(arena, uint64_t, t->n_words);
    r.scratch = PT_TAKE(arena, uint64_t, t->n_words);
    bool alive = true;
    for (bool again = true; alive && again;)
        alive = t->n_dims == 3 && t->n_words == 1
                    ? refine_once(&r, (shape){2, 1}, level, &again)
                    : refine_once(&r, (shape){t->n_dims - 1, (size_t)t->n_words}, level, &again);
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

void PT_ISA_NAME(pt_search_bitsets)(pt_walker *walker, const pt_sparse *sparse) {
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
    support_table blank = {&t, PT_ZEROS(walker->arena, uint64_t, space->n_words), NULL};
    pt_explore(walker, refine,
               (pt_visit){{.node = sparse->node}, &blank, -1, t.long_dim, walker->work});
}
