/* Given rules on other events: their counts, or the windows in which they occur. */
#include "itemsets/counter.h"

typedef struct {
    pt_problem base;
    pt_item_index index;
    const pt_rule_list *rules;
    bool skip_unknown, occurrences, misses;
} score_problem;

static void prepare(pt_worker *worker) {
    score_problem *p = (score_problem *)worker->problem;
    const pt_events *events = p->index.events;
    int32_t n_places = 1;
    for (int d = 0; d < events->n_axes; d++)
        n_places *= 2 * events->axes[d].span + 1;
    uint8_t *wanted = PT_ZEROS(&worker->arena, uint8_t, events->n_items);
    for (int64_t i = 0; i < p->rules->starts[p->rules->n_rules]; i++) {
        wanted[p->rules->ids[i] / n_places] = true;
        pt_tick_row(worker, i);
    }
    pt_build_index(worker, &p->index,
                   (pt_index_needs){.wanted = wanted,
                                    .windows = true,
                                    .unknowns = p->skip_unknown,
                                    .keys = p->occurrences});
}

static void start(pt_worker *worker) {
    const score_problem *p = (const score_problem *)worker->problem;
    pt_counter *counter = worker->state = PT_TAKE(&worker->arena, pt_counter, 1);
    *counter = pt_new_counter(worker, &p->index, p->skip_unknown);
}

static pt_itemset itemset_of(pt_worker *worker, const score_problem *p, int32_t rule) {
    const pt_item_index *index = &p->index;
    const int32_t *ids = p->rules->ids + p->rules->starts[rule];
    int32_t length = (int32_t)(p->rules->starts[rule + 1] - p->rules->starts[rule]);
    pt_element *elements = PT_TAKE(&worker->arena, pt_element, length);
    const pt_element **items = PT_TAKE(&worker->arena, const pt_element *, length);
    for (int32_t x = 0; x < length; x++) {
        elements[x] = pt_element_at(&worker->arena, index, index->ranks[ids[x] / index->n_places],
                                    ids[x] % index->n_places + index->centre);
        items[x] = &elements[x];
    }
    return (pt_itemset){items, length};
}

static void emit_occurrences(pt_counter *counter, int32_t rule, pt_itemset itemset, uint64_t shown,
                             uint64_t all) {
    int64_t n_shown, n_held, h = 0;
    const int64_t *keys = pt_list_windows(counter, itemset, shown, &n_shown);
    const int64_t *held = pt_list_windows(counter, itemset, all, &n_held);
    for (int64_t i = 0; i < n_shown; i++) {
        int64_t numbers[] = {-rule, keys[i], h < n_held && held[h] == keys[i]};
        h += numbers[2];
        *pt_emit(counter->worker, numbers, (uint32_t[]){1}) = (uint32_t)i;
        pt_tick(counter->worker, 10);
    }
}

static void score(pt_worker *worker, const score_problem *p, int32_t rule) {
    pt_counter *counter = worker->state;
    pt_itemset itemset = itemset_of(worker, p, rule);
    uint64_t all = UINT64_MAX >> (64 - itemset.length);
    uint64_t antecedent = UINT64_MAX >> (64 - (p->rules->splits[rule] - p->rules->starts[rule]));
    if (p->occurrences) {
        emit_occurrences(counter, rule, itemset, p->misses ? antecedent : all, all);
        return;
    }
    int64_t numbers[] = {-rule, pt_count_up_to(counter, itemset, all, INT64_MAX),
                         pt_count_up_to(counter, itemset, antecedent, INT64_MAX),
                         pt_count_up_to(counter, itemset, all & ~antecedent, INT64_MAX),
                         pt_count_windows(counter, itemset)};
    pt_emit(worker, numbers, NULL);
}

/* A task is a range of rules. */
static void run(pt_worker *worker, pt_task task) {
    const score_problem *p = (const score_problem *)worker->problem;
    int32_t rule = task.n_words ? task.words[0] : 0;
    int32_t end = task.n_words ? task.words[1] : p->rules->n_rules;
    for (; rule < end; rule++) {
        double share = 1.0 / p->rules->n_rules;
        while (pt_wanted(worker) && end - rule > 1) {
            int32_t half[] = {rule + (end - rule) / 2, end};
            pt_give(worker, (pt_task){half, 2, share * (end - half[0])});
            end = half[0];
        }
        pt_mark mark = pt_arena_mark(&worker->arena);
        score(worker, p, rule);
        pt_arena_release(&worker->arena, mark);
        pt_tick(worker, 100);
        pt_advance(worker, share);
    }
}

static score_problem *new_problem(const pt_events *events, const pt_rule_list *rules,
                                  bool skip_unknown) {
    static const pt_miner miner = {prepare, start, run};
    score_problem *p = pt_problem_new(sizeof *p, &miner);
    if (p) {
        p->base.layout = (pt_layout){.n_numbers = 5};
        p->index.events = events;
        p->index.vectors = PT_ISA_CHOOSE(pt_itemset_vectors);
        p->rules = rules;
        p->skip_unknown = skip_unknown;
    }
    return p;
}

pt_problem *pt_scores_new(const pt_events *events, const pt_rule_list *rules, bool skip_unknown) {
    return (pt_problem *)new_problem(events, rules, skip_unknown);
}

pt_problem *pt_occurrences_new(const pt_events *events, const pt_rule_list *rules,
                               bool skip_unknown, bool misses) {
    score_problem *p = new_problem(events, rules, skip_unknown);
    if (p) {
        p->base.layout = (pt_layout){.n_numbers = 3, .n_lists = 1};
        p->occurrences = true;
        p->misses = misses;
    }
    return (pt_problem *)p;
}
