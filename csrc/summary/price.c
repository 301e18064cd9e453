#include "summary/price.h"

static const double LN_2 = 0.6931471805599453;

/* A box that is nearly a label's whole slice keeps almost none of its variance. Dividing by less
 * than this share would magnify what a refit leaves over. */
static const double LEAST_VARIANCE = 0.2;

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

/* Stirling's series, since `lgamma` writes to a global. */
static double log_factorial(double n) {
    static const double LN_ROOT_TAU = 0.9189385332046727;
    if (n < 16)
        return log(tgamma(n + 1));
    return (n + 0.5) * log(n) - n + LN_ROOT_TAU +
           (1 - (1 - 2 / (7 * n * n)) / (30 * n * n)) / (12 * n);
}

/* Half of the probability goes to all labels, and the other half to the sizes, as 1 / k(k + 1). */
static double cost_of_size(int32_t k) {
    return log(2 * (double)k * ((double)k + 1));
}

double sm_cost_of_subset(int32_t n, int32_t k) {
    assert(0 <= k && k <= n);
    if (k == 0 || k == n)
        return LN_2;
    return log_factorial(n) - log_factorial(k) - log_factorial(n - k) + cost_of_size(k);
}

/* Fitted levels take up a part of any box's sum, and of its variance. Where the table is balanced
 * that part is known from the box's shares f of the labels: sum(prod(f but one)) - (D - 1) prod(f).
 * Elsewhere it is ignored, which errs on the safe side. */
sm_terms sm_terms_of(const sm_price *price, const pt_cells *cells, const int32_t *sizes, int dim,
                     bool in_fit) {
    sm_terms terms = {price->naming[dim], price->toll, price->spread, 0,
                      LEAST_VARIANCE * price->spread};
    double all = 1, all_but_one = 0; /* of the other dimensions */
    for (int d = 0; price->law != PT_DEGREES && d < cells->n_dims; d++)
        if (d != dim) {
            double share = (double)sizes[d] / cells->sizes[d];
            terms.naming += price->naming[d][sizes[d]];
            all_but_one = all_but_one * share + all;
            all *= share;
        }
    if (price->balanced && in_fit) {
        terms.spread *= 1 - all;
        terms.spread_per_label =
            price->spread * ((cells->n_dims - 1) * all - all_but_one) / cells->sizes[dim];
    }
    return terms;
}

void sm_set_naming(pt_worker *leader, sm_price *price, const pt_observations *observations) {
    const pt_cells *cells = observations->cells;
    price->toll += observations->direction ? 0 : LN_2;
    for (int d = 0; d < cells->n_dims; d++) {
        const int32_t *reach = observations->outline->reach[d];
        int32_t n = cells->sizes[d], n_next = 1;
        price->allows_all[d] = n <= observations->outline->most[d];
        for (int32_t label = 0; reach && label + 1 < n; label++) {
            n_next = reach[label] - label > n_next ? reach[label] - label : n_next;
            price->allows_all[d] &= reach[label] > label;
        }
        double *costs = price->naming[d] = PT_TAKE(&leader->problem->arena, double, (int64_t)n + 1);
        for (int64_t size = 0; size <= n; size++) {
            int32_t k = (int32_t)size;
            costs[k] = sm_cost_of_subset(n, k);
            /* Under a gap there are fewer sets: a first label, then one of its successors, ... */
            if (reach && k)
                costs[k] = fmin(costs[k], log(n) + (k - 1) * log(n_next) + cost_of_size(k));
            pt_tick(leader, 50);
        }
    }
}
