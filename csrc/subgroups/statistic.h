/* How far a subgroup is from the rest, computed from a few sums over its rows.
 *
 * The *statistic* is minus the logarithm of the chance of so large a difference, if the subgroup
 * were like the rest. Less the price of naming the subgroup, it is the subgroup's *evidence*.
 */
#ifndef PT_SUBGROUPS_STATISTIC_H
#define PT_SUBGROUPS_STATISTIC_H

#include "runtime/platform.h"
#include "subgroups/api.h"

/* Sums over a set of rows. They are in fixed point, so the order of adding changes nothing. */
typedef struct {
    uint32_t n, n_after;
    union {
        int64_t sum;    /* of the values, for means */
        int64_t excess; /* of value * (after - share_after), for totals */
    };
    union {
        int64_t sum_after; /* of the later period's values, for means */
        int64_t magnitude; /* of the absolute values, for totals */
    };
    int64_t squares;
} sg_sums;

PT_INLINE void sg_add(sg_sums *to, const sg_sums *more) {
    to->n += more->n;
    to->n_after += more->n_after;
    to->sum += more->sum;
    to->sum_after += more->sum_after;
    to->squares += more->squares;
}

/* The rows among which a subgroup is sought. Their values are scaled to lie within [-unit, unit],
 * and the figures here are on that scale. */
typedef struct {
    pt_target question;
    int32_t direction;
    double largest; /* the absolute value that becomes `unit` */
    double unit;    /* a sum of squares is held divided by this, so that it fits */
    sg_sums all;
    double lowest, highest, mean, variance;
    double variance_gain; /* the later period's variance, less the earlier one's */
    double share_after;   /* of the rows whose value is not 0 */
} sg_population;

/* There must be at least one row. */
sg_population sg_describe(const pt_records *records, const int32_t *rows, int32_t n_rows);

sg_sums sg_sums_of_row(const sg_population *population, double value, bool after);

/* 0 if the subgroup differs in the wrong direction. It may also be 0 if it is less than `needed`,
 * which is far quicker to tell. */
double sg_statistic(const sg_population *population, const sg_sums *inside, double needed);

/* No subset of these rows has a greater statistic. */
double sg_optimistic_estimate(const sg_population *population, const sg_sums *rows);

/* False if no union of these disjoint sets of rows has a statistic of `needed`. */
bool sg_some_union_may_reach(const sg_population *population, const sg_sums *sets, int32_t n_sets,
                             double needed);

#endif
