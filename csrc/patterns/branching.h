/* Which dimension to branch on. */
#ifndef PT_BRANCHING_H
#define PT_BRANCHING_H

#include "patterns/walker.h"

#include <math.h>

/* Costs are natural logarithms of a number of branches. */
static const float LOG_2 = 0.69f, LOG_ROOT_2_PI = 0.9189f;
/* Following runs has its own overhead, so it must save a factor of about 50. */
static const float FAR_FEWER = 4;
/* Puts a dimension that has met its deficit after those that have a moderate one. */
static const float NO_DEFICIT_COST = 40;
/* A deficit under one part in this many of the chosen elements adds little to the bounds. */
enum { SLIGHT_DEFICIT = 8 };
/* Past this many steps, a deficit is met too deep down to prune, and each step more counts so. */
enum { LONG_DEFICIT = 8 };
static const float LONG_STEP_COST = 4;
/* A twin's element counts in two dimensions, so the bounds tighten far faster. */
static const float TWIN_DISCOUNT = 5;

static inline float log_factorial(const pt_patterns *problem, int32_t n) {
    if (n < PT_LOG_FACTORIALS)
        return problem->log_factorials[n];
    return (float)((n + 0.5) * log(n) - n + LOG_ROOT_2_PI); /* Stirling */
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
           pt_log_runs(problem, node, d) + FAR_FEWER <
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
