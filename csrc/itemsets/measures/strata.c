#include "itemsets/measures/strata.h"

#include "runtime/bits.h"

#include <math.h>

typedef struct pt_cached_side {
    uint32_t ids[PT_MOST_CACHED_ITEMS]; /* each plus 1, and then zeros */
} cached_side;

pt_strata pt_new_strata(pt_counter *counter, const pt_rule_options *rules) {
    int32_t n = rules->n_strata;
    pt_strata strata = {
        .counter = counter, .n = n, .starts = rules->strata, .variances = rules->variances};
    pt_stratum_counts *each[] = {&strata.antecedent, &strata.consequent, &strata.with_unknown};
    for (int i = 0; n > 1 && i < 3; i++) {
        each[i]->counts = PT_ZEROS(&counter->worker->arena, int32_t, n);
        each[i]->touched = PT_TAKE(&counter->worker->arena, int32_t, (size_t)n + 1);
    }
    if (counter->all_known && n > 1 && n <= PT_MOST_CACHED_STRATA) {
        pt_arena *arena = &counter->worker->arena;
        strata.n_cached = 2;
        while (strata.n_cached < PT_MOST_CACHED_SIDES &&
               (int64_t)strata.n_cached < counter->index->n_cells)
            strata.n_cached *= 2;
        strata.cached_sides = PT_ZEROS(arena, cached_side, strata.n_cached);
        strata.cached_counts = PT_TAKE(arena, int32_t, (size_t)n *strata.n_cached);
        strata.shares = PT_ZEROS(arena, double, 2 * (size_t)n);
        for (int32_t s = 0; s < n; s++) {
            double size = (double)(rules->strata[s + 1] - rules->strata[s]);
            strata.shares[2 * s] = size > 0 ? 1 / size : 0;
            strata.shares[2 * s + 1] = size > 1 ? 1 / (size - 1) : 0;
        }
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
static void add_matches(pt_strata *strata, const pt_conjunction *q, pt_stratum_counts *to) {
    pt_counter *counter = strata->counter;
    pt_mark mark = pt_arena_mark(&counter->worker->arena);
    pt_shifted columns[PT_MAX_RULE_LENGTH + 1];
    if (pt_as_columns(counter->index, q, columns)) {
        int32_t *counts = PT_TAKE(&counter->worker->arena, int32_t, strata->n);
        counter->index->loops->count_in_ranges(counter->worker, columns, q->n, strata->starts,
                                               strata->n, counts);
        for (int32_t stratum = 0; stratum < strata->n; stratum++)
            add(to, stratum, counts[stratum]);
    } else {
        int64_t n_keys, next = 1;
        const int64_t *keys = pt_list_matches(counter, q, &n_keys);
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

/* A side's count in each stratum, in `fresh` unless it was cached. Antecedents and consequents take
 * turns in the cache's slots, so one cannot evict the other. */
static const int32_t *count_side(pt_strata *strata, pt_itemset itemset, uint64_t side,
                                 pt_stratum_counts *fresh) {
    int32_t *cached = NULL;
    if (strata->n_cached && pt_count_bits(side) <= PT_MOST_CACHED_ITEMS) {
        cached_side wanted = {{0}};
        uint64_t hash = 0;
        int n = 0;
        for (uint64_t rest = side; rest; rest &= rest - 1, n++) {
            wanted.ids[n] = itemset.items[pt_lowest_bit(rest)]->id + 1;
            hash = pt_mix(hash, wanted.ids[n]);
        }
        size_t slot = (2 * (hash >> 40) + (fresh == &strata->consequent)) & (strata->n_cached - 1);
        cached = strata->cached_counts + slot * (size_t)strata->n;
        if (!memcmp(&strata->cached_sides[slot], &wanted, sizeof wanted))
            return cached;
        strata->cached_sides[slot] = wanted;
    }
    pt_conjunction q;
    pt_terms_of_side(strata->counter, itemset, side, &q);
    add_matches(strata, &q, fresh);
    if (cached)
        memcpy(cached, fresh->counts, (size_t)strata->n * sizeof *cached);
    return fresh->counts;
}

/* Bennett's bound on the tail. It is z^2 / 2 for large counts, but unlike z it does not take a few
 * coincidences of rare items for proof, which would drown all other rules. */
static double evidence_of(double excess, double variance) {
    return excess > 0 && variance > 0 ? (variance + excess) * log1p(excess / variance) - excess : 0;
}

/* Among baskets of one size, an item takes up a place that another cannot have. By Hajek's (1964)
 * approximation for samples of a fixed size, items of shares p and q then meet this many times as
 * often as independent ones. `lacking` is (1 - p) (1 - q). See `pt_rule_options` for `variance`. */
static double hajek_ratio(double lacking, double variance) {
    return lacking <= 0 ? 1 : lacking < variance ? 1 - lacking / variance : 0;
}

/* One side of a rule on plain baskets. */
typedef struct {
    int n_items;
    double lacking; /* the sum, over its items, of the share of all baskets that lack the item */
} basket_side;

static basket_side basket_side_of(const pt_counter *counter, pt_itemset itemset, uint64_t side) {
    basket_side found = {0};
    for (; side; side &= side - 1, found.n_items++) {
        const pt_item *item = &counter->index->items[itemset.items[pt_lowest_bit(side)]->rank];
        found.lacking += 1 - (double)item->present.count / (double)counter->n_anchors;
    }
    return found;
}

/* `lacking` among baskets of which this share hold the whole side. That share bounds it, and
 * settles it for a side of one item. */
static double lacking_in_stratum(basket_side side, double share) {
    double least = 1 - share, most = side.n_items * least;
    return side.lacking < least ? least : side.lacking > most ? most : side.lacking;
}

/* The count by chance among n baskets of one size, of which a and c hold the sides. Hajek's ratio
 * is applied for each item of the consequent in turn. */
static double expected_at_one_size(const basket_side *sides, double a, double c, double n,
                                   double variance) {
    double antecedent = lacking_in_stratum(sides[0], a / n), expected = a * c / n;
    double each = lacking_in_stratum(sides[1], c / n) / sides[1].n_items;
    for (int i = 0; i < sides[1].n_items; i++)
        expected *= hajek_ratio(antecedent * each, variance - i * each * each);
    return expected > a + c - n ? expected : a + c - n;
}

/* The windows of an itemset in one stratum, before those with an unknown item are taken off. */
static int64_t boxes_in(const pt_strata *strata, int32_t s, const int32_t *widths) {
    const pt_events *events = strata->counter->index->events;
    return events->n_axes ? pt_boxes_in(events, events->n_extents > 1 ? s : 0, widths, false)
                          : strata->starts[s + 1] - strata->starts[s];
}

/* What the loop of `pt_compare_with_chance` gives where every anchor is a window and no size is
 * kept. Shuffles spend most of their time here, so it has no division and no branch. */
static pt_excess plain_excess(const pt_strata *strata, const int32_t *antecedents,
                              const int32_t *consequents, int64_t count) {
    double expected = 0, variance = 0;
    for (int32_t s = 0; s < strata->n; s++) {
        double a = antecedents[s], c = consequents[s], each = strata->shares[2 * s];
        double independent = a * c * each;
        expected += independent;
        variance += independent * (1 - a * each) * (1 - c * each) * (1 + strata->shares[2 * s + 1]);
    }
    return (pt_excess){expected, evidence_of((double)count - expected, variance)};
}

pt_excess pt_compare_with_chance(pt_strata *strata, pt_itemset itemset, uint64_t consequent,
                                 pt_rule_counts rule) {
    pt_counter *counter = strata->counter;
    uint64_t antecedent = pt_all_of(itemset) & ~consequent;
    double pooled = (double)(rule.n_antecedent * rule.n_consequent) / (double)rule.n_windows;
    basket_side sides[2] = {{0}};
    if (strata->variances) {
        sides[0] = basket_side_of(counter, itemset, antecedent);
        sides[1] = basket_side_of(counter, itemset, consequent);
    }
    if (strata->n == 1) {
        pt_excess excess = {pooled, -pt_log_fisher(rule)};
        pt_tick(counter->worker, pt_fisher_work(rule));
        if (strata->variances)
            excess.expected =
                expected_at_one_size(sides, (double)rule.n_antecedent, (double)rule.n_consequent,
                                     (double)rule.n_windows, strata->variances[0]);
        return excess;
    }
    const int32_t *antecedents = count_side(strata, itemset, antecedent, &strata->antecedent);
    const int32_t *consequents = count_side(strata, itemset, consequent, &strata->consequent);
    if (strata->n_cached && !strata->variances) {
        pt_excess excess = plain_excess(strata, antecedents, consequents, rule.count);
        pt_tick(counter->worker, 2 * (int64_t)strata->n);
        clear(&strata->antecedent);
        clear(&strata->consequent);
        return excess;
    }
    int32_t widths[PT_MAX_AXES] = {0};
    if (!counter->index->events->complete)
        pt_measure_widths(counter, itemset, widths);
    pt_conjunction q, known;
    pt_terms_of_window(counter, itemset, &known);
    for (int k = 0; k < known.n; k++)
        if (pt_terms_of_first_unknown(counter->index, &known, k, &q))
            add_matches(strata, &q, &strata->with_unknown);

    /* The evidence is for a count above the `baseline`, which is at least the expected count. */
    double expected = 0, baseline = 0, variance = 0;
    int32_t n_visited = strata->n_cached ? strata->n : strata->antecedent.n_touched;
    for (int32_t i = 0; i < n_visited; i++) {
        int32_t s = strata->n_cached ? i : strata->antecedent.touched[i];
        double a = antecedents[s], c = consequents[s];
        if (!a || !c)
            continue;
        double n = (double)(boxes_in(strata, s, widths) - strata->with_unknown.counts[s]);
        assert(a <= n && c <= n);
        double independent = a * c / n;
        variance += n > 1 ? independent * (n - a) * (n - c) / (n * (n - 1)) : 0;
        if (!strata->variances) {
            expected = baseline += independent;
            continue;
        }
        expected += expected_at_one_size(sides, a, c, n, strata->variances[s]);
        /* A large sample would take any error of the approximation for a rule. So the baseline
         * counts each side as one item, and adds 1 to the variance; both weaken the correction. */
        baseline += independent * hajek_ratio((1 - a / n) * (1 - c / n), strata->variances[s] + 1);
    }
    /* Items made from separate columns take no place from each other, even in baskets of one size.
     * So a rule must also beat plain independence. */
    if (strata->variances)
        baseline = fmax(baseline, pooled);
    pt_tick(counter->worker, 10 * (int64_t)n_visited);
    clear(&strata->antecedent);
    clear(&strata->consequent);
    clear(&strata->with_unknown);
    return (pt_excess){expected, evidence_of((double)rule.count - baseline, variance)};
}
