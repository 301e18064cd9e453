/* The constraints that choose among closed patterns.
 *
 * Size limits and goals only ever *exclude* an element, or raise a least size. They drop none,
 * since an extension makes a pattern unclosed whether or not the extension is wanted. Gaps are part
 * of a pattern's shape, so they may drop one.
 */
#include "patterns/search/goal.h"

#include <math.h>

bool pt_can_meet_requirement(pt_node *node) {
    pt_side side = pt_side_of(node, node->required_dim);
    uint64_t met = 0, possible = 0;
    for (int32_t w = 0; w < side.n_words; w++) {
        met |= node->required[w] & side.chosen[w];
        possible |= node->required[w] & side.open[w];
    }
    if (met)
        node->required = NULL;
    return met || possible;
}

static void exclude_all(pt_node *node, int d) {
    pt_side side = pt_side_of(node, d);
    for (int32_t w = 0; w < side.n_words; w++) {
        side.excluded[w] |= side.open[w];
        side.open[w] = 0;
    }
    pt_recount(node, d);
}

static bool has_least_sizes(const pt_node *node) {
    for (int d = 0; d < node->space->n_dims; d++)
        if (pt_span_size(node, d) < node->least[d])
            return false;
    return true;
}

/* With every other dimension at its largest, this one must still make up the cells. */
void pt_raise_for_cells(pt_walker *walker, pt_node *node) {
    const pt_pattern_query *query = walker->query;
    const pt_space *space = node->space;
    int64_t min_cells = pt_min_cells(walker);
    for (int d = 0; d < space->n_dims && min_cells > 1; d++) {
        int64_t others = 1;
        for (int j = 0; j < space->n_dims; j++)
            if (j != d && j != space->twin[d])
                others = pt_saturated_product(others, pt_most(query, node, j));
        int64_t least = (min_cells - 1) / (others + !others) + 1;
        if (space->twin[d] != d) {
            int64_t root = (int64_t)sqrt((double)least);
            least = root + (root * root < least);
        }
        if (least > node->least[d])
            node->least[d] = node->least[space->twin[d]] =
                least < INT32_MAX ? (int32_t)least : INT32_MAX;
    }
}

static bool within_limits(pt_walker *walker, pt_node *node) {
    const pt_pattern_query *query = walker->query;
    int n_dims = node->space->n_dims;
    int64_t least_cells = 1;
    pt_raise_for_cells(walker, node);
    for (int d = 0; d < n_dims; d++) {
        if (pt_least(node, d) > query->max_size[d])
            return false;
        least_cells = pt_saturated_product(least_cells, pt_least(node, d));
        if (node->n_chosen[d] == query->max_size[d] && node->n_open[d])
            exclude_all(node, d);
    }
    return least_cells <= query->max_cells;
}

bool pt_apply_limits(pt_walker *walker, pt_node *node) {
    if (!has_least_sizes(node))
        return false;
    if (walker->problem->has_limits) {
        if (!within_limits(walker, node))
            return false;
        for (int d = 0; d < node->space->n_dims; d++)
            if (pt_owns_sets(node->space, d) && !pt_apply_gaps(walker->query, node, d))
                return false;
        if (!has_least_sizes(node) || !pt_may_be_wanted(walker, node))
            return false;
    }
    return !node->required || pt_can_meet_requirement(node);
}

/* If no more elements can meet the deficit than it takes, every pattern holds them all. */
static bool choose_needed(pt_walker *walker, pt_node *node, int d) {
    int32_t deficit = pt_deficit(node, d);
    if (node->n_open[d] > deficit && !(walker->query->reach[d] && node->n_chosen[d]))
        return true;
    pt_mark mark = pt_arena_mark(walker->arena);
    int32_t *needed = PT_TAKE(walker->arena, int32_t, node->n_open[d]);
    int32_t count = pt_list_needed(walker->query, node, d, needed);
    for (int32_t i = 0; i < count && count == deficit; i++)
        pt_choose(node, d, needed[i]);
    pt_arena_release(walker->arena, mark);
    return count >= deficit;
}

bool pt_propagate(pt_walker *walker, pt_node *node) {
    if (!pt_apply_limits(walker, node))
        return false;
    if (walker->query->goal.n_instructions) {
        pt_probe(walker, node);
        if (!pt_apply_limits(walker, node))
            return false;
    }
    for (int d = 0; d < node->space->n_dims; d++)
        if (pt_deficit(node, d) && !choose_needed(walker, node, d))
            return false;
    return !node->required || pt_can_meet_requirement(node);
}
