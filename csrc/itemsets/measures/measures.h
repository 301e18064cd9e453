/* What follows from a rule's four counts. Each ratio is rounded just as its column is, so a
 * threshold agrees with a filter. */
#ifndef PT_ITEMSETS_MEASURES_H
#define PT_ITEMSETS_MEASURES_H

#include "itemsets/api.h"

typedef struct {
    int64_t count, n_antecedent, n_consequent, n_windows;
} pt_rule_counts;

static inline double pt_confidence(pt_rule_counts rule) {
    return (double)rule.count / (double)rule.n_antecedent;
}

static inline double pt_lift(pt_rule_counts rule) {
    return (double)rule.count * (double)rule.n_windows /
           (double)(rule.n_antecedent * rule.n_consequent);
}

static inline double pt_leverage(pt_rule_counts rule) {
    double n = (double)rule.n_windows;
    return ((double)rule.count * n - (double)(rule.n_antecedent * rule.n_consequent)) / (n * n);
}

/* The logarithm of the chance of at least this count, if the sides were independent. */
double pt_log_fisher(pt_rule_counts rule);
/* What that costs, for pt_tick. */
int64_t pt_fisher_work(pt_rule_counts rule);

#endif
