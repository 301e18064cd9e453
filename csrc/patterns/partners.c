/* Finding a child's partners. */
#include "patterns/nursery.h"

/* Fibres lie all over memory, so each is fetched while this many before it are read. */
enum { AHEAD = 16 };
/* Rounds of peeling go on while each drops one fibre in this many, so their total cost is linear.
 */
enum { WORTH_A_ROUND = 8 };

static bool counts_own_loop(const pt_nursery *n) {
    return n->index->links && n->n_dims == 2;
}

static void find_needs(pt_nursery *n) {
    const pt_pattern_query *query = n->walker->query;
    int d = n->dim;
    pt_node child = *n->parent;
    memcpy(n->least, child.least, sizeof n->least);
    pt_set_counts(&child, d, child.n_chosen[d] + 1, 0);
    pt_node alone = child;
    alone.least[d] = alone.least[n->twin] = pt_least(&child, d);
    pt_set_counts(&alone, d, 1, 0);
    for (int j = 0; j < n->n_dims; j++) {
        n->needed.by_slice[j] = pt_needed_by_part(query, &child, j, -1);
        n->needed.with_own[j] = j != d && n->index->members && n->n_dims > 2
                                    ? pt_needed_by_part(query, &alone, j, d)
                                    : 0;
        n->enough[j] = j == n->twin ? 0 : n->needed.with_own[j];
    }
    n->needed.by_fibre = pt_needed_by_fibre(query, &child, d);
    pt_node extended = child;
    extended.least[d] = extended.least[n->twin] = pt_least(&child, d) + 1;
    n->needed.by_extension = pt_needed_by_part(query, &extended, d, -1);
    if (n->index->members) {
        n->needed.to_join = pt_needed_overlap(query, &child, d);
        /* An extension has one more fibre, but a lower rank does not count that of the self-loop.
         */
        n->needed.to_extend =
            counts_own_loop(n) ? n->needed.to_join : pt_needed_overlap(query, &extended, d);
    }
    const int32_t *starts = n->index->slice_starts;
    for (int32_t rank = n->lowest_useful; rank < n->index->n_ranks; n->lowest_useful = ++rank)
        if ((int64_t)(starts[rank + 1] - starts[rank]) * PT_FULL_DEGREE >= n->needed.by_extension)
            break;
}

/* Sorts the element's fibres into inner and outer ones. With twins, each fibre also holds a
 * self-loop, which is not listed, and which overlaps the element's cell. */
static void list_fibres(pt_nursery *n) {
    const pt_pattern_index *index = n->index;
    const pt_crossing *slice = index->crossings + index->slice_starts[n->rank];
    int32_t length = index->slice_starts[n->rank + 1] - index->slice_starts[n->rank];
    n->inner = PT_TAKE(n->walker->arena, pt_crossing, 2 * (size_t)length);
    n->outer = n->inner + length;
    n->n_inner = n->n_outer = 0;
    PT_FOR_CELLS (c, n->walker, length, 5) {
        int n_excluded = 0;
        for (int j = 0; j < n->n_dims; j++)
            n_excluded +=
                n->has_roles[j] && index->places[j][slice[c].fibre] >= n->parent->space->n_rows[j];
        bool useful = (int64_t)(slice[c].end - slice[c].own) * PT_FULL_DEGREE >= n->needed.by_fibre;
        if (index->links && !n_excluded) {
            int32_t other = index->places[n->twin][slice[c].fibre];
            add_to_sum(n, n->dim, other, slice[c].degree);
            n_excluded = other < n->rank;
        } else if (index->links) {
            useful &= index->places[n->twin][slice[c].fibre] > n->rank;
        }
        n->inner[n->n_inner] = n->outer[n->n_outer] = slice[c];
        n->n_inner += useful && !n_excluded;
        n->n_outer += useful && n_excluded == 1;
    }
}

/* The element's own self-loop overlaps the cells that lead to it. Without it, nothing would tell a
 * member of a k-plex of 2k - 1 from any other vertex. */
static void add_own_loop(pt_nursery *n) {
    const int32_t *starts = n->index->link_starts + n->rank;
    PT_FOR_CELLS (i, n->walker, starts[1] - starts[0], 3) {
        int32_t degree = n->index->links[starts[0] + i].degrees[1];
        if (degree)
            add_to_sum(n, n->dim, n->index->linked_ranks[starts[0] + i], degree);
    }
}

/* Sums the element's own cells by their elements in each other dimension. */
static void sum_own_cells(pt_nursery *n) {
    for (int j = 0; j < n->n_dims; j++) {
        if (!n->needed.with_own[j])
            continue;
        const int32_t *places = n->index->places[j];
        clear_sums(n, j);
        PT_FOR_CELLS (i, n->walker, n->n_inner, 3)
            add_to_sum(n, j, places[n->inner[i].fibre], n->inner[i].degree);
        PT_FOR_CELLS (i, n->walker, n->n_outer, 3)
            add_to_sum(n, j, places[n->outer[i].fibre], n->outer[i].degree);
    }
}

/* False if one of a fibre's elements has too little in the chosen element's slice. */
static inline bool is_supported(const pt_nursery *n, int32_t fibre) {
    bool supported = true;
    for (int j = 0; j < n->n_dims; j++)
        supported &= !n->needed.with_own[j] ||
                     n->sums[j][n->index->places[j][fibre]] >= n->needed.with_own[j];
    return supported;
}

static int32_t keep_supported(const pt_nursery *n, pt_crossing *fibres, int32_t count) {
    int32_t n_kept = 0;
    PT_FOR_CELLS (i, n->walker, count, 4) {
        fibres[n_kept] = fibres[i];
        n_kept += is_supported(n, fibres[i].fibre);
    }
    return n_kept;
}

/* Peels the element's own slice, which takes no look at its fibres' members. */
static void peel_slice(pt_nursery *n) {
    for (int32_t before = INT32_MAX; n->n_inner < before - before / WORTH_A_ROUND;) {
        before = n->n_inner;
        sum_own_cells(n);
        n->n_inner = keep_supported(n, n->inner, n->n_inner);
        n->n_outer = keep_supported(n, n->outer, n->n_outer);
    }
}

/* Adds the overlaps of the inner fibres' members of higher ranks, or of lower ones. */
static void add_overlaps(pt_nursery *n, bool higher) {
    const pt_member *members = n->index->members;
    int64_t *overlaps = n->sums[n->dim];
    int32_t *touched = n->touched[n->dim], n_touched = n->n_touched[n->dim];
    for (int32_t i = -AHEAD; i < n->n_inner; i++) {
        if (i + AHEAD < n->n_inner) {
            pt_prefetch(members + n->inner[i + AHEAD].own);
            pt_prefetch(members + n->inner[i + AHEAD].end - 1);
            pt_prefetch(n->index->fibre_starts + n->inner[i + AHEAD].fibre);
        }
        if (i < 0)
            continue;
        pt_crossing fibre = n->inner[i];
        int32_t start = higher ? fibre.own + 1 : n->index->fibre_starts[fibre.fibre];
        int32_t end = higher ? fibre.end : fibre.own;
        for (const pt_member *m = members + start; m < members + end; m++) {
            touched[n_touched] = m->rank;
            n_touched += !overlaps[m->rank];
            overlaps[m->rank] += m->degree < fibre.degree ? m->degree : fibre.degree;
        }
        pt_spend(n->walker, 10 + 2 * (int64_t)(end - start));
    }
    n->n_touched[n->dim] = n_touched;
    /* A twin must also have enough with the chosen one itself. */
    for (int32_t i = 0; n->needed.with_own[n->twin] && i < n_touched; i++)
        if (n->sums[n->twin][touched[i]] < n->needed.with_own[n->twin])
            overlaps[touched[i]] = -1;
}

static int32_t count_higher_partners(const pt_nursery *n) {
    int32_t count = 0;
    for (int32_t i = 0; i < n->n_touched[n->dim]; i++) {
        int32_t rank = n->touched[n->dim][i];
        count += (rank > n->rank) & (n->sums[n->dim][rank] >= n->needed.to_join);
    }
    return count;
}

/* The chosen element's own slice must find enough in so many inner fibres. */
static bool are_enough(const pt_nursery *n, int32_t n_fibres) {
    return (int64_t)n_fibres * PT_FULL_DEGREE >= n->needed.by_slice[n->dim];
}

/* A fibre that has too little with the partners is in no pattern, and so adds to no overlap. True
 * if so many went that another round should pay. */
static bool drop_poor_fibres(pt_nursery *n) {
    const pt_pattern_index *index = n->index;
    int64_t *overlaps = n->sums[n->dim], needed = n->needed.to_join;
    int32_t n_kept = 0, n_before = n->n_inner;
    sum_own_cells(n);
    for (int32_t i = 0; i < n_before && are_enough(n, n_kept + n_before - i); i++) {
        pt_crossing fibre = n->inner[i];
        const pt_member *start = index->members + fibre.own + 1, *end = index->members + fibre.end;
        int64_t lacking = n->needed.by_fibre - fibre.degree;
        bool kept = is_supported(n, fibre.fibre) &&
                    (!index->links || overlaps[index->places[n->twin][fibre.fibre]] >= needed);
        for (const pt_member *m = end; kept && lacking > 0 && m-- > start;)
            lacking -= overlaps[m->rank] >= needed ? m->degree : 0;
        if (kept && lacking <= 0)
            n->inner[n_kept++] = fibre;
        else
            for (const pt_member *m = start; m < end; m++)
                overlaps[m->rank] -= m->degree < fibre.degree ? m->degree : fibre.degree;
        pt_spend(n->walker, 10 + (end - start));
    }
    n->n_inner = n_kept;
    return n_before - n_kept > n_before / WORTH_A_ROUND;
}

/* Adopts the partners of ranks from `start` up to `end`. */
static void adopt_partners(pt_nursery *n, int32_t start, int32_t end, int64_t needed) {
    int d = n->dim;
    for (int32_t rank = start; !needed && rank < end; rank++)
        adopt(n, d, rank);
    for (int32_t i = 0; needed && i < n->n_touched[d]; i++) {
        int32_t rank = n->touched[d][i];
        if ((rank >= start) & (rank < end) & (n->sums[d][rank] >= needed))
            adopt(n, d, rank);
    }
    pt_spend(n->walker, 2 * (int64_t)(needed ? n->n_touched[d] : end - start));
}

/* With no noise allowed, a partner that shares one fibre can join or extend only the pattern of
 * that fibre alone. If the fibre has an excluded member, that pattern is not closed, and it takes
 * no other to show it. This adopts such partners as still matter: the open ones, or the excluded.
 */
static void adopt_singles(pt_nursery *n, bool open) {
    const pt_member *members = n->index->members;
    PT_FOR_CELLS (i, n->walker, n->n_inner, 3) {
        pt_crossing fibre = n->inner[i];
        bool is_first = fibre.own == n->index->fibre_starts[fibre.fibre];
        if (!open && !is_first)
            adopt(n, n->dim, members[fibre.own - 1].rank);
        for (int32_t m = fibre.own + 1; open && is_first && m < fibre.end; m++)
            adopt(n, n->dim, members[m].rank);
    }
}

static bool find_by_overlap(pt_nursery *n) {
    const pt_pattern_index *index = n->index;
    int d = n->dim;
    const int64_t *overlaps = n->sums[d];
    if (n->needed.to_join) {
        list_fibres(n);
        if (n->n_dims > 2)
            peel_slice(n);
        if (!are_enough(n, n->n_inner))
            return false;
        if (counts_own_loop(n))
            add_own_loop(n);
        add_overlaps(n, true);
        for (bool again = true; again;) {
            if (1 + count_higher_partners(n) < n->parent->least[d])
                return false;
            again = drop_poor_fibres(n);
            if (!are_enough(n, n->n_inner))
                return false;
        }
    }
    for (int32_t i = 0; i < n->parent->n_chosen[d]; i++)
        if (overlaps[n->origins[d][i]] < n->needed.to_join)
            return false;
    /* With no noise allowed, a partner in every inner fibre extends each pattern that lacks it. */
    bool closes = n->walker->problem->noiseless && index->members && !index->links &&
                  !n->walker->query->reach[d];
    int64_t whole = closes ? (int64_t)n->n_inner * PT_FULL_DEGREE : INT64_MAX;
    if (whole < n->needed.to_join)
        return false;
    if (closes)
        adopt_partners(n, n->rank + 1, index->first_chosen, whole);
    n->n_chosen = n->sizes[d];
    bool singles = closes && n->needed.to_join == PT_FULL_DEGREE;
    if (singles)
        adopt_singles(n, true);
    adopt_partners(n, n->rank + 1, index->first_chosen, n->needed.to_join + singles);
    if ((n->n_in_span = n->sizes[d]) < n->parent->least[d])
        return false;
    if (n->needed.to_join)
        add_overlaps(n, false);
    if (singles)
        adopt_singles(n, false);
    adopt_partners(n, n->lowest_useful, n->rank, n->needed.to_extend + singles);
    for (int32_t i = n->n_in_span; closes && i < n->sizes[d]; i++)
        if (overlaps[n->origins[d][i]] == whole)
            return false;
    return true;
}

/* In a matrix of twins that may have no absent cell, the partners are simply the neighbours. */
static bool find_neighbours(pt_nursery *n) {
    const pt_pattern_index *index = n->index;
    int d = n->dim;
    n->n_chosen = n->sizes[d];
    const int32_t *starts = index->link_starts + n->rank;
    PT_FOR_CELLS (i, n->walker, starts[1] - starts[0], 2)
        adopt(n, d, index->linked_ranks[starts[0] + i]);
    if ((n->n_in_span = n->sizes[d]) < n->parent->least[d])
        return false;
    starts = index->slice_starts + n->rank;
    PT_FOR_CELLS (c, n->walker, starts[1] - starts[0], 2) {
        int32_t rank = index->places[n->twin][index->crossings[starts[0] + c].fibre];
        n->origins[d][n->sizes[d]] = rank;
        n->sizes[d] += (rank >= n->lowest_useful) & (rank < n->rank);
    }
    return true;
}

bool pt_find_partners(pt_nursery *n) {
    if (memcmp(n->least, n->parent->least, (size_t)n->n_dims * sizeof *n->least))
        find_needs(n);
    for (int32_t i = 0; i < n->parent->n_chosen[n->dim]; i++)
        adopt(n, n->dim, n->origins[n->dim][i]);
    adopt(n, n->dim, n->rank);
    return pt_is_for_cliques(n->walker->problem) ? find_neighbours(n) : find_by_overlap(n);
}
