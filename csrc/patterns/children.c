/* Making the children of a sparse node, without looking at the parts of it that they lose.
 *
 * In the dimension branched on, a child keeps the *partners* of the element that it chooses: those
 * whose slices overlap that element's enough to be in a pattern with it. In the others, it keeps
 * the elements that have enough cells with the partners. Here the elements of the dimension
 * branched on go by their ranks.
 */
#include "patterns/judge.h"
#include "patterns/sparse.h"

/* Fibres lie all over memory, so each is fetched while this many before it are read. */
enum { AHEAD = 8 };
/* Rounds of peeling go on while each drops one fibre in this many, so their total cost is linear.
 */
enum { WORTH_A_ROUND = 8 };

/* Lower bounds on sums of degrees, in any pattern of a child. */
typedef struct {
    int64_t to_join, to_extend; /* a partner's overlap, if it is open or if it is excluded */
    int64_t by_fibre;           /* along the dimension branched on */
    int64_t by_extension;       /* the slice of an excluded partner */
    int64_t by_slice[PT_MAX_DIMS];
    int64_t with_own[PT_MAX_DIMS]; /* the part of a slice that is in the chosen element's */
} needs;

struct pt_nursery {
    pt_walker *walker;
    const pt_node *parent;
    const pt_pattern_index *index;
    int n_dims, dim, twin;
    bool has_roles[PT_MAX_DIMS]; /* some elements are not open */
    int32_t least[PT_MAX_DIMS];  /* for which `needed` holds */
    needs needed;
    int64_t enough[PT_MAX_DIMS]; /* the sum that an element needs for its cells to be gathered */
    int32_t *found;

    /* These are all 0 between two children. */
    int64_t *sums[PT_MAX_DIMS];    /* of degrees: in the dimension branched on, the overlaps */
    int32_t *numbers[PT_MAX_DIMS]; /* in the child, plus one */
    int32_t n_touched[PT_MAX_DIMS], *touched[PT_MAX_DIMS]; /* the elements that have sums */
    int32_t sizes[PT_MAX_DIMS], *origins[PT_MAX_DIMS]; /* starting with the parent's chosen ones */

    /* The child under way. Its element's *inner* fibres may be in a pattern, and the *outer* ones,
     * which have one excluded element, in an extension. */
    int32_t rank, n_chosen, n_in_span;
    int32_t n_inner, n_outer;
    pt_crossing *inner, *outer;
};

static int lead_of(const pt_space *space, int d) {
    return pt_leads(space, d) ? d : space->twin[d];
}

pt_nursery *pt_new_nursery(pt_walker *walker, const pt_node *parent,
                           const pt_pattern_index *index) {
    pt_arena *arena = walker->arena;
    const pt_space *space = parent->space;
    pt_nursery *n = PT_TAKE(arena, pt_nursery, 1);
    *n = (pt_nursery){walker,   parent, index, space->n_dims, index->dim, space->twin[index->dim],
                      .rank = 0};
    for (int d = 0; d < space->n_dims; d++) {
        n->has_roles[d] = d != n->dim && d != n->twin && parent->n_open[d] < space->size[d];
        if (d == n->dim || space->n_dims > 2 || (!index->links && !walker->problem->solid)) {
            n->sums[d] = PT_ZEROS(arena, int64_t, space->size[d]);
            n->touched[d] = PT_TAKE(arena, int32_t, space->size[d] + (size_t)1);
        }
        if (d != n->dim && (d == n->twin || !pt_leads(space, d)))
            continue;
        n->numbers[d] = PT_ZEROS(arena, int32_t, space->size[d]);
        n->origins[d] = PT_TAKE(arena, int32_t, space->size[d]);
        pt_side side = pt_side_of(parent, d);
        int32_t *next = n->origins[d];
        PT_FOR_BITS (e, w, side.n_words, side.chosen[w])
            *next++ = d == n->dim ? index->ranks[e] : e;
        pt_spend(walker, 2 * (int64_t)space->size[d]);
    }
    int32_t most_links = 0;
    for (int32_t rank = 0; index->links && rank < index->n_ranks; rank++)
        if (index->link_starts[rank + 1] - index->link_starts[rank] > most_links)
            most_links = index->link_starts[rank + 1] - index->link_starts[rank];
    n->found = PT_TAKE(arena, int32_t, most_links + (size_t)1);
    return n;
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
    int32_t sizes[PT_MAX_DIMS];
    for (int j = 0; j < n->n_dims; j++) {
        n->needed.by_slice[j] = pt_needed_by_part(query, &child, j, -1);
        n->needed.with_own[j] = j != d && n->index->members && n->n_dims > 2
                                    ? pt_needed_by_part(query, &alone, j, d)
                                    : 0;
        n->enough[j] = j == n->twin ? 0 : n->needed.with_own[j];
        sizes[j] = j == d ? pt_least(&child, d) - (n->twin != d) : 1;
    }
    n->needed.by_fibre = pt_needed_degree(query, n->n_dims, sizes, 0, -1);
    pt_node extended = child;
    extended.least[d] = extended.least[n->twin] = pt_least(&child, d) + 1;
    n->needed.by_extension = pt_needed_by_part(query, &extended, d, -1);
    if (n->index->members) {
        n->needed.to_join = pt_needed_overlap(query, &child, d);
        n->needed.to_extend = pt_needed_overlap(query, &extended, d);
    } else if (n->index->links && n->walker->problem->solid && n->n_dims == 2) {
        n->needed.to_join = n->needed.to_extend = 1; /* the two need only a link */
    }
}

/* Returns the element's number in the child. */
static inline int32_t adopt(pt_nursery *n, int d, int32_t element) {
    if (!n->numbers[d][element]) {
        n->origins[d][n->sizes[d]] = element;
        n->numbers[d][element] = ++n->sizes[d];
    }
    return n->numbers[d][element] - 1;
}

static inline void add_to_sum(pt_nursery *n, int d, int32_t element, int32_t degree) {
    n->touched[d][n->n_touched[d]] = element;
    n->n_touched[d] += !n->sums[d][element];
    n->sums[d][element] += degree;
}

static void clear_sums(pt_nursery *n, int d) {
    for (int32_t i = 0; i < n->n_touched[d]; i++)
        n->sums[d][n->touched[d][i]] = 0;
    n->n_touched[d] = 0;
}

/* ---- Partners ---- */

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
            int32_t other = index->ranks[index->places[n->twin][slice[c].fibre]];
            add_to_sum(n, n->dim, other, slice[c].degree);
            n_excluded = other < n->rank;
        } else if (index->links) {
            useful &= index->ranks[index->places[n->twin][slice[c].fibre]] > n->rank;
        }
        n->inner[n->n_inner] = n->outer[n->n_outer] = slice[c];
        n->n_inner += useful && index->members && !n_excluded;
        n->n_outer += useful && index->members && n_excluded == 1;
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
    for (int32_t i = 0; i < n->n_inner; i++) {
        pt_crossing fibre = n->inner[i];
        if (i + AHEAD < n->n_inner) {
            pt_prefetch(members + n->inner[i + AHEAD].own);
            pt_prefetch(n->index->fibre_starts + n->inner[i + AHEAD].fibre);
        }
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
        if (n->sums[n->twin][n->index->elements[touched[i]]] < n->needed.with_own[n->twin])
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

/* A fibre that has too little with the partners is in no pattern, and so adds to no overlap. True
 * if so many went that another round should pay. */
static bool drop_poor_fibres(pt_nursery *n) {
    const pt_pattern_index *index = n->index;
    int64_t *overlaps = n->sums[n->dim], needed = n->needed.to_join;
    int32_t n_kept = 0, n_before = n->n_inner;
    sum_own_cells(n);
    for (int32_t i = 0; i < n_before; i++) {
        pt_crossing fibre = n->inner[i];
        const pt_member *start = index->members + fibre.own + 1, *end = index->members + fibre.end;
        int64_t lacking = n->needed.by_fibre - fibre.degree;
        bool kept = is_supported(n, fibre.fibre) &&
                    (!index->links ||
                     overlaps[index->ranks[index->places[n->twin][fibre.fibre]]] >= needed);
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

/* Adopts the chosen partners, the open ones and the excluded ones, in that order. False if the
 * child has no closed pattern. */
static bool find_partners(pt_nursery *n) {
    const pt_pattern_index *index = n->index;
    int d = n->dim;
    const int64_t *overlaps = n->sums[d];
    if (n->needed.to_join) {
        list_fibres(n);
        if (n->n_dims > 2)
            peel_slice(n);
        add_overlaps(n, true);
        for (bool again = true; again; again = drop_poor_fibres(n))
            if (1 + count_higher_partners(n) < n->parent->least[d])
                return false;
    }
    for (int32_t i = 0; i < n->parent->n_chosen[d]; i++)
        if (overlaps[n->origins[d][adopt(n, d, n->origins[d][i])]] < n->needed.to_join)
            return false;
    adopt(n, d, n->rank);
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
    if (index->members)
        add_overlaps(n, false);
    if (singles)
        adopt_singles(n, false);
    adopt_partners(n, 0, n->rank, n->needed.to_extend + singles);
    for (int32_t i = n->n_in_span; closes && i < n->sizes[d]; i++)
        if (overlaps[n->origins[d][i]] == whole)
            return false;
    return true;
}

/* ---- Cells ---- */

/* False if a fibre's element, other than a twin, has too little to be in the child. */
static inline bool is_placed(const pt_nursery *n, int32_t fibre) {
    bool placed = true;
    for (int j = 0; j < n->n_dims; j++)
        placed &= !n->enough[j] || n->sums[j][n->index->places[j][fibre]] >= n->enough[j];
    return placed;
}

/* Sets a cell's elements in the dimensions other than the one branched on and its twin. */
static inline void place_cell(pt_nursery *n, pt_sparse *child, int64_t c, int32_t fibre) {
    for (int j = 0; j < n->n_dims; j++)
        if (j != n->dim && j != n->twin)
            child->at[j][c] = adopt(n, lead_of(n->parent->space, j), n->index->places[j][fibre]);
}

static int64_t count_listed(const pt_nursery *n, const int32_t *starts, int32_t first,
                            int32_t end) {
    int64_t count = 0;
    for (int32_t p = first; p < end; p++)
        count += starts[n->origins[n->dim][p] + 1] - starts[n->origins[n->dim][p]];
    return count;
}

/* Notes which of an element's links lead to the child's first so many partners. Returns how many.
 */
static int32_t find_links(pt_nursery *n, int32_t rank, int32_t n_partners) {
    const int32_t *numbers = n->numbers[n->dim], *starts = n->index->link_starts + rank;
    const int32_t *ranks = n->index->linked_ranks + starts[0];
    int32_t *found = n->found, n_found = 0;
    PT_FOR_CELLS (i, n->walker, starts[1] - starts[0], 1) {
        found[n_found] = starts[0] + (int32_t)i;
        n_found += (uint32_t)(numbers[ranks[i]] - 1) < (uint32_t)n_partners;
    }
    return n_found;
}

static void add_links(pt_nursery *n, int32_t partner, int32_t n_found, pt_sparse *child) {
    const pt_link *links = n->index->links;
    const int32_t *numbers = n->numbers[n->dim], *ranks = n->index->linked_ranks, *found = n->found;
    int32_t *from = child->at[n->dim], *to = child->at[n->twin], *degrees = child->degrees;
    int64_t c = child->n_cells;
    bool matrix = n->n_dims == 2;
    for (int32_t i = 0; i < n_found; i++) {
        pt_link link = links[found[i]];
        int32_t other = numbers[ranks[found[i]]] - 1;
        if (!matrix && !is_placed(n, link.fibre))
            continue;
        if (!matrix)
            place_cell(n, child, c, link.fibre);
        from[c] = partner, to[c] = other, degrees[c] = link.degrees[0];
        c += link.degrees[0] != 0;
        from[c] = other, to[c] = partner, degrees[c] = link.degrees[1];
        c += link.degrees[1] != 0;
    }
    pt_spend(n->walker, 4 * (int64_t)n_found);
    child->n_cells = c;
}

/* An excluded partner lists all of its links with the span, and stays only if it has enough. */
static pt_sparse gather_links(pt_nursery *n) {
    int d = n->dim;
    const int32_t *ranks = n->origins[d];
    int32_t n_partners = n->sizes[d], highest = 0;
    pt_sparse child = pt_new_sparse(n->walker->arena, NULL, n->n_dims,
                                    1 + 2 * count_listed(n, n->index->link_starts, 0, n_partners));
    for (int32_t p = 0; p < n->n_in_span; p++)
        highest = ranks[p] > highest ? ranks[p] : highest;
    for (int32_t p = 0; p < n->n_in_span; p++)
        if (ranks[p] < highest)
            add_links(n, p, find_links(n, ranks[p], n->n_in_span), &child);
    n->sizes[d] = n->n_in_span;
    for (int32_t p = n->n_in_span; p < n_partners; p++) {
        int32_t n_found = find_links(n, ranks[p], n->n_in_span);
        n->numbers[d][ranks[p]] = 0;
        if ((int64_t)n_found * PT_FULL_DEGREE >= n->needed.by_extension)
            add_links(n, adopt(n, d, ranks[p]), n_found, &child);
    }
    return child;
}

/* If the element's slice can have no absent cell, a pattern lies within its fibres, and with twins
 * in those of its self-loops. An extension in another dimension does too, as that extends the
 * slice.
 */
static pt_sparse gather_fibres(pt_nursery *n) {
    const pt_pattern_index *index = n->index;
    const int32_t *numbers = n->numbers[n->dim];
    int32_t own = numbers[n->rank] - 1;
    int64_t n_cells = 1 + (index->links ? count_listed(n, index->link_starts, own, own + 1) : 0);
    memmove(n->inner + n->n_inner, n->outer, (size_t)n->n_outer * sizeof *n->outer);
    for (int32_t i = 0; i < n->n_inner + n->n_outer; i++)
        n_cells += n->inner[i].end - index->fibre_starts[n->inner[i].fibre];
    pt_sparse child = pt_new_sparse(n->walker->arena, NULL, n->n_dims, n_cells);
    int32_t *at = child.at[n->dim], *degrees = child.degrees;
    for (int32_t i = 0; i < n->n_inner + n->n_outer; i++) {
        pt_crossing fibre = n->inner[i];
        int32_t start = i < n->n_inner ? index->fibre_starts[fibre.fibre] : fibre.own;
        int64_t first = child.n_cells, end = first;
        if (index->links) {
            int32_t twin = numbers[index->ranks[index->places[n->twin][fibre.fibre]]];
            if (!twin)
                continue;
            child.at[n->twin][first] = twin - 1;
        }
        for (const pt_member *m = index->members + start; m < index->members + fibre.end; m++) {
            int32_t number = numbers[m->rank];
            at[end] = number - 1;
            degrees[end] = m->degree;
            end += number != 0;
        }
        place_cell(n, &child, first, fibre.fibre);
        for (int j = 0; j < n->n_dims; j++)
            for (int64_t c = first + 1; j != n->dim && c < end; c++)
                child.at[j][c] = child.at[j][first];
        child.n_cells = end;
        pt_spend(n->walker, 10 + 2 * (int64_t)(fibre.end - start));
    }
    if (index->links)
        add_links(n, own, find_links(n, n->rank, n->sizes[n->dim]), &child);
    return child;
}

/* The partners' cells, less those of elements that have too little with the partners in the span.
 */
static pt_sparse gather_slices(pt_nursery *n) {
    const pt_pattern_index *index = n->index;
    int d = n->dim;
    for (int j = 0; j < n->n_dims; j++) {
        if (j == d || n->needed.with_own[j])
            continue;
        n->enough[j] = n->needed.by_slice[j];
        for (int32_t p = 0; n->enough[j] && p < n->n_in_span; p++) {
            const int32_t *starts = index->slice_starts + n->origins[d][p];
            const pt_crossing *slice = index->crossings + starts[0];
            PT_FOR_CELLS (c, n->walker, starts[1] - starts[0], 2)
                add_to_sum(n, j, index->places[j][slice[c].fibre], slice[c].degree);
        }
    }
    pt_sparse child = pt_new_sparse(n->walker->arena, NULL, n->n_dims,
                                    count_listed(n, index->slice_starts, 0, n->sizes[d]));
    for (int32_t p = 0; p < n->sizes[d]; p++) {
        const int32_t *starts = index->slice_starts + n->origins[d][p];
        const pt_crossing *slice = index->crossings + starts[0];
        PT_FOR_CELLS (c, n->walker, starts[1] - starts[0], 4) {
            if (!is_placed(n, slice[c].fibre))
                continue;
            place_cell(n, &child, child.n_cells, slice[c].fibre);
            child.at[d][child.n_cells] = p;
            child.degrees[child.n_cells++] = slice[c].degree;
        }
    }
    return child;
}

/* ---- The child ---- */

static pt_node *make_node(pt_nursery *n) {
    const pt_space *old = n->parent->space;
    int32_t sizes[PT_MAX_DIMS];
    for (int d = 0; d < n->n_dims; d++)
        sizes[d] = n->sizes[d == n->twin ? n->dim : d];
    pt_space *space = pt_new_space(n->walker->arena, n->n_dims, old->twin, sizes);
    pt_node *node = pt_new_node(n->walker->arena, space, n->parent->least);
    for (int d = 0; d < n->n_dims; d++) {
        pt_side side = pt_side_of(node, d);
        const int32_t *origins = n->origins[d];
        if (!origins)
            continue;
        for (int32_t e = 0; e < sizes[d]; e++)
            space->ids[d][e] =
                old->ids[d][d == n->dim ? n->index->elements[origins[e]] : origins[e]];
        if (d == n->dim) {
            pt_set_bits(side.chosen, 0, n->n_chosen);
            pt_set_bits(side.open, n->n_chosen, n->n_in_span);
            pt_set_bits(side.excluded, n->n_in_span, sizes[d]);
        } else if (!n->has_roles[d]) {
            pt_set_bits(side.open, 0, sizes[d]);
        }
        for (int32_t e = 0; n->has_roles[d] && e < sizes[d]; e++)
            pt_copy_role(node, d, e, n->parent, origins[e]);
        pt_recount(node, d);
        pt_spend(n->walker, 3 * (int64_t)sizes[d]);
    }
    return node;
}

static pt_sparse gather(pt_nursery *n) {
    for (int j = 0; j < n->n_dims; j++) {
        if (j == n->dim || !n->origins[j])
            continue;
        for (int32_t i = 0; i < n->parent->n_chosen[j]; i++)
            adopt(n, j, n->origins[j][i]);
        bool needs_cells = n->needed.by_slice[j] || n->needed.by_slice[n->parent->space->twin[j]];
        for (int32_t e = 0; !needs_cells && e < n->parent->space->size[j]; e++)
            adopt(n, j, e);
    }
    pt_sparse child = n->index->members && n->walker->problem->solid ? gather_fibres(n)
                      : n->index->links                              ? gather_links(n)
                                                                     : gather_slices(n);
    child.node = make_node(n);
    return child;
}

pt_sparse pt_make_child(pt_nursery *n, int32_t rank) {
    assert(rank >= n->index->first_open && rank < n->index->first_chosen);
    if (memcmp(n->least, n->parent->least, (size_t)n->n_dims * sizeof *n->least))
        find_needs(n);
    n->rank = rank;
    pt_sparse child = find_partners(n) ? gather(n) : (pt_sparse){0};
    for (int d = 0; d < n->n_dims; d++) {
        for (int32_t i = 0; i < n->sizes[d]; i++)
            n->numbers[d][n->origins[d][i]] = 0;
        n->sizes[d] = 0;
        clear_sums(n, d);
    }
    pt_spend(n->walker, 100);
    return child;
}
