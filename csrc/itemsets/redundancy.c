/* Finds the rules that a shorter one matches, by looking for subsets in a trie of all rules.
 *
 * A rule's path is its consequent, a separator, then its antecedent. Edges live in a hash table.
 */
#include "itemsets/api.h"
#include "runtime/miner.h"

enum { SEPARATOR = -1 };

typedef struct {
    pt_problem base;
    const pt_rule_list *rules;
    const double *confidences;
    double margin;
    uint8_t *redundant;
} redundancy_problem;

/* A node is known by its slot, and the root by the slot past the last. */
typedef struct {
    int64_t parent; /* its slot plus one; 0 in an empty slot */
    int32_t id;
    int32_t own, best; /* the most confident rule that ends here, and here or below; plus one */
} trie_node;

typedef struct {
    pt_worker *worker;
    const double *confidences;
    trie_node *nodes;
    int64_t n_slots; /* a power of two */
} trie;

/* The child's slot, which is empty if there is none. */
static int64_t find_child(const trie *t, int64_t parent, int32_t id) {
    uint64_t hash = ((uint64_t)parent * 0xff51afd7ed558ccd + (uint32_t)id) * 0x9e3779b97f4a7c15;
    int64_t slot = (int64_t)(hash >> 24) & (t->n_slots - 1);
    while (t->nodes[slot].parent &&
           (t->nodes[slot].parent != parent + 1 || t->nodes[slot].id != id))
        slot = (slot + 1) & (t->n_slots - 1);
    pt_tick(t->worker, 30);
    return slot;
}

static bool reaches(const trie *t, int32_t rule_plus_one, double confidence) {
    return rule_plus_one && t->confidences[rule_plus_one - 1] >= confidence;
}

static int64_t add_child(const trie *t, int64_t parent, int32_t id, int32_t rule) {
    int64_t slot = find_child(t, parent, id);
    trie_node *node = &t->nodes[slot];
    node->parent = parent + 1;
    node->id = id;
    if (!reaches(t, node->best, t->confidences[rule]))
        node->best = rule + 1;
    return slot;
}

/* Returns the node at which the antecedents of the rule's consequent begin. */
static int64_t add_rule(const trie *t, const pt_rule_list *rules, int32_t rule) {
    int64_t slot = t->n_slots;
    for (int64_t i = rules->splits[rule]; i < rules->starts[rule + 1]; i++)
        slot = add_child(t, slot, rules->ids[i], rule);
    int64_t fork = slot = add_child(t, slot, SEPARATOR, rule);
    for (int64_t i = rules->starts[rule]; i < rules->splits[rule]; i++)
        slot = add_child(t, slot, rules->ids[i], rule);
    if (!reaches(t, t->nodes[slot].own, t->confidences[rule]))
        t->nodes[slot].own = rule + 1;
    return fork;
}

/* Does a rule this confident lie below `slot`, along some of the ids? `proper` says that one has
 * been skipped already. */
static bool has_subset(const trie *t, int64_t slot, const int32_t *ids, int64_t n, bool proper,
                       double confidence) {
    for (int64_t i = n; i-- > 0;) {
        int64_t child = find_child(t, slot, ids[i]);
        if (!reaches(t, t->nodes[child].best, confidence))
            continue;
        bool skipped = proper || i > 0;
        if (((skipped || i + 1 < n) && reaches(t, t->nodes[child].own, confidence)) ||
            has_subset(t, child, ids + i + 1, n - i - 1, skipped, confidence))
            return true;
    }
    return false;
}

static void run(pt_worker *worker, pt_task task) {
    (void)task;
    const redundancy_problem *p = (const redundancy_problem *)worker->problem;
    const pt_rule_list *rules = p->rules;
    int64_t most_nodes = rules->starts[rules->n_rules] + rules->n_rules;
    trie t = {worker, p->confidences, NULL, 2};
    while (t.n_slots <= most_nodes + most_nodes / 8)
        t.n_slots *= 2;
    t.nodes = PT_ZEROS(&worker->arena, trie_node, t.n_slots);
    int64_t *forks = PT_TAKE(&worker->arena, int64_t, rules->n_rules);
    for (int32_t rule = 0; rule < rules->n_rules; rule++)
        forks[rule] = add_rule(&t, rules, rule);
    for (int32_t rule = 0; rule < rules->n_rules; rule++)
        p->redundant[rule] = has_subset(&t, forks[rule], rules->ids + rules->starts[rule],
                                        rules->splits[rule] - rules->starts[rule], false,
                                        p->confidences[rule] - p->margin);
}

pt_problem *pt_redundancy_new(const pt_rule_list *rules, const double *confidences, double margin,
                              uint8_t *redundant) {
    static const pt_miner miner = {.run = run};
    redundancy_problem *p = pt_problem_new(sizeof *p, &miner);
    if (p) {
        p->rules = rules;
        p->confidences = confidences;
        p->margin = margin;
        p->redundant = redundant;
    }
    return (pt_problem *)p;
}
