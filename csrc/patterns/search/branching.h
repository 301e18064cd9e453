/* Which dimension to branch on. A dimension's *deficit* is how many more elements it needs to reach
 * its least size. The dimension with the fewest ways to meet it makes the smallest tree. */
#ifndef PT_BRANCHING_H
#define PT_BRANCHING_H

#include "patterns/search/walker.h"
#include "runtime/factorials.h"

#include <math.h>

/* Costs are natural logarithms of a number of branches. */
static const float LOG_2 = 0.69f;

static inline float log_factorial(const pt_patterns *problem, int32_t n) {
    return n < PT_LOG_FACTORIALS ? problem->log_factorials[n] : (float)pt_log_factorial(n);
}

/* The logarithm of the number of ways to meet a deficit. */
static inline float pt_log_ways(const pt_patterns *problem, int32_t n_open, int32_t deficit) {
    return log_factorial(problem, n_open) - log_factorial(problem, deficit) -
           log_factorial(problem, n_open - deficit);
}

/* The same under a gap, roughly: where a run can start, and how it can go on. */
static inline float pt_log_runs(const pt_patterns *problem, const pt_node *node, int d) {
    float deficit = (float)pt_deficit(node, d);
    float starts = node->n_chosen[d] ? deficit + 1 : (float)node->n_open[d] / deficit;
    return logf(starts) + deficit * problem->log_hops[d];
}

/* True if a gap leaves far fewer ways to meet the deficit than there would be without it. */
static inline bool pt_is_run_like(const pt_patterns *problem, const pt_node *node, int d) {
    return problem->query->reach[d] && pt_deficit(node, d) &&
           pt_log_runs(problem, node, d) + RUN_ADVANTAGE <
               pt_log_ways(problem, node->n_open[d], pt_deficit(node, d));
}

/* Meeting a deficit comes first, since bounds bite once every dimension has chosen elements. That
 * is not so for a deficit that is slight beside those, or takes many steps to meet. */
static inline float pt_branching_cost(const pt_patterns *problem, const pt_node *node, int d) {
    int32_t deficit = pt_deficit(node, d);
    if (!deficit || SLIGHT_DEFICIT * (int64_t)deficit < node->n_chosen[d])
        return LOG_2 * (float)node->n_open[d] + NO_DEFICIT_COST;
    float cost = pt_log_ways(problem, node->n_open[d], deficit);
    cost += deficit > LONG_DEFICIT ? LONG_STEP_COST * (float)(deficit - LONG_DEFICIT) : 0;
    if (pt_is_run_like(problem, node, d))
        cost = pt_log_runs(problem, node, d);
    return node->space->twin[d] == d ? cost : cost / TWIN_DISCOUNT;
}

#endif
