#include "itemsets/top_k.h"

#include "runtime/heap.h"

#include <math.h>

pt_top_k pt_new_top_k(pt_arena *arena, pt_ranked_by by, int64_t k, _Atomic double *shared) {
    k = k <= PT_MOST_RANKED ? k : 0;
    return (pt_top_k){.by = by,
                      .k = k,
                      .heap = k ? PT_TAKE(arena, pt_scored, k) : NULL,
                      .threshold = {-INFINITY, 0},
                      .shared = shared,
                      .least_count = 1};
}

double pt_score(pt_worker *worker, pt_ranked_by by, pt_rule_counts rule) {
    assert(by != PT_BY_EVIDENCE);
    if (by == PT_BY_P_VALUE) {
        pt_tick(worker, pt_fisher_work(rule));
        return -pt_log_fisher(rule);
    }
    return by == PT_BY_COUNT        ? (double)rule.count
           : by == PT_BY_CONFIDENCE ? pt_confidence(rule)
           : by == PT_BY_LIFT       ? pt_lift(rule)
                                    : pt_leverage(rule);
}

/* At a given count, leverage and significance are highest when the sides are as rare as they can
 * be. That best case rises with the count, until both sides fill half of the windows. */
double pt_score_bound(pt_ranked_by by, int64_t count, pt_rule_bounds bounds) {
    if (by != PT_BY_LEVERAGE && by != PT_BY_P_VALUE)
        return by == PT_BY_COUNT ? (double)count : by == PT_BY_CONFIDENCE ? 1 : INFINITY;
    int64_t n = bounds.most_windows, half = n - n / 2;
    int64_t peak = bounds.least_side > half ? bounds.least_side : half;
    count = count < peak ? count : peak;
    int64_t side = count > bounds.least_side ? count : bounds.least_side;
    double score = by == PT_BY_P_VALUE ? -pt_log_fisher((pt_rule_counts){count, count, side, n})
                                       : (double)count / (double)bounds.fewest_windows *
                                             ((double)(n - side) / (double)n);
    return score * (1 + PT_SCORE_MARGIN);
}

/* The least count, from `low` on, whose best possible score reaches the threshold. A galloping
 * search. */
static int32_t count_to_reach(pt_ranked_by by, pt_scored threshold, pt_rule_bounds bounds,
                              int32_t low) {
    for (int32_t high = INT32_MAX, step = 1; low < high; step += step < 1 << 30 ? step : 0) {
        int32_t half = (high - low) / 2, tried = low + (step - 1 < half ? step - 1 : half);
        if (pt_is_below((pt_scored){pt_score_bound(by, tried, bounds), tried}, threshold))
            low = tried + 1;
        else
            high = tried;
    }
    return low;
}

int32_t pt_count_to_reach(pt_ranked_by by, double score, int64_t n_windows) {
    return count_to_reach(by, (pt_scored){score, 0}, (pt_rule_bounds){n_windows, n_windows, 0}, 1);
}

static void raise_threshold(pt_top_k *top_k, pt_scored threshold) {
    if (pt_is_below(top_k->threshold, threshold)) {
        top_k->threshold = threshold;
        top_k->threshold_has_risen = true;
        top_k->n_ties = 0;
    }
}

int32_t pt_least_count(pt_top_k *top_k, pt_rule_bounds bounds) {
    raise_threshold(top_k,
                    (pt_scored){atomic_load_explicit(top_k->shared, memory_order_relaxed), 0});
    bool same_bounds = bounds.least_side == top_k->least_side;
    if (top_k->threshold_has_risen || !same_bounds)
        top_k->least_count = count_to_reach(top_k->by, top_k->threshold, bounds,
                                            same_bounds ? top_k->least_count : 1);
    top_k->least_side = bounds.least_side;
    top_k->threshold_has_risen = false;
    return top_k->least_count;
}

static bool is_worse(const void *a, const void *b, const void *context) {
    (void)context;
    return pt_is_below(*(const pt_scored *)a, *(const pt_scored *)b);
}

bool pt_offer_to_top_k(pt_top_k *top_k, pt_scored row) {
    if (pt_is_below(row, top_k->threshold))
        return false;
    if (!top_k->k)
        return true;
    top_k->n_ties += !pt_is_below(top_k->threshold, row);
    pt_heap_offer((pt_heap_order){sizeof row, is_worse, NULL}, top_k->heap, &top_k->n, top_k->k,
                  &row);
    if (top_k->n == top_k->k) {
        raise_threshold(top_k, top_k->heap[0]);
        double shared = atomic_load_explicit(top_k->shared, memory_order_relaxed);
        while (shared < top_k->threshold.score &&
               !atomic_compare_exchange_weak(top_k->shared, &shared, top_k->threshold.score))
            continue;
    }
    return true;
}
