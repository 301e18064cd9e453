/* Making the children of a sparse node, without looking at the parts of it that they lose.
 *
 * In the dimension branched on, a child keeps the *partners* of the element that it chooses: those
 * whose slices overlap that element's enough to be in a pattern with it. In the others, it keeps
 * the elements that have a cell with a partner, unless an empty slice could be in a pattern.
 */
#include "patterns/judge.h"
#include "patterns/sparse.h"

struct pt_nursery {
    pt_walker *walker;
    const pt_sparse *parent;
    const pt_index *index;
    int64_t *overlaps;             /* all 0 between two children */
    int32_t *numbers[PT_MAX_DIMS]; /* in the child, plus one; all 0 between two children */
    int32_t *origins[PT_MAX_DIMS]; /* of the child's elements, starting with the parent's chosen */
    int32_t sizes[PT_MAX_DIMS];
    int32_t *touched, *cells;
};

static int lead_of(const pt_space *space, int d) {
    return pt_leads(space, d) ? d : space->twin[d];
}

pt_nursery *pt_new_nursery(pt_walker *walker, const pt_sparse *parent, const pt_index *index) {
    pt_arena *arena = walker->arena;
    const pt_space *space = parent->node->space;
    pt_nursery *n = PT_TAKE(arena, pt_nursery, 1);
    *n = (pt_nursery){.walker = walker, .parent = parent, .index = index};
    n->overlaps = PT_ZEROS(arena, int64_t, space->size[index->dim]);
    n->touched = PT_TAKE(arena, int32_t, space->size[index->dim] + (size_t)1);
    n->cells = PT_TAKE(arena, int32_t, parent->n_cells);
    for (int d = 0; d < space->n_dims; d++) {
        if (!pt_leads(space, d))
            continue;
        n->numbers[d] = PT_ZEROS(arena, int32_t, space->size[d]);
        n->origins[d] = PT_TAKE(arena, int32_t, space->size[d]);
        pt_list_span(parent->node, d, n->origins[d]);
    }
    return n;
}

static void adopt(pt_nursery *n, int d, int32_t element) {
    if (!n->numbers[d][element]) {
        n->origins[d][n->sizes[d]] = element;
        n->numbers[d][element] = ++n->sizes[d];
    }
}

static void adopt_all(pt_nursery *n, int d) {
    pt_side side = pt_side_of(n->parent->node, d);
    PT_FOR_BITS (e, w, side.n_words, pt_live_word(side, w))
        adopt(n, d, e);
    pt_spend(n->walker, 2 * (int64_t)n->sizes[d]);
}

static inline int32_t add_overlap(const pt_nursery *n, int32_t n_touched, int32_t element,
                                  int32_t degree) {
    n->touched[n_touched] = element;
    n_touched += !n->overlaps[element];
    n->overlaps[element] += degree;
    return n_touched;
}

static void adopt_partners(pt_nursery *n, int32_t element, int64_t needed) {
    enum { AHEAD = 12 }; /* fibres lie all over memory */
    const pt_index *index = n->index;
    const pt_sparse *parent = n->parent;
    int d = index->dim, twin = parent->node->space->twin[d];
    int32_t n_touched = 0, end = index->slice_starts[element + 1];
    for (int32_t i = index->slice_starts[element]; i < end; i++) {
        pt_crossing own = index->crossings[i];
        if (end - i > AHEAD) {
            pt_crossing later = index->crossings[i + AHEAD];
            pt_prefetch(index->members + later.start);
            pt_prefetch(index->members + later.start + (later.end - later.start) / 2);
            pt_prefetch(index->members + later.end - 1);
        }
        for (const pt_member *m = index->members + own.start; m < index->members + own.end; m++)
            n_touched = add_overlap(n, n_touched, m->element,
                                    m->degree < own.degree ? m->degree : own.degree);
        if (twin != d) /* the fibre also holds a self-loop, which is not listed */
            n_touched =
                add_overlap(n, n_touched, parent->at[twin][index->slice_cells[i]], own.degree);
        pt_spend(n->walker, 20 + 2 * (int64_t)(own.end - own.start));
    }
    pt_side side = pt_side_of(parent->node, d);
    for (int32_t i = 0; i < n_touched; i++) {
        if (n->overlaps[n->touched[i]] >= needed && pt_is_live(side, n->touched[i]))
            adopt(n, d, n->touched[i]);
        n->overlaps[n->touched[i]] = 0;
    }
}

/* If the element's slice can have no absent cell, a pattern lies within its fibres. An extension in
 * another dimension does too, as that extends the slice. */
static bool fibres_suffice(const pt_nursery *n) {
    const pt_pattern_query *query = n->walker->query;
    if (!n->index->members || query->twin[n->index->dim] != n->index->dim)
        return false;
    for (int d = 0; d < n->parent->node->space->n_dims; d++)
        if (query->epsilon[d] < PT_FULL_DEGREE)
            return true;
    return false;
}

static int64_t list_cells(pt_nursery *n, int32_t element) {
    const pt_index *index = n->index;
    int d = index->dim, twin = n->parent->node->space->twin[d];
    int64_t count = 0;
    if (fibres_suffice(n)) {
        for (int32_t i = index->slice_starts[element]; i < index->slice_starts[element + 1]; i++) {
            pt_crossing fibre = index->crossings[i];
            for (int32_t m = fibre.start; m < fibre.end; m++)
                if (n->numbers[d][index->members[m].element])
                    n->cells[count++] = index->members[m].cell;
            pt_spend(n->walker, 5 + fibre.end - fibre.start);
        }
        return count;
    }
    for (int32_t p = 0; p < n->sizes[d]; p++) {
        const int32_t *starts = index->slice_starts + n->origins[d][p];
        for (int32_t i = starts[0]; i < starts[1]; i++)
            if (twin == d || n->numbers[d][n->parent->at[twin][index->slice_cells[i]]])
                n->cells[count++] = index->slice_cells[i];
        pt_spend(n->walker, 5 + starts[1] - starts[0]);
    }
    return count;
}

static pt_sparse gather(pt_nursery *n, int32_t element) {
    pt_walker *walker = n->walker;
    const pt_sparse *parent = n->parent;
    const pt_space *old = parent->node->space;
    int64_t n_cells = list_cells(n, element);
    pt_sparse child = pt_new_sparse(walker->arena, NULL, old->n_dims, n_cells);
    for (int d = 0; d < old->n_dims; d++) {
        int lead = lead_of(old, d);
        if (lead != n->index->dim && !pt_needed_by_slice(walker->query, parent->node, d))
            adopt_all(n, lead);
        for (int64_t c = 0; c < n_cells; c++) {
            int32_t e = parent->at[d][n->cells[c]];
            adopt(n, lead, e);
            child.at[d][c] = n->numbers[lead][e] - 1;
            pt_spend_on_cell(walker, c, 4);
        }
        pt_spend_on_rest(walker, n_cells, 4);
    }
    for (int64_t c = 0; c < n_cells; c++)
        child.degrees[c] = parent->degrees[n->cells[c]];
    child.n_cells = n_cells;
    pt_space *space = pt_new_space(walker->arena, old->n_dims, old->twin, n->sizes);
    child.node = pt_new_node(walker->arena, space, parent->node->least);
    for (int d = 0; d < old->n_dims; d++) {
        for (int32_t e = 0; e < n->sizes[d]; e++) {
            space->ids[d][e] = old->ids[d][n->origins[d][e]];
            pt_copy_role(child.node, d, e, parent->node, n->origins[d][e]);
        }
        pt_recount(child.node, d);
    }
    pt_choose(child.node, n->index->dim, n->numbers[n->index->dim][element] - 1);
    return child;
}

pt_sparse pt_make_child(pt_nursery *n, int32_t element) {
    const pt_node *node = n->parent->node;
    int n_dims = node->space->n_dims, d = n->index->dim;
    for (int j = 0; j < n_dims; j++)
        for (int32_t i = 0; i < node->n_chosen[j] && pt_leads(node->space, j); i++)
            adopt(n, j, n->origins[j][i]);
    adopt(n, d, element);
    if (n->index->members)
        adopt_partners(n, element, pt_needed_overlap(n->walker->query, node, d));
    else
        adopt_all(n, d);
    int32_t n_in_span = 0;
    for (int32_t i = 0; i < n->sizes[d]; i++)
        n_in_span += pt_in_span(pt_side_of(node, d), n->origins[d][i]);
    pt_sparse child = n_in_span >= node->least[d] ? gather(n, element) : (pt_sparse){0};
    for (int j = 0; j < n_dims; j++)
        while (n->sizes[j])
            n->numbers[j][n->origins[j][--n->sizes[j]]] = 0;
    pt_spend(n->walker, 100);
    return child;
}
