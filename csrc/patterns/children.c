/* Gathering a child's cells, and making its node. */
#include "patterns/nursery.h"

enum { FETCHED_PARTNERS = 32 }; /* more might be evicted before they are read */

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
        n->origins[d] = PT_TAKE(arena, int32_t, space->size[d] + (size_t)1);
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

/* An excluded partner lists all of its links with the span, and stays only if it has enough. Those
 * go first: among cliques, one that is linked both ways to the whole span extends every pattern.
 * The child then has no cells to point to. */
static pt_sparse gather_links(pt_nursery *n) {
    int d = n->dim;
    const int32_t *ranks = n->origins[d];
    int32_t n_partners = n->sizes[d], highest = 0;
    pt_sparse child = pt_new_sparse(n->walker->arena, NULL, n->n_dims,
                                    1 + 2 * count_listed(n, n->index->link_starts, 0, n_partners));
    bool closes = pt_is_for_cliques(n->walker->problem) && n->walker->problem->noiseless &&
                  !n->walker->query->reach[d];
    for (int32_t p = 0; p < n_partners && p < FETCHED_PARTNERS; p++)
        pt_prefetch(n->index->linked_ranks + n->index->link_starts[ranks[p]]);
    n->sizes[d] = n->n_in_span;
    for (int32_t p = n->n_in_span; p < n_partners; p++) {
        int32_t n_found = find_links(n, ranks[p], n->n_in_span);
        int64_t n_before = child.n_cells;
        n->numbers[d][ranks[p]] = 0;
        if ((int64_t)n_found * PT_FULL_DEGREE >= n->needed.by_extension)
            add_links(n, adopt(n, d, ranks[p]), n_found, &child);
        if (closes && child.n_cells - n_before == 2 * (int64_t)n->n_in_span)
            return (pt_sparse){0};
    }
    for (int32_t p = 0; p < n->n_in_span; p++)
        highest = ranks[p] > highest ? ranks[p] : highest;
    for (int32_t p = 0; p < n->n_in_span; p++)
        if (ranks[p] < highest)
            add_links(n, p, find_links(n, ranks[p], n->n_in_span), &child);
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
            int32_t twin = numbers[index->places[n->twin][fibre.fibre]];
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
    child.node = child.degrees ? make_node(n) : NULL;
    return child;
}

pt_sparse pt_make_child(pt_nursery *n, int32_t rank) {
    assert(rank >= n->index->first_open && rank < n->index->first_chosen);
    n->rank = rank;
    pt_sparse child = pt_find_partners(n) ? gather(n) : (pt_sparse){0};
    for (int d = 0; d < n->n_dims; d++) {
        for (int32_t i = 0; i < n->sizes[d]; i++)
            n->numbers[d][n->origins[d][i]] = 0;
        n->sizes[d] = 0;
        clear_sums(n, d);
    }
    pt_spend(n->walker, 100);
    return child;
}
