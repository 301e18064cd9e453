/* Whether a node can hold a wanted pattern: the goal's condition, top_k and skyline. */
#ifndef PT_GOAL_H
#define PT_GOAL_H

#include "patterns/search/walker.h"

/* Bounds on the size of the node's wanted patterns. */
static inline int32_t pt_least(const pt_node *node, int d) {
    return node->n_chosen[d] + pt_deficit(node, d);
}

static inline int32_t pt_most(const pt_pattern_query *query, const pt_node *node, int d) {
    return pt_span_size(node, d) < query->max_size[d] ? pt_span_size(node, d) : query->max_size[d];
}

/* ---- measures.c ---- */

/* Holds a measure's exact value for each of a node's patterns. */
typedef struct {
    int64_t low, high;
} pt_range;

/* Sets a range for each measure: over the node's patterns, or for its span alone if `whole`.
 * roles[d] is scratch, a zero for each id of a dimension that a total has after its first. */
void pt_measure_node(pt_walker *walker, const pt_node *node, bool whole, uint8_t *const *roles,
                     pt_range *ranges);
/* Narrows ranges to the patterns that hold an open element, or to those that lack it. Sizes and
 * totals over several dimensions are left as they are. False if nothing changed. */
bool pt_assume(const pt_pattern_query *query, int d, int32_t id, bool held, pt_range *ranges);

/* ---- intervals.c ---- */

/* Holds an exact real value, or an infinite one. A truth is 0 or 1. */
typedef struct {
    double low, high;
} pt_interval;

pt_interval pt_integer_interval(pt_range range);
/* Runs the goal's program. `stack` has room for PT_MAX_STACK, and ends with the results. */
void pt_evaluate(const pt_goal *goal, const pt_range *ranges, pt_interval *stack);

/* ---- goal.c ---- */

/* NULL if the goal wants everything. */
pt_goal_state *pt_new_goal_state(pt_walker *walker);
/* Empties the heap of top_k. The threshold stays. */
void pt_forget_patterns(pt_walker *walker);
int64_t pt_min_cells(const pt_walker *walker);
bool pt_may_be_wanted(pt_walker *walker, const pt_node *node);
/* True if a measure depends on which labels of this dimension a pattern holds, and on no other. */
bool pt_depends_on_labels(const pt_pattern_query *query, int d);
/* Raises least sizes, and chooses or excludes elements, where the opposite is never wanted. */
void pt_probe(pt_walker *walker, pt_node *node);
/* Whether to emit the span, a closed pattern. Completes its numbers, and learns from it. */
bool pt_accept(pt_walker *walker, const pt_node *node, int64_t *numbers);

#endif
