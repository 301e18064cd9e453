/* Walks the tree of itemsets depth first, and shares it out.
 *
 * A task is the branch taken at each level down to a node, then the first, the end and the stride
 * of the branches to visit there. Branches are ordered by the data alone, so any process can follow
 * the path.
 */
#include "itemsets/tree.h"

enum { RANGE_WORDS = 3, LEAST_TALLY = 1 << 16, FEW_CANDIDATES = 16 };

static void prepare(pt_worker *worker) {
    pt_itemset_problem *p = (pt_itemset_problem *)worker->problem;
    pt_index_needs needs = {.min_count = p->min_count};
    if (p->rules) {
        needs.wanted = p->rules->sides;
        needs.windows = true;
        needs.unknowns = p->rules->skip_unknown;
    }
    pt_build_index(worker, &p->index, needs);
    if (!p->rules)
        return;
    for (int d = 0; d < p->index.events->n_axes; d++)
        p->has_lead |= p->rules->leads[d] >= 0;
    p->restricted = p->has_lead;
    for (int32_t rank = 0; rank < p->index.n_items; rank++)
        p->restricted |=
            p->rules->sides[p->index.items[rank].label] != (PT_IN_ANTECEDENT | PT_IN_CONSEQUENT);
}

static void start(pt_worker *worker) {
    const pt_itemset_problem *p = (const pt_itemset_problem *)worker->problem;
    pt_itemset_walker *walker = worker->state = PT_TAKE(&worker->arena, pt_itemset_walker, 1);
    *walker = (pt_itemset_walker){.worker = worker,
                                  .arena = &worker->arena,
                                  .problem = p,
                                  .index = &p->index,
                                  .n_axes = p->index.events->n_axes};
    int64_t n_codes = (int64_t)p->index.n_items * p->index.n_places;
    if (p->index.listed && n_codes <= LEAST_TALLY + 4 * p->index.events->n_rows)
        walker->tally = PT_ZEROS(walker->arena, int32_t, n_codes);
    if (p->rules)
        walker->counter = pt_new_counter(worker, &p->index, p->rules->skip_unknown);
}

/* An itemset of the greatest length allowed has no superset, so it is closed and maximal. Those
 * are listed in a second round of the pivots, and the first round prunes as if it had no limit. */
static int64_t n_roots(const pt_itemset_problem *p) {
    int64_t n = p->index.n_items;
    return p->kind != PT_ALL && p->max_length <= n * p->index.n_places ? 2 * n : n;
}

static void open_root(pt_itemset_walker *walker, pt_itemset_node *node, int32_t root) {
    const pt_itemset_problem *p = walker->problem;
    bool second_round = root >= p->index.n_items;
    walker->kind = second_round ? PT_ALL : p->kind;
    walker->min_length = second_round ? p->max_length : p->rules ? 2 : 1;
    walker->max_length = p->max_length - (walker->kind != PT_ALL);
    pt_open_pivot(walker, node, root % p->index.n_items);
}

static pt_itemset_node *descend(pt_itemset_walker *walker, pt_itemset_node *parent,
                                int32_t branch) {
    pt_mark mark = pt_arena_mark(walker->arena);
    pt_itemset_node *node = parent->child = PT_TAKE(walker->arena, pt_itemset_node, 1);
    node->parent = parent;
    node->mark = mark;
    node->n_open = node->n_candidates = node->n_branches = 0;
    node->last_takes_all = false;
    node->anchors.bits = NULL;
    parent->taken = branch;
    if (parent->parent)
        pt_open_branch(walker, node, parent, branch);
    else
        open_root(walker, node, branch);
    pt_tick(walker->worker, 40 + node->length);
    return node;
}

static void emit_itemset(pt_itemset_walker *walker, const pt_itemset_node *node) {
    int64_t count = node->count;
    uint32_t length = (uint32_t)node->length, corner = pt_corner(walker, node);
    uint32_t *ids = pt_emit(walker->worker, &count, &length);
    for (uint32_t i = 0; i < length; i++)
        ids[i] = node->items[i]->id - corner;
}

/* A candidate that is present wherever the itemset is, and that the itemset may predict. */
static const pt_element *sure_effect(const pt_itemset_walker *walker, const pt_itemset_node *node) {
    for (const pt_candidate *c = node->candidates; c < node->candidates + node->n_open; c++) {
        bool sure = c->count == node->count;
        for (int32_t i = 0; sure && i < node->length; i++)
            sure = pt_may_cause(walker, node->items[i], c->element);
        if (sure)
            return c->element;
    }
    return NULL;
}

/* Every subset of the perfect candidates extends the itemset to a frequent one. As the antecedent
 * of a sure effect, that gives a rule of confidence 1. */
static void announce_rows(pt_itemset_walker *walker, const pt_itemset_node *node) {
    const pt_element *effect = NULL;
    if (walker->problem->rules && !(effect = sure_effect(walker, node)))
        return;
    int32_t n_free = 0, length = node->length + (effect != NULL);
    for (const pt_candidate *c = node->candidates; c < node->candidates + node->n_open; c++)
        n_free += pt_is_perfect(node, c) &&
                  (!effect || (c->element != effect && pt_may_cause(walker, c->element, effect)));
    double n_subsets = 1;
    for (int32_t k = 0; k <= n_free && length + k <= walker->max_length; k++) {
        if (length + k >= walker->min_length)
            pt_expect(walker->worker, n_subsets, length + k);
        n_subsets *= (double)(n_free - k) / (k + 1);
    }
}

static void visit(pt_itemset_walker *walker, const pt_itemset_node *node) {
    if (node->is_answer && walker->problem->rules)
        pt_emit_rules(walker, node);
    else if (node->is_answer)
        emit_itemset(walker, node);
    if (walker->kind == PT_ALL && node->n_branches && node->n_open > FEW_CANDIDATES)
        announce_rows(walker, node);
}

static int64_t n_left(const pt_itemset_node *node) {
    return node->next < node->end ? (node->end - node->next + node->stride - 1) / node->stride : 0;
}

static void plan_branches(pt_itemset_node *node, int64_t next, int64_t end, int64_t stride,
                          double share) {
    node->next = next;
    node->end = end;
    node->stride = stride;
    node->branch_share = next < end ? share / (double)n_left(node) : 0;
}

/* Gives away the node's unvisited branches, or every other one of them. */
static void give(pt_itemset_walker *walker, const pt_itemset_node *top, pt_itemset_node *node,
                 int32_t depth, bool half) {
    pt_mark mark = pt_arena_mark(walker->arena);
    int32_t *words = PT_TAKE(walker->arena, int32_t, depth + RANGE_WORDS), n = 0;
    for (; top != node; top = top->child)
        words[n++] = top->taken;
    int64_t before = n_left(node), stride = half ? 2 * node->stride : node->stride;
    words[n++] = (int32_t)node->next;
    words[n++] = (int32_t)node->end;
    words[n++] = (int32_t)(stride < node->end ? stride : node->end);
    node->next = half ? node->next + node->stride : node->end;
    node->stride = stride;
    double share = node->branch_share * (double)(before - n_left(node));
    pt_give(walker->worker, (pt_task){words, n, share});
    pt_arena_release(walker->arena, mark);
}

/* Neighbouring branches are of like size, so alternate ones make an even split. That keeps the
 * tasks few, which matters since each has to follow its path again. */
static void share_out(pt_itemset_walker *walker, pt_itemset_node *top,
                      const pt_itemset_node *bottom) {
    pt_itemset_node *node = top;
    for (int32_t depth = 0; pt_wanted(walker->worker); node = node->child, depth++) {
        if (n_left(node) > 1)
            give(walker, top, node, depth, true);
        if (n_left(node) && pt_wanted(walker->worker))
            give(walker, top, node, depth, false);
        if (node == bottom)
            return;
    }
}

static void run(pt_worker *worker, pt_task task) {
    pt_itemset_walker *walker = worker->state;
    pt_itemset_node top = {0}, *node = &top;
    for (int64_t i = 0; i + RANGE_WORDS < task.n_words; i++) {
        plan_branches(node, 0, 0, 1, 0);
        node = descend(walker, node, task.words[i]);
    }
    if (task.n_words) {
        const int32_t *range = task.words + task.n_words - RANGE_WORDS;
        plan_branches(node, range[0], range[1], range[2], task.share);
    } else {
        plan_branches(node, 0, n_roots(walker->problem), 1, task.share);
    }
    while (node != &top || top.next < top.end) {
        if (node->next >= node->end) {
            pt_mark mark = node->mark;
            node = node->parent;
            pt_arena_release(walker->arena, mark);
            continue;
        }
        int32_t branch = (int32_t)node->next;
        node->next += node->stride;
        if (pt_wanted(worker))
            share_out(walker, &top, node);
        double share = node->branch_share;
        node = descend(walker, node, branch);
        visit(walker, node);
        plan_branches(node, 0, node->n_branches, 1, share);
        if (!node->n_branches)
            pt_advance(worker, share);
    }
}

static pt_itemset_problem *new_problem(const pt_events *events, int32_t min_count,
                                       int32_t max_length, pt_layout layout) {
    static const pt_miner miner = {prepare, start, run};
    pt_itemset_problem *p = pt_problem_new(sizeof *p, &miner);
    if (p) {
        p->base.layout = layout;
        p->index.events = events;
        p->index.vectors = PT_ISA_CHOOSE(pt_itemset_vectors);
        p->min_count = min_count;
        p->max_length = max_length;
    }
    return p;
}

pt_problem *pt_itemsets_new(const pt_events *events, int32_t min_count, int32_t max_length,
                            pt_itemset_kind kind) {
    pt_itemset_problem *p =
        new_problem(events, min_count, max_length, (pt_layout){.n_numbers = 1, .n_lists = 1});
    if (p)
        p->kind = kind;
    return (pt_problem *)p;
}

pt_problem *pt_rules_new(const pt_events *events, int32_t min_count, int32_t max_length,
                         const pt_rule_options *options) {
    pt_itemset_problem *p =
        new_problem(events, min_count, max_length, (pt_layout){.n_numbers = 4, .n_lists = 2});
    if (p)
        p->rules = options;
    return (pt_problem *)p;
}
