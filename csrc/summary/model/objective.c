#include "summary/model/objective.h"

#include "runtime/factorials.h"
#include "summary/tuning.h"

static const double LN_2 = 0.6931471805599453;

/* Sums of floats leave dust where they should cancel. */
static double count_ratio(double observed, double expected) {
    if (expected <= 0)
        return 0;
    return observed > 0 ? observed * log(observed / expected) - (observed - expected) : expected;
}

double sm_log_ratio(pt_law law, double sum, double size, double trials) {
    assert(law != PT_DEGREES);
    if (law == PT_NORMAL)
        return trials > 0 ? (sum - size) * (sum - size) / (2 * trials) : 0;
    /* Trials are two counts, of successes and of failures. Pooling cells of different odds only
     * makes the bound safer (Hoeffding, 1963). */
    if (law == PT_BINOMIAL)
        return size < trials ? count_ratio(sum, size) + count_ratio(trials - sum, trials - size)
                             : 0;
    return count_ratio(sum, size);
}

/* Nothing at all counts as half an event, so that the logarithm is finite. */
static double lift(double observed, double expected) {
    return expected > 0 ? fmax(observed, fmin(1, expected) / 2) / expected : 1;
}

sm_effect sm_effect_of_sums(pt_law law, double sum, double size, double trials) {
    if (law == PT_NORMAL) {
        double shift = trials > 0 ? (sum - size) / trials : 0;
        return (sm_effect){shift, -shift, -shift * shift / 2};
    }
    double up = lift(sum, size);
    if (law == PT_POISSON)
        return (sm_effect){log(up), 1 - up, 0};
    double down = lift(trials - sum, trials - size);
    return (sm_effect){log(up / down), down - up, log(down) + 1 - down};
}

/* Half of the probability goes to all labels, and the other half to the sizes, as 1 / k(k + 1). */
static double size_code_length(int32_t k) {
    return log(2 * (double)k * ((double)k + 1));
}

double sm_subset_code_length(int32_t n, int32_t k) {
    assert(0 <= k && k <= n);
    if (k == 0 || k == n)
        return n > 1 ? LN_2 : 0;
    return pt_log_falling_factorial(n, k) - pt_log_factorial(k) + size_code_length(k);
}

/* Fitted levels take up a part of any box's excess, and the same part of its variance, as the
 * margins of a contingency table do. Let s be the box's share of its labels' margin in a dimension,
 * and t its share of the whole table. In a full table the variance left is exactly 1 - t - sum(s -
 * t). In a ragged one that can be too little, or negative. There the product of the 1 - s, which
 * fits each dimension's levels in turn, is nearer. Taking the larger errs on the safe side. */
double sm_box_log_ratio(const sm_objective *objective, const sm_terms *terms,
                        const sm_slice *total) {
    double ratio = sm_log_ratio(objective->law, total->sum, total->size, total->trials);
    double weight = objective->law == PT_NORMAL ? total->trials : total->size;
    if (objective->total_margin <= 0 || weight <= 0)
        return ratio;
    double of_table = weight / objective->total_margin, if_full = 1 - of_table, in_turn = 1;
    double named[PT_MAX_DIMS]; /* the margins that are less than the whole table */
    int n_named = 0;
    for (int d = 0; d < terms->n_dims; d++)
        if (objective->margins[d]) {
            double margin = named[n_named] = d == terms->dim ? total->margin : terms->margins[d];
            if_full -= weight / margin - of_table;
            in_turn *= 1 - weight / margin;
            n_named += margin < objective->total_margin * (1 - 1e-9);
        }
    double variance = if_full > in_turn ? if_full : in_turn;
    bool is_count = objective->law != PT_NORMAL, is_low = total->sum < total->size;
    double corrected = is_count && is_low
                           ? ratio
                           : ratio / (variance > LEAST_VARIANCE ? variance : LEAST_VARIANCE);
    /* Dividing by the variance would overstate a box of too few events, and understates one that
     * dominates its labels. Two dimensions make a 2 x 2 table, whose G-test does neither. */
    if (!is_count || n_named != 2 || !(is_low || variance < DOMINANT_VARIANCE))
        return corrected;
    double neither = objective->total_margin - named[0] - named[1];
    return fmax(corrected, ratio + count_ratio(named[0] - total->sum, named[0] - total->size) +
                               count_ratio(named[1] - total->sum, named[1] - total->size) +
                               count_ratio(neither + total->sum, neither + total->size));
}

void sm_set_code_lengths(pt_worker *leader, sm_objective *objective, const pt_cells *cells,
                         const pt_outline *outline) {
    for (int d = 0; d < cells->n_dims; d++) {
        const int32_t *reach = outline->reach[d];
        int32_t n = cells->sizes[d], n_next = 1;
        objective->allows_all[d] = n <= outline->most[d];
        for (int32_t label = 0; reach && label + 1 < n; label++) {
            n_next = reach[label] - label > n_next ? reach[label] - label : n_next;
            objective->allows_all[d] &= reach[label] > label;
        }
        double *costs = objective->code_lengths[d] =
            PT_TAKE(&leader->problem->arena, double, (int64_t)n + 1);
        for (int64_t size = 0; size <= n; size++) {
            int32_t k = (int32_t)size;
            costs[k] = sm_subset_code_length(n, k);
            /* Under a gap there are fewer sets: a first label, then one of its successors, ... */
            if (reach && k)
                costs[k] = fmin(costs[k], log(n) + (k - 1) * log(n_next) + size_code_length(k));
            pt_tick(leader, 50);
        }
    }
}
