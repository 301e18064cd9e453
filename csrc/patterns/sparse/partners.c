/* Finding a child's partners. */
#include "patterns/sparse/children.h"

static bool counts_own_loop(const pt_child_builder *b) {
    return b->index->links && b->n_dims == 2;
}

static void find_needs(pt_child_builder *b) {
    const pt_pattern_query *query = b->walker->query;
    int d = b->dim;
    pt_node child = *b->parent;
    memcpy(b->least, child.least, sizeof b->least);
    pt_set_counts(&child, d, child.n_chosen[d] + 1, 0);
    pt_node alone = child;
    alone.least[d] = alone.least[b->twin] = pt_least(&child, d);
    pt_set_counts(&alone, d, 1, 0);
    for (int j = 0; j < b->n_dims; j++) {
        b->needed.by_slice[j] = pt_needed_by_part(query, &child, j, -1);
        b->needed.with_own[j] = j != d && b->index->members && b->n_dims > 2
                                    ? pt_needed_by_part(query, &alone, j, d)
                                    : 0;
        b->enough[j] = j == b->twin ? 0 : b->needed.with_own[j];
    }
    b->needed.by_fibre = pt_needed_by_fibre(query, &child, d);
    pt_node extended = child;
    extended.least[d] = extended.least[b->twin] = pt_least(&child, d) + 1;
    b->needed.by_extension = pt_needed_by_part(query, &extended, d, -1);
    if (b->index->members) {
        b->needed.to_join = pt_needed_overlap(query, &child, d);
        /* An extension has one more fibre, but a lower rank does not count that of the self-loop.
         */
        b->needed.to_extend =
            counts_own_loop(b) ? b->needed.to_join : pt_needed_overlap(query, &extended, d);
    }
    const int32_t *starts = b->index->slice_starts;
    for (int32_t rank = b->lowest_useful; rank < b->index->n_ranks; b->lowest_useful = ++rank)
        if ((int64_t)(starts[rank + 1] - starts[rank]) * PT_FULL_DEGREE >= b->needed.by_extension)
            break;
}

/* Sorts the element's fibres into inner and outer ones. With twins, each fibre also holds a
 * self-loop, which is not listed, and which overlaps the element's cell. */
static void list_fibres(pt_child_builder *b) {
    const pt_sparse_index *index = b->index;
    const pt_slice_cell *slice = index->slice_cells + index->slice_starts[b->rank];
    int32_t length = index->slice_starts[b->rank + 1] - index->slice_starts[b->rank];
    b->inner = PT_TAKE(b->walker->arena, pt_slice_cell, 2 * (size_t)length);
    b->outer = b->inner + length;
    b->n_inner = b->n_outer = 0;
    PT_FOR_CELLS (c, b->walker, length, 5) {
        int n_excluded = 0;
        for (int j = 0; j < b->n_dims; j++)
            n_excluded +=
                b->has_roles[j] && index->places[j][slice[c].fibre] >= b->parent->space->n_rows[j];
        bool useful = (int64_t)(slice[c].end - slice[c].own) * PT_FULL_DEGREE >= b->needed.by_fibre;
        if (index->links && !n_excluded) {
            int32_t other = index->places[b->twin][slice[c].fibre];
            add_to_sum(b, b->dim, other, slice[c].degree);
            n_excluded = other < b->rank;
        } else if (index->links) {
            useful &= index->places[b->twin][slice[c].fibre] > b->rank;
        }
        b->inner[b->n_inner] = b->outer[b->n_outer] = slice[c];
        b->n_inner += useful && !n_excluded;
        b->n_outer += useful && n_excluded == 1;
    }
}

/* The element's own self-loop overlaps the cells that lead to it. Without it, nothing would tell a
 * member of a k-plex of 2k - 1 from any other vertex. */
static void add_own_loop(pt_child_builder *b) {
    const int32_t *starts = b->index->link_starts + b->rank;
    PT_FOR_CELLS (i, b->walker, starts[1] - starts[0], 3) {
        int32_t degree = b->index->links[starts[0] + i].degrees[1];
        if (degree)
            add_to_sum(b, b->dim, b->index->linked_ranks[starts[0] + i], degree);
    }
}

/* Sums the element's own cells by their elements in each other dimension. */
static void sum_own_cells(pt_child_builder *b) {
    for (int j = 0; j < b->n_dims; j++) {
        if (!b->needed.with_own[j])
            continue;
        const int32_t *places = b->index->places[j];
        clear_sums(b, j);
        PT_FOR_CELLS (i, b->walker, b->n_inner, 3)
            add_to_sum(b, j, places[b->inner[i].fibre], b->inner[i].degree);
        PT_FOR_CELLS (i, b->walker, b->n_outer, 3)
            add_to_sum(b, j, places[b->outer[i].fibre], b->outer[i].degree);
    }
}

/* False if one of a fibre's elements has too little in the chosen element's slice. */
static inline bool is_supported(const pt_child_builder *b, int32_t fibre) {
    bool supported = true;
    for (int j = 0; j < b->n_dims; j++)
        supported &= !b->needed.with_own[j] ||
                     b->sums[j][b->index->places[j][fibre]] >= b->needed.with_own[j];
    return supported;
}

static int32_t keep_supported(const pt_child_builder *b, pt_slice_cell *fibres, int32_t count) {
    int32_t n_kept = 0;
    PT_FOR_CELLS (i, b->walker, count, 4) {
        fibres[n_kept] = fibres[i];
        n_kept += is_supported(b, fibres[i].fibre);
    }
    return n_kept;
}

/* Peels the element's own slice, which takes no look at its fibres' members. */
static void peel_slice(pt_child_builder *b) {
    for (int32_t before = INT32_MAX; b->n_inner < before - before / WORTH_A_ROUND;) {
        before = b->n_inner;
        sum_own_cells(b);
        b->n_inner = keep_supported(b, b->inner, b->n_inner);
        b->n_outer = keep_supported(b, b->outer, b->n_outer);
    }
}

/* Adds the overlaps of the inner fibres' members of higher ranks, or of lower ones. */
static void add_overlaps(pt_child_builder *b, bool higher) {
    const pt_fibre_cell *members = b->index->members;
    int64_t *overlaps = b->sums[b->dim];
    int32_t *touched = b->touched[b->dim], n_touched = b->n_touched[b->dim];
    for (int32_t i = -PREFETCHED_FIBRES; i < b->n_inner; i++) {
        if (i + PREFETCHED_FIBRES < b->n_inner) {
            pt_prefetch(members + b->inner[i + PREFETCHED_FIBRES].own);
            pt_prefetch(members + b->inner[i + PREFETCHED_FIBRES].end - 1);
            pt_prefetch(b->index->fibre_starts + b->inner[i + PREFETCHED_FIBRES].fibre);
        }
        if (i < 0)
            continue;
        pt_slice_cell fibre = b->inner[i];
        int32_t start = higher ? fibre.own + 1 : b->index->fibre_starts[fibre.fibre];
        int32_t end = higher ? fibre.end : fibre.own;
        for (const pt_fibre_cell *m = members + start; m < members + end; m++) {
            touched[n_touched] = m->rank;
            n_touched += !overlaps[m->rank];
            overlaps[m->rank] += m->degree < fibre.degree ? m->degree : fibre.degree;
        }
        pt_spend(b->walker, 10 + 2 * (int64_t)(end - start));
    }
    b->n_touched[b->dim] = n_touched;
    /* A twin must also have enough with the chosen one itself. */
    for (int32_t i = 0; b->needed.with_own[b->twin] && i < n_touched; i++)
        if (b->sums[b->twin][touched[i]] < b->needed.with_own[b->twin])
            overlaps[touched[i]] = -1;
}

static int32_t count_higher_partners(const pt_child_builder *b) {
    int32_t count = 0;
    for (int32_t i = 0; i < b->n_touched[b->dim]; i++) {
        int32_t rank = b->touched[b->dim][i];
        count += (rank > b->rank) & (b->sums[b->dim][rank] >= b->needed.to_join);
    }
    return count;
}

/* The chosen element's own slice must find enough in so many inner fibres. */
static bool are_enough(const pt_child_builder *b, int32_t n_fibres) {
    return (int64_t)n_fibres * PT_FULL_DEGREE >= b->needed.by_slice[b->dim];
}

/* A fibre that has too little with the partners is in no pattern, and so adds to no overlap. True
 * if so many went that another round should pay. */
static bool drop_poor_fibres(pt_child_builder *b) {
    const pt_sparse_index *index = b->index;
    int64_t *overlaps = b->sums[b->dim], needed = b->needed.to_join;
    int32_t n_kept = 0, n_before = b->n_inner;
    sum_own_cells(b);
    for (int32_t i = 0; i < n_before && are_enough(b, n_kept + n_before - i); i++) {
        pt_slice_cell fibre = b->inner[i];
        const pt_fibre_cell *start = index->members + fibre.own + 1,
                            *end = index->members + fibre.end;
        int64_t lacking = b->needed.by_fibre - fibre.degree;
        bool kept = is_supported(b, fibre.fibre) &&
                    (!index->links || overlaps[index->places[b->twin][fibre.fibre]] >= needed);
        for (const pt_fibre_cell *m = end; kept && lacking > 0 && m-- > start;)
            lacking -= overlaps[m->rank] >= needed ? m->degree : 0;
        if (kept && lacking <= 0)
            b->inner[n_kept++] = fibre;
        else
            for (const pt_fibre_cell *m = start; m < end; m++)
                overlaps[m->rank] -= m->degree < fibre.degree ? m->degree : fibre.degree;
        pt_spend(b->walker, 10 + (end - start));
    }
    b->n_inner = n_kept;
    return n_before - n_kept > n_before / WORTH_A_ROUND;
}

/* Keeps the elements of ranks from `start` up to `end` that have the needed overlap. */
static void keep_partners(pt_child_builder *b, int32_t start, int32_t end, int64_t needed) {
    int d = b->dim;
    for (int32_t rank = start; !needed && rank < end; rank++)
        keep_element(b, d, rank);
    for (int32_t i = 0; needed && i < b->n_touched[d]; i++) {
        int32_t rank = b->touched[d][i];
        if ((rank >= start) & (rank < end) & (b->sums[d][rank] >= needed))
            keep_element(b, d, rank);
    }
    pt_spend(b->walker, 2 * (int64_t)(needed ? b->n_touched[d] : end - start));
}

/* With no noise allowed, a partner that shares one fibre can join or extend only the pattern of
 * that fibre alone. If the fibre has an excluded member, that pattern is not closed, and it takes
 * no other to show it. This keeps such partners as still matter: the open ones, or the excluded.
 */
static void keep_singles(pt_child_builder *b, bool open) {
    const pt_fibre_cell *members = b->index->members;
    PT_FOR_CELLS (i, b->walker, b->n_inner, 3) {
        pt_slice_cell fibre = b->inner[i];
        bool is_first = fibre.own == b->index->fibre_starts[fibre.fibre];
        if (!open && !is_first)
            keep_element(b, b->dim, members[fibre.own - 1].rank);
        for (int32_t m = fibre.own + 1; open && is_first && m < fibre.end; m++)
            keep_element(b, b->dim, members[m].rank);
    }
}

static bool find_by_overlap(pt_child_builder *b) {
    const pt_sparse_index *index = b->index;
    int d = b->dim;
    const int64_t *overlaps = b->sums[d];
    if (b->needed.to_join) {
        list_fibres(b);
        if (b->n_dims > 2)
            peel_slice(b);
        if (!are_enough(b, b->n_inner))
            return false;
        if (counts_own_loop(b))
            add_own_loop(b);
        add_overlaps(b, true);
        for (bool again = true; again;) {
            if (1 + count_higher_partners(b) < b->parent->least[d])
                return false;
            again = drop_poor_fibres(b);
            if (!are_enough(b, b->n_inner))
                return false;
        }
    }
    for (int32_t i = 0; i < b->parent->n_chosen[d]; i++)
        if (overlaps[b->origins[d][i]] < b->needed.to_join)
            return false;
    /* With no noise allowed, a partner in every inner fibre extends each pattern that lacks it. */
    bool closes = b->walker->problem->noiseless && index->members && !index->links &&
                  !b->walker->query->reach[d];
    int64_t whole = closes ? (int64_t)b->n_inner * PT_FULL_DEGREE : INT64_MAX;
    if (whole < b->needed.to_join)
        return false;
    if (closes)
        keep_partners(b, b->rank + 1, index->first_chosen, whole);
    b->n_chosen = b->sizes[d];
    bool singles = closes && b->needed.to_join == PT_FULL_DEGREE;
    if (singles)
        keep_singles(b, true);
    keep_partners(b, b->rank + 1, index->first_chosen, b->needed.to_join + singles);
    if ((b->n_in_span = b->sizes[d]) < b->parent->least[d])
        return false;
    if (b->needed.to_join)
        add_overlaps(b, false);
    if (singles)
        keep_singles(b, false);
    keep_partners(b, b->lowest_useful, b->rank, b->needed.to_extend + singles);
    for (int32_t i = b->n_in_span; closes && i < b->sizes[d]; i++)
        if (overlaps[b->origins[d][i]] == whole)
            return false;
    return true;
}

/* In a matrix of twins that may have no absent cell, the partners are simply the neighbours. */
static bool find_neighbours(pt_child_builder *b) {
    const pt_sparse_index *index = b->index;
    int d = b->dim;
    b->n_chosen = b->sizes[d];
    const int32_t *starts = index->link_starts + b->rank;
    PT_FOR_CELLS (i, b->walker, starts[1] - starts[0], 2)
        keep_element(b, d, index->linked_ranks[starts[0] + i]);
    if ((b->n_in_span = b->sizes[d]) < b->parent->least[d])
        return false;
    starts = index->slice_starts + b->rank;
    PT_FOR_CELLS (c, b->walker, starts[1] - starts[0], 2) {
        int32_t rank = index->places[b->twin][index->slice_cells[starts[0] + c].fibre];
        b->origins[d][b->sizes[d]] = rank;
        b->sizes[d] += (rank >= b->lowest_useful) & (rank < b->rank);
    }
    return true;
}

bool pt_find_partners(pt_child_builder *b) {
    if (memcmp(b->least, b->parent->least, (size_t)b->n_dims * sizeof *b->least))
        find_needs(b);
    for (int32_t i = 0; i < b->parent->n_chosen[b->dim]; i++)
        keep_element(b, b->dim, b->origins[b->dim][i]);
    keep_element(b, b->dim, b->rank);
    return pt_is_for_cliques(b->walker->problem) ? find_neighbours(b) : find_by_overlap(b);
}
