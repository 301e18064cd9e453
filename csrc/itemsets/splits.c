/* The ways to split an itemset into a rule. Sets of its elements are masks of their positions. */
#include "itemsets/tree.h"

#include <math.h>

typedef struct {
    pt_itemset itemset;
    uint64_t all;
    int32_t max_consequent;
    uint64_t antecedent, consequent; /* what must be on each side */
    /* For each element, what must be in the consequent if it is, itself included. */
    uint64_t implied[PT_MAX_RULE_LENGTH];
} split_constraints;

static uint64_t bit(int i) {
    return (uint64_t)1 << i;
}

static bool is_same_item(const pt_itemset_walker *walker, const pt_element *predictor,
                         const pt_element *predicted) {
    const pt_item *items = walker->index->items;
    return items[predicted->rank].label - items[predictor->rank].label ==
           walker->problem->rules->copy_offset;
}

bool pt_may_predict(const pt_itemset_walker *walker, const pt_element *predictor,
                    const pt_element *predicted) {
    const pt_rule_options *rules = walker->problem->rules;
    bool may = pt_sides(walker, predictor) & PT_IN_ANTECEDENT &&
               pt_sides(walker, predicted) & PT_IN_CONSEQUENT &&
               (rules->self_prediction || !is_same_item(walker, predictor, predicted));
    for (int d = 0; d < walker->n_axes; d++)
        may &= (rules->leads[d] < 0) |
               (predicted->offsets[d] - predictor->offsets[d] >= rules->leads[d]);
    return may;
}

void pt_check_rule_length(const pt_itemset_walker *walker, int32_t length) {
    if (length > PT_MAX_RULE_LENGTH)
        pt_fail(walker->worker, PT_PAST_LIMIT, PT_ITEMSET_TOO_LONG);
}

/* If an element is in the consequent, so are all that may not predict it: those that come less than
 * a lead before it, and without self-prediction its own item. Warshall's algorithm then makes that
 * relation transitive. */
static void find_implied(const pt_itemset_walker *walker, pt_itemset itemset, uint64_t *implied) {
    const pt_rule_options *rules = walker->problem->rules;
    int n = itemset.length, n_reasons = !rules->self_prediction;
    for (int d = 0; d < walker->n_axes; d++) {
        int32_t lead = rules->leads[d], at[PT_MAX_RULE_LENGTH];
        if (lead < 0)
            continue;
        n_reasons += lead > 1 ? 2 : 1;
        for (int x = 0; x < n; x++)
            at[x] = itemset.items[x]->offsets[d];
        for (int x = 0; x < n; x++) {
            uint64_t too_late = 0;
            for (int y = n; y-- > 0;)
                too_late = 2 * too_late + (at[x] - at[y] < lead);
            implied[x] |= too_late;
        }
    }
    for (int x = 0; !rules->self_prediction && x < n; x++)
        for (int y = 0; y < n; y++)
            implied[x] |= (uint64_t)is_same_item(walker, itemset.items[y], itemset.items[x]) << y;
    /* Being the same item is transitive already, and so is being no earlier on one axis. */
    for (int via = 0; n_reasons > 1 && via < n; via++)
        for (int x = 0; x < n; x++)
            implied[x] |= implied[x] >> via & 1 ? implied[via] : 0;
    pt_tick(walker->worker, n_reasons * n * n);
}

static void find_constraints(const pt_itemset_walker *walker, pt_itemset itemset,
                             split_constraints *t) {
    int n = itemset.length;
    t->itemset = itemset;
    t->all = pt_all_of(itemset);
    t->max_consequent = walker->problem->rules->max_consequent;
    t->antecedent = t->consequent = 0;
    for (int x = 0; x < n; x++)
        t->implied[x] = bit(x);
    if (walker->problem->has_implications)
        find_implied(walker, itemset, t->implied);
    for (int x = 0; walker->problem->has_sides && x < n; x++) {
        int sides = pt_sides(walker, itemset.items[x]);
        t->antecedent |= sides & PT_IN_CONSEQUENT ? 0 : bit(x);
        t->consequent |= sides & PT_IN_ANTECEDENT ? 0 : t->implied[x];
    }
}

static inline bool is_allowed(const split_constraints *t, uint64_t consequent) {
    return !(consequent & t->antecedent) &&
           (!(consequent & (consequent - 1)) || t->max_consequent >= t->itemset.length ||
            pt_count_bits(consequent) <= t->max_consequent);
}

/* Past this n_antecedent the confidence is too low. Rounding may make it up to 2 too high. */
static int64_t most_antecedents(const pt_itemset_walker *walker, int32_t count) {
    return (int64_t)(count * walker->problem->antecedents_per_count) + 1;
}

/* A rule's sides, cut down to a subset of its elements, still meet the constraints, except that
 * one side may be empty; then the span must have room for the lead to that side. */
bool pt_may_split(const pt_itemset_walker *walker, const pt_itemset_node *node,
                  const pt_element *element) {
    const pt_element *items[PT_MAX_RULE_LENGTH];
    pt_check_rule_length(walker, node->length + 1);
    memcpy(items, node->items, (size_t)node->length * sizeof *items);
    items[node->length] = element;
    split_constraints t;
    find_constraints(walker, (pt_itemset){items, node->length + 1, 0}, &t);
    if (!is_allowed(&t, t.consequent))
        return false;
    bool room = true;
    for (int d = 0; d < walker->n_axes; d++) {
        int32_t at = element->offsets[d], low = node->box->along[d].low,
                high = node->box->along[d].high;
        int64_t width = (at > high ? at : high) - (at < low ? at : low);
        room &= width + walker->problem->rules->leads[d] <= walker->index->events->axes[d].span;
    }
    if (room || t.consequent)
        return room || t.consequent != t.all;
    for (int x = 0; x <= node->length; x++)
        if (t.implied[x] != t.all && is_allowed(&t, t.implied[x]))
            return true;
    return false;
}

/* Must the element be in the consequent, by its side or by a lead, in a rule of the node's elements
 * and one more? It must if it is the latest. If the node `has_latest`, so must all that come less
 * than a lead before that one. */
static bool is_predicted(const pt_itemset_walker *walker, const pt_itemset_node *node,
                         const pt_element *element, bool has_latest) {
    bool must = pt_sides(walker, element) == PT_IN_CONSEQUENT;
    for (int d = 0; d < walker->n_axes; d++) {
        int32_t lead = walker->problem->rules->leads[d];
        must |=
            (lead > 0) & (node->box->along[d].high - element->offsets[d] < (has_latest ? lead : 1));
    }
    return must;
}

/* The points at which the element and these others, which are in order, are all present. */
static int64_t count_with(pt_counter *counter, const pt_element **others, int32_t n,
                          const pt_element *element) {
    const pt_element *items[PT_MAX_RULE_LENGTH];
    int32_t x = n;
    for (; x > 0 && others[x - 1]->id > element->id; x--)
        items[x] = others[x - 1];
    for (items[x] = element; x-- > 0;)
        items[x] = others[x];
    pt_itemset itemset = {items, n + 1, 0};
    int64_t count;
    pt_count_anywhere(counter, itemset, (uint64_t[]){pt_all_of(itemset)}, 1, &count);
    return count;
}

/* If the candidate must be predicted, the antecedent is a part of the node's itemset, and so is
 * present at all of its anchors. Each is a window, unless the candidate is unknown there or the box
 * leaves the grid. Or else the node holds the latest element, and the antecedent is a part of the
 * candidate and the node's unpredicted elements, whose count is mostly cached. */
void pt_drop_unconfident(pt_itemset_walker *walker, pt_itemset_node *node) {
    pt_check_rule_length(walker, node->length + 1);
    pt_counter *counter = &walker->counter;
    const pt_element *unpredicted[PT_MAX_RULE_LENGTH];
    int32_t n = 0, n_kept = 0;
    for (int32_t x = 0; x < node->length; x++)
        if (!is_predicted(walker, node, node->items[x], true))
            unpredicted[n++] = node->items[x];
    for (pt_candidate *c = node->candidates; c < node->candidates + node->n_open; c++) {
        const pt_point_set *unknown = walker->index->items[c->element->rank].known->unknown;
        int64_t fewest = 0;
        if (is_predicted(walker, node, c->element, false))
            fewest = node->count - counter->n_at_edges - (unknown ? unknown->count : 0);
        else if (n < node->length && walker->problem->limits.min_confidence > 0)
            fewest = count_with(counter, unpredicted, n, c->element) -
                     (counter->n_anchors - counter->fewest_windows);
        node->candidates[n_kept] = *c;
        n_kept += fewest <= most_antecedents(walker, c->count);
    }
    node->n_open = node->n_candidates = n_kept;
}

/* A rule has an item for each side, and is at least as wide as its leads. While the itemset lacks
 * one of these, only branches that begin with a candidate that helps are needed: with those first,
 * the later branches have excluded them all. */
int32_t pt_mark_needed(const pt_itemset_walker *walker, pt_itemset_node *node) {
    int sides = 0, narrow = -1;
    for (int32_t i = 0; i < node->length; i++)
        sides |= pt_sides(walker, node->items[i]);
    int lacking = ~sides & (PT_IN_ANTECEDENT | PT_IN_CONSEQUENT);
    for (int d = 0; d < walker->n_axes; d++)
        if (node->box->along[d].high - node->box->along[d].low < walker->problem->rules->leads[d])
            narrow = d;
    if (!lacking && narrow < 0)
        return node->n_open;
    int32_t n_needed = 0;
    for (pt_candidate *c = node->candidates; c < node->candidates + node->n_open; c++)
        if (lacking ? pt_sides(walker, c->element) & lacking
                    : c->element->offsets[narrow] < node->box->along[narrow].low ||
                          c->element->offsets[narrow] > node->box->along[narrow].high) {
            c->priority = 0;
            n_needed++;
        }
    return n_needed;
}

/* One itemset, while its rules are tried. */
typedef struct {
    pt_itemset_walker *walker;
    const pt_itemset_node *node;
    split_constraints constraints;
    int64_t most_antecedents;
    int64_t n_windows;                /* negative until a rule needs it */
    int64_t n_groups;                 /* likewise */
    uint32_t ids[PT_MAX_RULE_LENGTH]; /* of the elements in a result */
} splitter;

PT_INLINE void emit_rule(const splitter *s, uint64_t consequent, pt_rule_counts rule, double score,
                         pt_excess excess) {
    pt_itemset itemset = s->constraints.itemset;
    int64_t numbers[PT_MOST_RULE_NUMBERS] = {rule.count, rule.n_antecedent, rule.n_consequent,
                                             rule.n_windows};
    double reals[] = {score, excess.expected, excess.claimed};
    memcpy(numbers + PT_RULE_SCORE, reals, sizeof reals);
    numbers[PT_RULE_GROUPS] = s->n_groups;
    if (!pt_lists_wanted(s->walker->worker)) {
        pt_emit(s->walker->worker, numbers, (uint32_t[]){0, 0});
        return;
    }
    uint32_t n_predicted = consequent & (consequent - 1) ? (uint32_t)pt_count_bits(consequent) : 1;
    uint32_t lengths[] = {(uint32_t)itemset.length - n_predicted, n_predicted};
    uint32_t *out = pt_emit(s->walker->worker, numbers, lengths);
    uint32_t n_before = 0; /* of the consequent's elements */
    for (uint32_t x = 0; x < (uint32_t)itemset.length; x++) {
        uint32_t is_predicted = consequent >> x & 1;
        out[is_predicted ? lengths[0] + n_before : x - n_before] = s->ids[x];
        n_before += is_predicted;
    }
}

/* Scores a rule that meets the thresholds, and emits it unless top_k has k better ones. */
static void offer_rule(const splitter *s, uint64_t consequent, pt_rule_counts rule) {
    pt_itemset_walker *walker = s->walker;
    bool by_evidence = walker->top_k.by == PT_BY_EVIDENCE;
    pt_excess excess = {0};
    if (by_evidence)
        excess = pt_compare_with_chance(&walker->strata, s->constraints.itemset, consequent, rule);
    double score = by_evidence ? excess.evidence : pt_score(walker->worker, walker->top_k.by, rule);
    if (!pt_is_wanted_row(walker, (pt_scored){score, rule.count}))
        return;
    if (walker->strata.n && !by_evidence)
        excess = pt_compare_with_chance(&walker->strata, s->constraints.itemset, consequent, rule);
    emit_rule(s, consequent, rule, score, excess);
}

/* Would the rule miss min_lift or top_k, whatever its n_consequent? No rule does better than one
 * whose consequent is present only where the antecedent is. */
static bool is_below_bounds(const splitter *s, pt_rule_counts rule) {
    const pt_top_k *top_k = &s->walker->top_k;
    rule.n_consequent = rule.count;
    if (pt_lift(rule) < s->walker->problem->limits.min_lift * (1 - PT_SCORE_MARGIN))
        return true;
    if (!top_k->k || top_k->by == PT_BY_EVIDENCE)
        return false;
    double score = pt_score(s->walker->worker, top_k->by, rule);
    return score + fabs(score) * PT_SCORE_MARGIN < top_k->threshold.score;
}

/* Emits the rule if it is wanted. Returns false if its antecedent is too common for that. */
PT_INLINE bool try_rule(splitter *s, uint64_t consequent, int64_t antecedent_anywhere) {
    pt_counter *counter = &s->walker->counter;
    pt_itemset itemset = s->constraints.itemset;
    uint64_t antecedent = s->constraints.all & ~consequent;
    pt_rule_counts rule = {.count = s->node->count, .n_antecedent = antecedent_anywhere};
    if (!counter->all_known)
        rule.n_antecedent = antecedent_anywhere < 0
                                ? pt_count_side(counter, itemset, antecedent)
                                : pt_count_up_to(counter, itemset, antecedent, antecedent_anywhere,
                                                 s->most_antecedents);
    if (rule.n_antecedent >= s->most_antecedents - 2 &&
        pt_confidence(rule) < s->walker->problem->limits.min_confidence)
        return false;
    if (s->n_windows < 0)
        s->n_windows = pt_count_windows(counter, itemset);
    rule.n_windows = s->n_windows;
    if (s->walker->problem->needs_scores && is_below_bounds(s, rule))
        return false;
    const pt_itemset_limits *limits = &s->walker->problem->limits;
    if (limits->min_groups && s->n_groups < 0)
        s->n_groups = pt_count_groups(counter->worker, counter->index, itemset, limits, INT64_MAX);
    if (limits->min_groups && s->n_groups < limits->min_groups)
        return false;
    rule.n_consequent = pt_count_side(counter, itemset, consequent);
    assert(rule.count <= rule.n_antecedent && rule.count <= rule.n_consequent);
    assert(rule.n_antecedent + rule.n_consequent - rule.count <= rule.n_windows);
    assert(rule.n_windows >= counter->fewest_windows);
    if (!s->walker->problem->needs_scores)
        emit_rule(s, consequent, rule, 0, (pt_excess){0});
    else if (pt_lift(rule) >= s->walker->problem->limits.min_lift)
        offer_rule(s, consequent, rule);
    return true;
}

/* Tries the rules with these consequents, and returns a mask of those that did not fail. With
 * `cache_whole`, the itemset's own count is cached along the way, for the rules of its supersets.
 */
static uint64_t try_rules(splitter *s, const uint64_t *consequents, int n, bool cache_whole) {
    pt_counter *counter = &s->walker->counter;
    uint64_t antecedents[PT_MAX_RULE_LENGTH + 1], passed = 0;
    int64_t counts[PT_MAX_RULE_LENGTH + 1];
    for (int i = 0; i < n; i++) {
        antecedents[i] = s->constraints.all & ~consequents[i];
        counts[i] = -1;
    }
    antecedents[n] = s->constraints.all;
    /* Where not every anchor is a window, a count anywhere serves only to reject a rule early. */
    if (counter->all_known || s->walker->problem->limits.min_confidence > 0)
        pt_count_anywhere(counter, s->constraints.itemset, antecedents, n + cache_whole, counts);
    /* No more of those points than this can fail to be windows. */
    int64_t most_lost = counter->n_anchors - counter->fewest_windows;
    for (int i = 0; i < n; i++)
        passed |= (uint64_t)(counts[i] - s->most_antecedents <= most_lost) << i;
    for (uint64_t rest = passed; rest; rest &= rest - 1) {
        int i = pt_lowest_bit(rest);
        passed ^= (uint64_t)!try_rule(s, consequents[i], counts[i]) << i;
    }
    s->walker->splits_until_preview -= n;
    return passed;
}

/* Tries each way to add an element that is not `kept_out` to the consequent, and goes on from those
 * that pass. All splits of one itemset have the same windows, and a smaller antecedent is present
 * in no fewer of them. So once a consequent fails, every larger one would (Agrawal and Srikant). */
static void grow_consequent(splitter *s, uint64_t consequent, uint64_t kept_out, bool cache_whole) {
    uint64_t grown[PT_MAX_RULE_LENGTH], added[PT_MAX_RULE_LENGTH];
    uint64_t free = s->constraints.all & ~consequent & ~kept_out, earlier = kept_out;
    int n = 0;
    for (uint64_t rest = free; rest; rest &= rest - 1) {
        uint64_t larger = grown[n] = consequent | s->constraints.implied[pt_lowest_bit(rest)];
        added[n] = rest & -rest;
        n += !(larger & earlier) && larger != s->constraints.all &&
             is_allowed(&s->constraints, larger);
        earlier |= rest & -rest;
    }
    uint64_t passed = try_rules(s, grown, n, cache_whole), failed = 0;
    if (!passed || s->constraints.max_consequent == 1)
        return;
    for (int i = 0; i < n; i++)
        failed |= passed >> i & 1 ? 0 : added[i];
    for (; passed; passed &= passed - 1) {
        int i = pt_lowest_bit(passed);
        uint64_t out = kept_out | failed | (free & (added[i] - 1));
        if (s->constraints.all & ~grown[i] & ~out)
            grow_consequent(s, grown[i], out, false);
    }
}

void pt_emit_rules(pt_itemset_walker *walker, const pt_itemset_node *node) {
    pt_check_rule_length(walker, node->length);
    splitter s;
    s.walker = walker;
    s.node = node;
    s.n_groups = -1;
    s.n_windows = walker->counter.all_known ? walker->counter.n_anchors : -1;
    s.most_antecedents = most_antecedents(walker, node->count);
    for (int32_t x = 0; x < node->length; x++)
        s.ids[x] = node->items[x]->id - node->box->corner;
    find_constraints(walker, (pt_itemset){node->items, node->length, node->count}, &s.constraints);
    uint64_t least = s.constraints.consequent;
    /* Only an itemset that leaves room for a consequent can be the antecedent of a later rule. */
    bool cache_whole = node->length < walker->max_length;
    for (int d = 0; d < walker->n_axes; d++)
        cache_whole &= node->box->along[d].high - node->box->along[d].low <=
                       walker->index->events->axes[d].span - walker->problem->rules->leads[d];
    if (!node->is_answer || least == s.constraints.all || !is_allowed(&s.constraints, least))
        try_rules(&s, NULL, 0, cache_whole);
    else if (!least || try_rules(&s, &least, 1, cache_whole))
        grow_consequent(&s, least, s.constraints.antecedent, cache_whole && !least);
}
