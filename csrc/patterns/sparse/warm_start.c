/* A first threshold for top_k, before the search proper: a *warm start*.
 *
 * Removing the elements whose slices are thinner than the average, again and again, leaves ever
 * smaller and denser sub-tensors. That is Charikar's greedy peeling, in batches as by Bahmani,
 * Kumar and Vassilvitskii. Some of those sub-tensors are searched, from the smallest outward, until
 * a budget of work is spent.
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

static int64_t *sum_slices(pt_walker *walker, const pt_sparse *sparse, int d) {
    int64_t *sums = PT_ZEROS(walker->arena, int64_t, sparse->node->space->size[d]);
    for (int64_t start = 0, end; start < sparse->n_cells; start = end)
        pt_passes()->sum_slices(sparse, d, start,
                                end = pt_report_cells(walker, start, sparse->n_cells, 1), sums);
    return sums;
}

static void drop_below(pt_node *node, int d, const int64_t *sums, int64_t least) {
    pt_side side = pt_side_of(node, d);
    PT_FOR_BITS (e, w, side.n_words, side.open[w])
        side.open[w] &= ~((uint64_t)(sums[e] < least) << (e & 63));
    pt_recount(node, d);
}

/* What the open elements with sums below a limit hold together. */
static int64_t total_below(pt_walker *walker, pt_side side, const int64_t *sums, int64_t limit) {
    int64_t total = 0;
    PT_FOR_BITS (e, w, side.n_words, side.open[w])
        total += sums[e] < limit ? sums[e] : 0;
    pt_spend(walker, 64 * (int64_t)side.n_words);
    return total;
}

/* Drops the open elements that have less than about the average. If those hold much of the data, it
 * drops fewer, since the densest part could be among them. If they hold little, it drops more, so
 * that all rounds together read each cell only a few times. False, with nothing dropped, if too few
 * would be left. */
static bool thin_out(pt_walker *walker, pt_node *node, int d, const int64_t *sums) {
    pt_side side = pt_side_of(node, d);
    int64_t total = total_below(walker, side, sums, INT64_MAX);
    if (!total)
        return false;
    int64_t limit = total / node->n_open[d];
    while (total_below(walker, side, sums, limit) > total / WARM_START_MOST_THINNED)
        limit -= limit / WARM_START_STEP + 1;
    while (total_below(walker, side, sums, limit) <= total / WORTH_A_PASS)
        limit += limit / WARM_START_STEP + 1;
    int32_t n_left = node->n_chosen[d];
    PT_FOR_BITS (e, w, side.n_words, side.open[w])
        n_left += sums[e] >= limit;
    if (n_left >= node->least[d])
        drop_below(node, d, sums, limit);
    return n_left >= node->least[d];
}

/* Thins each dimension in turn, until half of the cells are left or none can lose more. Returns
 * what is left, whose node is NULL if nothing went. */
static pt_sparse denser_half(pt_walker *walker, const pt_sparse *whole) {
    pt_node *node = pt_copy_node(walker->arena, whole->node);
    int n_dims = node->space->n_dims;
    int64_t half = (whole->n_cells << whole->one_way) / 2;
    pt_sparse part = {0};
    for (int d = 0, n_failed = 0; n_failed < n_dims && (!part.node || part.n_cells > half);
         d = (d + 1) % n_dims) {
        pt_mark mark = pt_arena_mark(walker->arena);
        bool thinned = pt_owns_sets(node->space, d) && !walker->query->reach[d] &&
                       thin_out(walker, node, d, sum_slices(walker, part.node ? &part : whole, d));
        pt_arena_release(walker->arena, mark);
        n_failed = thinned ? 0 : n_failed + 1;
        if (thinned && part.node)
            pt_copy_live_cells(walker, &part, &part);
        else if (thinned)
            part = pt_with_cells(walker, walker->arena, whole, node);
    }
    return part;
}

/* Searches the denser half of a tensor, after doing the same to that half. False once a larger part
 * is not worth searching: the budget is spent, or this one was no better. */
static bool search_outward(pt_walker *walker, const pt_sparse *whole) {
    pt_sparse half = denser_half(walker, whole);
    if (!half.node) {
        walker->warm_start_until = walker->work + WARM_START_WORK +
                                   WARM_START_WORK_PER_CELL * walker->problem->root.n_cells;
        return true;
    }
    pt_compact_sparse(walker, &half);
    if (!search_outward(walker, &half))
        return false;
    double before = walker->problem->threshold;
    pt_forget_patterns(walker); /* they would be found again, and so count twice */
    pt_search_sparse(walker, &half, false);
    return walker->work < walker->warm_start_until &&
           (before == -INFINITY || walker->problem->threshold > before);
}

void pt_warm_start(pt_walker *walker) {
    const pt_sparse *root = &walker->problem->root;
    walker->goal_state = pt_new_goal_state(walker);
    search_outward(walker, root);
    /* A first round of peeling for the new threshold, so that a task copies fewer cells. */
    walker->warm_start_until = 0;
    pt_raise_for_cells(walker, root->node);
    for (int d = 0; d < root->node->space->n_dims; d++)
        if (pt_owns_sets(root->node->space, d))
            drop_below(root->node, d, sum_slices(walker, root, d),
                       pt_needed_by_part(walker->query, root->node, d, -1));
}
