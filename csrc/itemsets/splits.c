/* The ways to split an itemset into a rule. Sets of its elements are masks of their positions. */
#include "itemsets/tree.h"

#include <math.h>

typedef struct {
    pt_itemset itemset;
    uint64_t all;
    uint64_t antecedent, consequent; /* what must be on each side */
    /* For each element, what goes into the consequent with it, itself included. */
    uint64_t drags[PT_MAX_RULE_LENGTH];
} ties;

static uint64_t bit(int i) {
    return (uint64_t)1 << i;
}

static bool is_same_item(const pt_itemset_walker *walker, const pt_element *cause,
                         const pt_element *effect) {
    const pt_item *items = walker->index->items;
    return items[effect->rank].label - items[cause->rank].label ==
           walker->problem->rules->copy_offset;
}

bool pt_may_cause(const pt_itemset_walker *walker, const pt_element *cause,
                  const pt_element *effect) {
    const pt_rule_options *rules = walker->problem->rules;
    bool may = pt_sides(walker, cause) & PT_IN_ANTECEDENT &&
               pt_sides(walker, effect) & PT_IN_CONSEQUENT &&
               (rules->self_prediction || !is_same_item(walker, cause, effect));
    for (int d = 0; d < walker->n_axes; d++)
        may &= (rules->leads[d] < 0) | (effect->offsets[d] - cause->offsets[d] >= rules->leads[d]);
    return may;
}

void pt_check_rule_length(const pt_itemset_walker *walker, int32_t length) {
    if (length > PT_MAX_RULE_LENGTH)
        pt_fail(walker->worker, PT_PAST_LIMIT, PT_ITEMSET_TOO_LONG);
}

/* An element drags along those that could not predict it, and in turn what they drag. */
static void find_drags(const pt_itemset_walker *walker, pt_itemset itemset, uint64_t *drags) {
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
            drags[x] |= too_late;
        }
    }
    for (int x = 0; !rules->self_prediction && x < n; x++)
        for (int y = 0; y < n; y++)
            drags[x] |= (uint64_t)is_same_item(walker, itemset.items[y], itemset.items[x]) << y;
    /* Being the same item is transitive already, and so is being no earlier on one axis. */
    for (int via = 0; n_reasons > 1 && via < n; via++)
        for (int x = 0; x < n; x++)
            drags[x] |= drags[x] >> via & 1 ? drags[via] : 0;
    pt_tick(walker->worker, n_reasons * n * n);
}

static void find_ties(const pt_itemset_walker *walker, pt_itemset itemset, ties *t) {
    int n = itemset.length;
    t->itemset = itemset;
    t->all = pt_all_of(itemset);
    t->antecedent = t->consequent = 0;
    for (int x = 0; x < n; x++)
        t->drags[x] = bit(x);
    if (walker->problem->entangled)
        find_drags(walker, itemset, t->drags);
    for (int x = 0; walker->problem->has_sides && x < n; x++) {
        int sides = pt_sides(walker, itemset.items[x]);
        t->antecedent |= sides & PT_IN_CONSEQUENT ? 0 : bit(x);
        t->consequent |= sides & PT_IN_ANTECEDENT ? 0 : t->drags[x];
    }
}

static bool is_allowed(const pt_itemset_walker *walker, const ties *t, uint64_t consequent) {
    int32_t most = walker->problem->rules->max_consequent;
    return !(consequent & t->antecedent) &&
           (most >= t->itemset.length || !(consequent & (consequent - 1)) ||
            pt_count_bits(consequent) <= most);
}

/* A rule's sides, cut down to a subset of its elements, still meet the constraints, except that
 * one side may be empty; then the span must have room for the lead to that side. */
bool pt_may_split(const pt_itemset_walker *walker, const pt_itemset_node *node,
                  const pt_element *element) {
    const pt_element *items[PT_MAX_RULE_LENGTH];
    pt_check_rule_length(walker, node->length + 1);
    memcpy(items, node->items, (size_t)node->length * sizeof *items);
    items[node->length] = element;
    ties t;
    find_ties(walker, (pt_itemset){items, node->length + 1, 0}, &t);
    if (!is_allowed(walker, &t, t.consequent))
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
        if (t.drags[x] != t.all && is_allowed(walker, &t, t.drags[x]))
            return true;
    return false;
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
            c->turn = 0;
            n_needed++;
        }
    return n_needed;
}

typedef struct {
    pt_itemset_walker *walker;
    const pt_itemset_node *node;
    ties ties;
    int64_t most_antecedents;         /* that leave the confidence high enough */
    int64_t n_windows;                /* negative until a rule needs it */
    int64_t n_groups;                 /* likewise */
    uint32_t ids[PT_MAX_RULE_LENGTH]; /* of the elements in a result */
} splitter;

static void emit_rule(const splitter *s, uint64_t consequent, pt_rule_counts rule, double score,
                      pt_excess excess) {
    pt_itemset itemset = s->ties.itemset;
    int64_t numbers[PT_MOST_RULE_NUMBERS] = {rule.count, rule.n_antecedent, rule.n_consequent,
                                             rule.n_windows};
    double reals[] = {score, excess.expected, excess.evidence};
    memcpy(numbers + PT_RULE_SCORE, reals, sizeof reals);
    numbers[PT_RULE_GROUPS] = s->n_groups;
    if (!pt_lists_wanted(s->walker->worker)) {
        pt_emit(s->walker->worker, numbers, (uint32_t[]){0, 0});
        return;
    }
    uint32_t n_effects = consequent & (consequent - 1) ? (uint32_t)pt_count_bits(consequent) : 1;
    uint32_t lengths[] = {(uint32_t)itemset.length - n_effects, n_effects};
    uint32_t *out = pt_emit(s->walker->worker, numbers, lengths);
    for (uint64_t rest = s->ties.all & ~consequent; rest; rest &= rest - 1)
        *out++ = s->ids[pt_lowest_bit(rest)];
    for (uint64_t rest = consequent; rest; rest &= rest - 1)
        *out++ = s->ids[pt_lowest_bit(rest)];
}

static void offer_rule(const splitter *s, uint64_t consequent, pt_rule_counts rule) {
    pt_itemset_walker *walker = s->walker;
    bool by_evidence = walker->best.by == PT_BY_EVIDENCE;
    pt_excess excess = {0};
    if (by_evidence)
        excess = pt_excess_of(&walker->strata, s->ties.itemset, consequent, rule);
    double score = by_evidence ? excess.evidence : pt_score(walker->worker, walker->best.by, rule);
    if (!pt_is_wanted_row(walker, (pt_standing){score, rule.count}))
        return;
    if (walker->strata.n && !by_evidence)
        excess = pt_excess_of(&walker->strata, s->ties.itemset, consequent, rule);
    emit_rule(s, consequent, rule, score, excess);
}

/* No rule does better than one whose consequent is present only where the antecedent is. */
static bool is_hopeless(const splitter *s, pt_rule_counts rule) {
    const pt_best *best = &s->walker->best;
    rule.n_consequent = rule.count;
    if (pt_lift(rule) < s->walker->problem->limits.min_lift * (1 - PT_SLACK))
        return true;
    if (!best->k || best->by == PT_BY_EVIDENCE)
        return false;
    double score = pt_score(s->walker->worker, best->by, rule);
    return score + fabs(score) * PT_SLACK < best->bar.score;
}

/* Emits the rule if it is wanted. Returns false if its antecedent is too common for that. */
static bool try_rule(splitter *s, uint64_t consequent, int64_t antecedent_anywhere) {
    pt_counter *counter = &s->walker->counter;
    pt_itemset itemset = s->ties.itemset;
    uint64_t antecedent = s->ties.all & ~consequent;
    pt_rule_counts rule = {.count = s->node->count, .n_antecedent = antecedent_anywhere};
    if (!counter->all_known)
        rule.n_antecedent = antecedent_anywhere < 0
                                ? pt_count_side(counter, itemset, antecedent)
                                : pt_count_up_to(counter, itemset, antecedent, antecedent_anywhere,
                                                 s->most_antecedents);
    if (rule.n_antecedent > s->most_antecedents)
        return false;
    if (s->n_windows < 0)
        s->n_windows = pt_count_windows(counter, itemset);
    rule.n_windows = s->n_windows;
    if (s->walker->problem->selective && is_hopeless(s, rule))
        return false;
    const pt_itemset_limits *limits = &s->walker->problem->limits;
    if (limits->min_groups && s->n_groups < 0)
        s->n_groups = pt_count_groups(counter, itemset, limits, INT64_MAX);
    if (limits->min_groups && s->n_groups < limits->min_groups)
        return false;
    rule.n_consequent = pt_count_side(counter, itemset, consequent);
    assert(rule.count <= rule.n_antecedent && rule.count <= rule.n_consequent);
    assert(rule.n_antecedent + rule.n_consequent - rule.count <= rule.n_windows);
    assert(rule.n_windows >= counter->fewest_windows);
    if (!s->walker->problem->selective)
        emit_rule(s, consequent, rule, 0, (pt_excess){0});
    else if (pt_lift(rule) >= s->walker->problem->limits.min_lift)
        offer_rule(s, consequent, rule);
    return true;
}

/* The most that n_antecedent can be. The quotient is off by at most one, either way. */
static int64_t most_antecedents(int32_t count, double min_confidence) {
    if (count >= min_confidence * INT32_MAX)
        return INT64_MAX;
    pt_rule_counts rule = {.count = count, .n_antecedent = (int64_t)(count / min_confidence) + 1};
    while (pt_confidence(rule) < min_confidence)
        rule.n_antecedent--;
    return rule.n_antecedent;
}

/* Tries the rules with these consequents, and returns a mask of those that did not fail. With
 * `cache_whole`, the itemset's own count is cached along the way, for the rules of its supersets.
 */
static uint64_t try_rules(splitter *s, const uint64_t *consequents, int n, bool cache_whole) {
    pt_counter *counter = &s->walker->counter;
    uint64_t antecedents[PT_MAX_RULE_LENGTH + 1], passed = 0;
    int64_t counts[PT_MAX_RULE_LENGTH + 1];
    for (int i = 0; i < n; i++) {
        antecedents[i] = s->ties.all & ~consequents[i];
        counts[i] = -1;
    }
    antecedents[n] = s->ties.all;
    /* Where not every anchor is a window, a count anywhere serves only to reject a rule early. */
    if (counter->all_known || s->most_antecedents < INT64_MAX)
        pt_count_anywhere(counter, s->ties.itemset, antecedents, n + cache_whole, counts);
    int64_t surely_too_many =
        s->most_antecedents < INT64_MAX
            ? s->most_antecedents + (counter->n_anchors - counter->fewest_windows)
            : INT64_MAX;
    for (int i = 0; i < n; i++)
        passed |= (uint64_t)(counts[i] <= surely_too_many) << i;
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
    uint64_t free = s->ties.all & ~consequent & ~kept_out, earlier = kept_out;
    int n = 0;
    for (uint64_t rest = free; rest; rest &= rest - 1) {
        grown[n] = consequent | s->ties.drags[pt_lowest_bit(rest)];
        added[n] = rest & -rest;
        n += !(grown[n] & earlier) && grown[n] != s->ties.all &&
             is_allowed(s->walker, &s->ties, grown[n]);
        earlier |= rest & -rest;
    }
    uint64_t passed = try_rules(s, grown, n, cache_whole), failed = 0;
    if (!passed || s->walker->problem->rules->max_consequent == 1)
        return;
    for (int i = 0; i < n; i++)
        failed |= passed >> i & 1 ? 0 : added[i];
    for (; passed; passed &= passed - 1) {
        int i = pt_lowest_bit(passed);
        uint64_t out = kept_out | failed | (free & (added[i] - 1));
        if (s->ties.all & ~grown[i] & ~out)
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
    s.most_antecedents = most_antecedents(node->count, walker->problem->limits.min_confidence);
    for (int32_t x = 0; x < node->length; x++)
        s.ids[x] = node->items[x]->id - node->box->corner;
    find_ties(walker, (pt_itemset){node->items, node->length, node->count}, &s.ties);
    uint64_t least = s.ties.consequent;
    bool cache_whole = node->length < walker->max_length;
    if (!node->is_answer || least == s.ties.all || !is_allowed(walker, &s.ties, least))
        try_rules(&s, NULL, 0, cache_whole);
    else if (!least || try_rules(&s, &least, 1, cache_whole))
        grow_consequent(&s, least, s.ties.antecedent, cache_whole && !least);
}
