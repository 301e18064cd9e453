/* A first threshold for top_k, before the search proper: a *warm start*.
 *
 * Removing the element with the thinnest slice, again and again, leaves ever smaller and denser
 * sub-tensors. That is Charikar's greedy peeling; in a graph, the order is the degeneracy order.
 * Some of those sub-tensors are searched, from the smallest outward, until a budget of work is
 * spent.
 *
 * A pattern that is closed in a sub-tensor lies within one that is closed in the whole, and no two
 * lie within the same: its part in the sub-tensor would be connected, and hold them both. That part
 * keeps its gaps too, since a dimension with a gap loses no label. So if growing never makes a
 * pattern worse or unwanted, the k-th best of a sub-tensor is a lower bound on that of the whole.
 */
#include "patterns/search/goal.h"
#include "patterns/sparse/sparse.h"

#include <math.h>

/* True if the goal's program has no condition, and only adds and multiplies numbers that are never
 * negative and that grow with the pattern. */
static bool program_is_monotone(const pt_patterns *problem) {
    const pt_goal *goal = &problem->query->goal;
    bool monotone = true;
    for (int32_t i = 0; i < goal->n_instructions; i++) {
        pt_opcode opcode = goal->program[i].opcode;
        monotone &= opcode == PT_MEASURE || opcode == PT_ADD || opcode == PT_MULTIPLY ||
                    (opcode == PT_CONSTANT && goal->program[i].below >= 0) ||
                    (opcode == PT_DIVIDE && goal->program[i - 1].opcode == PT_CONSTANT);
    }
    for (const pt_measure *m = goal->measures; m && m < goal->measures + goal->n_measures; m++) {
        monotone &= m->kind == PT_SIZE || m->kind == PT_TOTAL;
        int64_t n_weights = m->kind == PT_TOTAL ? m->starts[problem->cells->sizes[m->dims[0]]] : 0;
        for (int64_t c = 0; c < n_weights; c++)
            monotone &= m->weights[c] >= 0;
    }
    return monotone;
}

bool pt_can_warm_start(const pt_patterns *problem) {
    const pt_pattern_query *query = problem->query;
    bool can =
        query->goal.top_k && query->goal.top_k <= MOST_RANKED && query->max_cells == INT64_MAX;
    for (int d = 0; d < problem->n_dims; d++)
        can &= query->max_size[d] >= problem->cells->sizes[d];
    return can && program_is_monotone(problem);
}

/* ---- Greedy peeling ---- */

/* Still above any other sum after all of its cells have been taken out. */
static const int64_t NOT_REMOVABLE = INT64_MAX;

/* One dimension. Twins have one of these between them: a cell is listed under its first twin and
 * summed under its second, so removing a vertex lowers the sums of its neighbours. */
typedef struct {
    int32_t *starts, *cells; /* each element's slice */
    /* A tournament tree. Entry size + e is the sum of degrees that element e has left, and any
     * entry i before those is the lower of entries 2i and 2i + 1. So entry 1 is the lowest sum. */
    int64_t *sums, size;
} slices;

typedef struct {
    pt_sparse cells; /* a cell that has been removed has degree 0 */
    int64_t n_left;
    slices dims[PT_MAX_DIMS];
} greedy;

static bool may_thin(const pt_walker *walker, const pt_node *node, int d) {
    return pt_owns_sets(node->space, d) && !walker->query->reach[d] && node->n_open[d] &&
           pt_span_size(node, d) > node->least[d];
}

static void replay_match(int64_t *sums, int64_t i) {
    sums[i] = sums[2 * i] < sums[2 * i + 1] ? sums[2 * i] : sums[2 * i + 1];
}

static slices list_slices(pt_walker *walker, const pt_sparse *sparse, int d) {
    int64_t size = sparse->node->space->size[d];
    slices s = {PT_ZEROS(walker->arena, int32_t, size + 2),
                PT_TAKE(walker->arena, int32_t, sparse->n_cells),
                PT_ZEROS(walker->arena, int64_t, 2 * size), size};
    const int32_t *listed = sparse->at[d], *summed = sparse->at[sparse->node->space->twin[d]];
    PT_FOR_CELLS (c, walker, sparse->n_cells, 2) {
        s.starts[listed[c] + 2]++;
        s.sums[size + summed[c]] += sparse->degrees[c];
    }
    pt_start_runs(walker, s.starts, size);
    PT_FOR_CELLS (c, walker, sparse->n_cells, 2)
        s.cells[s.starts[listed[c] + 1]++] = (int32_t)c;
    pt_side side = pt_side_of(sparse->node, d);
    PT_FOR_BITS (e, w, side.n_words, side.chosen[w])
        s.sums[size + e] = NOT_REMOVABLE;
    for (int64_t i = size - 1; i > 0; i--)
        replay_match(s.sums, i);
    return s;
}

/* The dimension that has the slice of lowest density, or -1 if none may lose an element. */
static int thinnest_dimension(const pt_walker *walker, const pt_node *node, const slices *all) {
    int best = -1;
    double lowest = INFINITY;
    for (int d = 0; d < node->space->n_dims; d++) {
        /* In proportion to the density, as a slice's volume is the span's over this size. */
        double density =
            may_thin(walker, node, d) ? (double)all[d].sums[1] * pt_span_size(node, d) : INFINITY;
        if (density < lowest)
            best = d, lowest = density;
    }
    return best;
}

static int32_t take_thinnest(slices s) {
    int64_t leaf = 1;
    while (leaf < s.size)
        leaf = 2 * leaf + (s.sums[2 * leaf + 1] < s.sums[2 * leaf]);
    s.sums[leaf] = NOT_REMOVABLE;
    for (int64_t i = leaf / 2; i > 0; i /= 2)
        replay_match(s.sums, i);
    return (int32_t)(leaf - s.size);
}

/* Takes the cells of a slice out of the other slices' sums. */
static void remove_slice(pt_walker *walker, greedy *g, int d, int32_t e) {
    const pt_space *space = g->cells.node->space;
    const int32_t *cells = g->dims[d].cells + g->dims[d].starts[e];
    int32_t length = g->dims[d].starts[e + 1] - g->dims[d].starts[e], *degrees = g->cells.degrees;
    for (int j = 0; j < space->n_dims; j++) {
        if (!pt_owns_sets(space, j) || (j == d && space->twin[d] == d))
            continue;
        const int32_t *summed = g->cells.at[space->twin[j]];
        int64_t *sums = g->dims[j].sums, size = g->dims[j].size;
        PT_FOR_CELLS (i, walker, length, 3) {
            int64_t at = size + summed[cells[i]], sum = sums[at] -= degrees[cells[i]];
            for (at /= 2; sums[at] > sum; at /= 2) /* entry 0 stays 0, which ends this */
                sums[at] = sum;
        }
    }
    PT_FOR_CELLS (i, walker, length, 1) {
        g->n_left -= degrees[cells[i]] > 0;
        degrees[cells[i]] = 0;
    }
}

/* ---- The search ---- */

/* Peels away half of the cells, does the same to the rest, and then searches these. False once a
 * larger sub-tensor is not worth searching: the budget is spent, or this one was no better. */
static bool search_outward(pt_walker *walker, greedy *g, pt_sparse sparse) {
    pt_node *node = g->cells.node;
    int64_t half = g->n_left / 2;
    for (int d; g->n_left > half && (d = thinnest_dimension(walker, node, g->dims)) >= 0;) {
        int32_t e = take_thinnest(g->dims[d]);
        pt_clear_bit(pt_side_of(node, d).open, e);
        pt_set_counts(node, d, node->n_chosen[d], node->n_open[d] - 1);
        remove_slice(walker, g, d, e);
    }
    if (!half || g->n_left > half)
        walker->warm_start_until = walker->work + WARM_START_WORK +
                                   WARM_START_WORK_PER_CELL * walker->problem->root.n_cells;
    else if (!search_outward(walker, g,
                             pt_with_cells(walker, &sparse, pt_copy_node(walker->arena, node))))
        return false;
    double before = walker->problem->threshold;
    pt_forget_patterns(walker); /* they would be found again, and so count twice */
    pt_search_sparse(walker, &sparse, false);
    return walker->work < walker->warm_start_until &&
           (before == -INFINITY || walker->problem->threshold > before);
}

/* Most elements of a sparse tensor have less than the average, and go faster all at once. */
static void drop_below_average(pt_walker *walker, const pt_sparse *sparse, pt_node *node, int d) {
    pt_side side = pt_side_of(node, d);
    int32_t size = node->space->size[d];
    int64_t *sums = PT_ZEROS(walker->arena, int64_t, size), total = 0;
    PT_FOR_CELLS (c, walker, sparse->n_cells, 2) {
        sums[sparse->at[d][c]] += sparse->degrees[c];
        total += sparse->degrees[c];
    }
    PT_FOR_BITS (e, w, side.n_words, side.open[w])
        side.open[w] &= ~((uint64_t)(sums[e] < total / size) << (e & 63));
    pt_recount(node, d);
}

void pt_warm_start(pt_walker *walker) {
    const pt_sparse *root = &walker->problem->root;
    pt_node *node = pt_copy_node(walker->arena, root->node);
    int longest = 0;
    for (int d = 0; d < node->space->n_dims; d++)
        longest = node->n_open[d] > node->n_open[longest] ? d : longest;
    if (may_thin(walker, node, longest) && node->n_open[longest] > FEW_ELEMENTS)
        drop_below_average(walker, root, node, longest);
    pt_sparse whole = pt_with_cells(walker, root, node);
    if (!whole.n_cells)
        return;
    pt_compact_sparse(walker, &whole);
    greedy g = {whole, whole.n_cells, {{0}}};
    g.cells.node = pt_copy_node(walker->arena, whole.node);
    g.cells.degrees = memcpy(PT_TAKE(walker->arena, int32_t, whole.n_cells), whole.degrees,
                             (size_t)whole.n_cells * sizeof *whole.degrees);
    for (int d = 0; d < node->space->n_dims; d++)
        if (pt_owns_sets(node->space, d))
            g.dims[d] = list_slices(walker, &whole, d);
    walker->goal_state = pt_new_goal_state(walker);
    search_outward(walker, &g, whole);
}
