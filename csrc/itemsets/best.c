#include "itemsets/best.h"

#include "runtime/heap.h"

#include <math.h>

pt_best pt_new_best(pt_arena *arena, pt_ranked_by by, int64_t k, _Atomic double *shared) {
    k = k <= PT_MOST_RANKED ? k : 0;
    return (pt_best){.by = by,
                     .k = k,
                     .heap = k ? PT_TAKE(arena, pt_standing, k) : NULL,
                     .bar = {-INFINITY, 0},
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
double pt_best_score(pt_ranked_by by, int64_t count, pt_outlook outlook) {
    if (by != PT_BY_LEVERAGE && by != PT_BY_P_VALUE)
        return by == PT_BY_COUNT ? (double)count : by == PT_BY_CONFIDENCE ? 1 : INFINITY;
    int64_t n = outlook.most_windows, half = n - n / 2;
    int64_t peak = outlook.least_side > half ? outlook.least_side : half;
    count = count < peak ? count : peak;
    int64_t side = count > outlook.least_side ? count : outlook.least_side;
    double score = by == PT_BY_P_VALUE ? -pt_log_fisher((pt_rule_counts){count, count, side, n})
                                       : (double)count / (double)outlook.fewest_windows *
                                             ((double)(n - side) / (double)n);
    return score * (1 + PT_SLACK);
}

static int32_t count_to_reach(pt_ranked_by by, pt_standing bar, pt_outlook outlook, int32_t low) {
    for (int32_t high = INT32_MAX, step = 1; low < high; step += step < 1 << 30 ? step : 0) {
        int32_t half = (high - low) / 2, tried = low + (step - 1 < half ? step - 1 : half);
        if (pt_is_below((pt_standing){pt_best_score(by, tried, outlook), tried}, bar))
            low = tried + 1;
        else
            high = tried;
    }
    return low;
}

int32_t pt_count_to_reach(pt_ranked_by by, double score, int64_t n_windows) {
    return count_to_reach(by, (pt_standing){score, 0}, (pt_outlook){n_windows, n_windows, 0}, 1);
}

static void raise_bar(pt_best *best, pt_standing bar) {
    if (pt_is_below(best->bar, bar)) {
        best->bar = bar;
        best->bar_has_risen = true;
        best->n_ties = 0;
    }
}

int32_t pt_least_count(pt_best *best, pt_outlook outlook) {
    raise_bar(best, (pt_standing){atomic_load_explicit(best->shared, memory_order_relaxed), 0});
    bool same_outlook = outlook.least_side == best->least_side;
    if (best->bar_has_risen || !same_outlook)
        best->least_count =
            count_to_reach(best->by, best->bar, outlook, same_outlook ? best->least_count : 1);
    best->least_side = outlook.least_side;
    best->bar_has_risen = false;
    return best->least_count;
}

static bool is_worse(const void *a, const void *b, const void *context) {
    (void)context;
    return pt_is_below(*(const pt_standing *)a, *(const pt_standing *)b);
}

bool pt_enter(pt_best *best, pt_standing row) {
    if (pt_is_below(row, best->bar))
        return false;
    if (!best->k)
        return true;
    best->n_ties += !pt_is_below(best->bar, row);
    pt_heap_offer((pt_heap_order){sizeof row, is_worse, NULL}, best->heap, &best->n, best->k, &row);
    if (best->n == best->k) {
        raise_bar(best, best->heap[0]);
        double shared = atomic_load_explicit(best->shared, memory_order_relaxed);
        while (shared < best->bar.score &&
               !atomic_compare_exchange_weak(best->shared, &shared, best->bar.score))
            continue;
    }
    return true;
}
