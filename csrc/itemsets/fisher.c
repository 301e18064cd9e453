/* Fisher's exact test, one-sided: the upper tail of a hypergeometric distribution. */
#include "itemsets/api.h"
#include "runtime/miner.h"

#include <math.h>

enum { STIRLING_FROM = 20 };

typedef struct {
    pt_problem base;
    int64_t n_rows;
    const int64_t *counts;
    double *chances;
} fisher_problem;

static double stirling_rest(double n) {
    double square = n * n;
    return (1.0 / 12 - (1.0 / 360 - (1.0 / 1260 - 1.0 / 1680 / square) / square) / square) / n;
}

/* log(n! / (n - k)!). Two log-gammas would cancel to nothing on a grid of 10^15 points. */
static double log_falling(int64_t n, int64_t k) {
    double product = 1;
    for (; k > 0 && n - k < STIRLING_FROM; k--)
        product *= (double)(n - k + 1);
    if (!k)
        return log(product);
    double top = (double)n, taken = (double)k, rest = (double)(n - k);
    return log(product) + taken * (log(top) - 1) + (rest + 0.5) * log1p(taken / rest) +
           stirling_rest(top) - stirling_rest(rest);
}

/* The chance that `drawn` of n take at least k of the `marked`, for k past the mean, where the
 * terms only fall. */
static double far_tail(pt_worker *worker, int64_t k, int64_t drawn, int64_t marked, int64_t n) {
    if (k > drawn || k > marked)
        return 0;
    double log_first = log_falling(marked, k) + log_falling(n - marked, drawn - k) -
                       log_falling(n, drawn) + log_falling(drawn, k) - log_falling(k, k);
    double sum = 0;
    for (double term = 1; term > 1e-17 * sum; k++) {
        sum += term;
        term *= (double)(marked - k) * (double)(drawn - k) /
                ((double)(k + 1) * (double)(n - marked - drawn + k + 1));
        pt_tick(worker, 4);
    }
    return exp(log_first + log(sum));
}

static double upper_tail(pt_worker *worker, int64_t k, int64_t a, int64_t c, int64_t n) {
    int64_t drawn = a < c ? a : c, marked = a < c ? c : a;
    if (!k || k <= drawn - (n - marked))
        return 1;
    if ((double)k * (double)n > (double)drawn * (double)marked)
        return fmin(far_tail(worker, k, drawn, marked, n), 1);
    /* Fewer than k marked is more than drawn - k unmarked. */
    return fmax(1 - far_tail(worker, drawn - k + 1, drawn, n - marked, n), 0);
}

static void run(pt_worker *worker, pt_task task) {
    (void)task;
    const fisher_problem *p = (const fisher_problem *)worker->problem;
    for (int64_t row = 0; row < p->n_rows; row++) {
        const int64_t *counts = p->counts + 4 * row;
        int64_t k = counts[0], a = counts[1], c = counts[2], n = counts[3];
        if (k < 0 || k > a || k > c || a > n || c - k > n - a)
            pt_fail(worker, PT_BAD_VALUE, row);
        p->chances[row] = upper_tail(worker, k, a, c, n);
        pt_tick(worker, 200);
    }
}

pt_problem *pt_fisher_new(int64_t n_rows, const int64_t *counts, double *chances) {
    static const pt_miner miner = {.run = run};
    fisher_problem *p = pt_problem_new(sizeof *p, &miner);
    if (p) {
        p->n_rows = n_rows;
        p->counts = counts;
        p->chances = chances;
    }
    return (pt_problem *)p;
}
