#include "itemsets/strata.h"

#include <math.h>

pt_strata pt_new_strata(pt_counter *counter, int32_t n, const int64_t *starts) {
    pt_strata strata = {.counter = counter, .n = n, .starts = starts};
    pt_stratum_counts *each[] = {&strata.antecedent, &strata.consequent, &strata.blocked};
    for (int i = 0; n > 1 && i < 3; i++) {
        each[i]->counts = PT_ZEROS(&counter->worker->arena, int32_t, n);
        each[i]->touched = PT_TAKE(&counter->worker->arena, int32_t, (size_t)n + 1);
    }
    return strata;
}

static void add(pt_stratum_counts *to, int64_t stratum, int32_t count) {
    to->touched[to->n_touched] = (int32_t)stratum;
    to->n_touched += count && !to->counts[stratum];
    to->counts[stratum] += count;
}

static void clear(pt_stratum_counts *counts) {
    while (counts->n_touched)
        counts->counts[counts->touched[--counts->n_touched]] = 0;
}

/* The first term is present or unknown, so its key lies on the grid, in the window's stratum. */
static void add_answers(pt_strata *strata, const pt_question *q, pt_stratum_counts *to) {
    pt_counter *counter = strata->counter;
    pt_mark mark = pt_arena_mark(&counter->worker->arena);
    pt_shifted columns[PT_MAX_RULE_LENGTH + 1];
    if (pt_as_columns(counter->index, q, columns)) {
        int32_t *counts = PT_TAKE(&counter->worker->arena, int32_t, strata->n);
        counter->index->vectors->count_in_ranges(counter->worker, columns, q->n, strata->starts,
                                                 strata->n, counts);
        for (int32_t stratum = 0; stratum < strata->n; stratum++)
            add(to, stratum, counts[stratum]);
    } else {
        int64_t n_keys, next = 1;
        const int64_t *keys = pt_sift(counter, q, &n_keys);
        for (int64_t i = 0; i < n_keys; i++) {
            int64_t key = keys[i] + q->terms[0].shift;
            if (key >= strata->starts[next])
                next = pt_seek(strata->starts, (int64_t)strata->n + 1, next, key + 1);
            add(to, next - 1, 1);
            pt_tick_row(counter->worker, i + 1);
        }
    }
    pt_arena_release(&counter->worker->arena, mark);
}

/* Bennett's bound on the tail. It is z^2 / 2 for large counts, but unlike z it does not take a few
 * coincidences of rare items for proof, which would drown all other rules. */
static double evidence_of(double excess, double variance) {
    return excess > 0 && variance > 0 ? (variance + excess) * log1p(excess / variance) - excess : 0;
}

pt_excess pt_excess_of(pt_strata *strata, pt_itemset itemset, uint64_t consequent,
                       pt_rule_counts rule) {
    pt_counter *counter = strata->counter;
    if (strata->n == 1) {
        pt_tick(counter->worker, pt_fisher_work(rule));
        return (pt_excess){(double)(rule.n_antecedent * rule.n_consequent) / (double)rule.n_windows,
                           -pt_log_fisher(rule)};
    }
    pt_question q, known;
    pt_ask_side(counter, itemset, pt_all_of(itemset) & ~consequent, &q);
    add_answers(strata, &q, &strata->antecedent);
    pt_ask_side(counter, itemset, consequent, &q);
    add_answers(strata, &q, &strata->consequent);
    int32_t widths[PT_MAX_AXES];
    pt_ask_known(counter, itemset, &known);
    pt_measure_widths(counter, itemset, widths);
    for (int k = 0; k < known.n; k++)
        if (pt_ask_blocked(counter->index, &known, k, &q))
            add_answers(strata, &q, &strata->blocked);

    const pt_events *events = counter->index->events;
    double expected = 0, variance = 0;
    for (int32_t i = 0; i < strata->antecedent.n_touched; i++) {
        int32_t s = strata->antecedent.touched[i];
        int64_t boxes = events->n_axes
                            ? pt_boxes_in(events, events->n_extents > 1 ? s : 0, widths, false)
                            : strata->starts[s + 1] - strata->starts[s];
        double a = strata->antecedent.counts[s], c = strata->consequent.counts[s];
        double n = (double)(boxes - strata->blocked.counts[s]);
        assert(a <= n && c <= n);
        expected += a * c / n;
        variance += n > 1 ? a * c * (n - a) * (n - c) / (n * n * (n - 1)) : 0;
    }
    pt_tick(counter->worker, 10 * (int64_t)strata->antecedent.n_touched);
    clear(&strata->antecedent);
    clear(&strata->consequent);
    clear(&strata->blocked);
    return (pt_excess){expected, evidence_of((double)rule.count - expected, variance)};
}
