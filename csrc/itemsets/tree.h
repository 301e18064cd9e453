/* The search tree of itemsets. It is Eclat's (Zaki), with LCM's test of closedness (Uno, Kiyomi and
 * Arimura), and extended from baskets to grids.
 *
 * An *element* is an item at an offset; in plain baskets it is just an item. An itemset and its
 * shifted copies are one node. Its *pivot*, the first occurrence of its rarest item, is put at the
 * origin, and the other elements lie up to a span away on either side. A node's *anchors* are the
 * points at which that origin can be put so that all elements are present. They are occurrences of
 * the pivot, however large and empty the grid is; in plain baskets they are Eclat's tid-set.
 *
 * A *candidate* is an element with which the itemset is still frequent. It is *open* if the subtree
 * may add it, and *excluded* if an earlier branch or pivot has added it. A candidate's *column* is
 * the bitset of the anchors at which it is present.
 */
#ifndef PT_ITEMSETS_TREE_H
#define PT_ITEMSETS_TREE_H

#include "itemsets/measures/strata.h"
#include "itemsets/top_k.h"
#include "runtime/bits.h"

typedef struct {
    pt_problem base;
    pt_item_index index;
    pt_itemset_limits limits;
    _Atomic double threshold; /* see pt_top_k */
    pt_itemset_kind kind;
    const pt_rule_options *rules;   /* NULL when itemsets are asked for */
    pt_shared_table *shared_counts; /* NULL unless the first search had several workers */
    double antecedents_per_count;   /* 1 / min_confidence, or enough for any count */
    bool has_sides;                 /* some item may stand on one side only */
    bool has_constraints;      /* so, or there is a lead: some itemsets have no allowed split */
    bool has_implications;     /* an element in a consequent may force another into it */
    bool needs_scores;         /* confidence is not all that decides on a rule */
    bool has_one_consequent;   /* only one element may ever stand in a consequent */
    int64_t rarest_consequent; /* the least count of an item that may stand there */
} pt_itemset_problem;

/* Lists of numbers, back to back. */
typedef struct {
    int32_t n_lists;
    int64_t *starts;
    uint32_t *entries;
} pt_lists;

/* A range of packed offsets. Subtracting compares all axes at once: a field that is too low borrows
 * the guard bit above it. */
typedef struct {
    uint64_t low, high;
} pt_packed_range;

/* The bounding box of an itemset's offsets. */
typedef struct {
    pt_packed_range inside, fitting; /* the box itself, and what keeps it within the spans */
    uint32_t corner; /* what to take from an element's id to put the box at offset 0 */
    struct {
        int32_t low, high;
    } along[];
} pt_offset_box;

typedef struct pt_itemset_node {
    /* The itemset: its elements by id, or with at most PT_FEW_ITEMS, NULL and a bitmap of ids. */
    const pt_element **items;
    uint64_t ids[PT_FEW_ITEMS / 64];
    int32_t length, count;
    const pt_offset_box *box;
    bool is_answer;
    int32_t min_count; /* of its candidates. With top_k, it rises as the search goes on */

    /* The open ones come first. The excluded ones are kept only by closed and maximal searches. */
    pt_candidate *candidates;
    int32_t n_open, n_candidates;
    int32_t n_branches;  /* branch i adds candidate i, and excludes those before it */
    bool last_takes_all; /* the last branch adds every candidate from its own on */
    bool is_sorted;      /* else the order of the branches may follow that of the rows */

    /* The data, if a child will need it: bitsets, or else lists both ways. */
    pt_anchors anchors;
    int32_t merge_from; /* merging anchors is tried again with at most so many candidates */
    pt_lists by_anchor, by_candidate;
    int32_t *tally; /* a zero for each candidate */

    /* The walk, which has yet to visit the branches from `next` up to `end`, by `stride`. */
    struct pt_itemset_node *parent, *child;
    pt_mark mark;
    int32_t branch; /* of the parent */
    int64_t next, end, stride;
    double branch_share; /* of the whole search, for the progress bar */
} pt_itemset_node;

/* What one worker keeps while it walks the tree. */
typedef struct {
    pt_worker *worker;
    pt_arena *arena;
    const pt_itemset_problem *problem;
    const pt_item_index *index;
    int32_t n_axes;
    bool has_hierarchy;
    /* What the current pivot's subtree looks for. */
    pt_itemset_kind kind;
    int32_t min_length, max_length;
    int32_t *tally; /* a zero for each extended item, unless they are too many */
    pt_counter counter;
    pt_strata strata;
    pt_top_k top_k;
    pt_rule_bounds bounds;
    int64_t splits_until_preview; /* see `preview_first_branches` */
    bool is_dry_run;              /* it only raises the threshold, and emits nothing */
} pt_itemset_walker;

/* pivot.c, node.c: each fills a node that has only its place in the walk. One that is pruned at
 * once keeps a length of 0. */
void pt_open_pivot(pt_itemset_walker *walker, pt_itemset_node *node, int32_t rank);
void pt_open_branch(pt_itemset_walker *walker, pt_itemset_node *node, const pt_itemset_node *parent,
                    int32_t branch);

/* walk.c */
/* Opens a branch with candidates of at least this count, and returns its node. */
pt_itemset_node *pt_descend(pt_itemset_walker *walker, pt_itemset_node *parent, int32_t branch,
                            int32_t min_count);

/* Records a row that passes the thresholds, and says whether to emit it. */
bool pt_is_wanted_row(pt_itemset_walker *walker, pt_scored row);

/* tasks.c */
/* Gives away unvisited branches on the path from `top` to `bottom`, as long as they are wanted. */
void pt_share_branches(pt_itemset_walker *walker, pt_itemset_node *top,
                       const pt_itemset_node *bottom);
/* Descends from `top` to the task's node, and plans its branches. */
pt_itemset_node *pt_follow_task(pt_itemset_walker *walker, pt_itemset_node *top, pt_task task);

/* validate.c */
bool pt_is_valid_itemset_node(const pt_itemset_walker *walker, const pt_itemset_node *node);

/* node.c */
/* Applies the pruning rules to counted candidates, and orders them. Returns true if a child will
 * need the data. */
bool pt_prune_and_order(pt_itemset_walker *walker, pt_itemset_node *node);
/* Numbers the anchors from 0, and returns room for a column for each candidate. */
uint64_t *pt_new_columns(pt_itemset_walker *walker, pt_itemset_node *node);
/* Cuts the columns down to the anchors. `shifted` ones are the bitmaps of the index. */
void pt_pack_columns(pt_itemset_walker *walker, pt_itemset_node *node, bool shifted);
/* What is left to do once a node has its columns: looking ahead, and merging anchors. */
void pt_finish_columns(pt_itemset_walker *walker, pt_itemset_node *node);
/* The box around another, if there is one, and an element. */
const pt_offset_box *pt_stretch_box(pt_itemset_walker *walker, const pt_offset_box *box,
                                    const pt_element *element);

/* lists.c */
/* The tags that are in at least min_count lists. Their counts stay in `tally`. */
uint32_t *pt_frequent_tags(pt_itemset_walker *walker, pt_lists lists, int32_t min_count,
                           int32_t *tally, int32_t *n_tags);
/* Zeroes the tally, prunes a node whose candidates have tags, and gives it lists or columns. */
void pt_finish_from_lists(pt_itemset_walker *walker, pt_itemset_node *node, pt_lists lists,
                          int32_t *tally, size_t tally_size);
void pt_branch_from_lists(pt_itemset_walker *walker, pt_itemset_node *node,
                          const pt_itemset_node *parent, int32_t branch);

/* splits.c */
/* May the one be in the antecedent of a rule that has the other in its consequent? */
bool pt_may_predict(const pt_itemset_walker *walker, const pt_element *predictor,
                    const pt_element *predicted);
/* Can a rule still come from the itemset with this element, or from a superset? */
bool pt_may_split(const pt_itemset_walker *walker, const pt_itemset_node *node,
                  const pt_element *element);
/* Of candidates that would each fill the itemset, drops those that give no confident rule. */
void pt_drop_unconfident(pt_itemset_walker *walker, pt_itemset_node *node);
/* If no rule can come without one of certain candidates, gives them priority 0 and returns their
 * number; else returns n_open. */
int32_t pt_mark_needed(const pt_itemset_walker *walker, pt_itemset_node *node);
/* Fails the search if an itemset is too long to be split. */
void pt_check_rule_length(const pt_itemset_walker *walker, int32_t length);
void pt_emit_rules(pt_itemset_walker *walker, const pt_itemset_node *node);

static inline int64_t pt_branches_left(const pt_itemset_node *node) {
    return node->next < node->end ? (node->end - node->next + node->stride - 1) / node->stride : 0;
}

static inline void pt_plan_branches(pt_itemset_node *node, int64_t next, int64_t end,
                                    int64_t stride, double share) {
    node->next = next;
    node->end = end;
    node->stride = stride;
    node->branch_share = next < end ? share / (double)pt_branches_left(node) : 0;
}

/* The count of a branch's node, or more if it takes several candidates. */
static inline int32_t pt_branch_count(const pt_itemset_walker *walker, const pt_itemset_node *node,
                                      int32_t branch) {
    const pt_item_index *index = walker->index;
    return node->parent ? node->candidates[branch].count
                        : (int32_t)index->items[branch % index->n_items].present.count;
}

static inline void pt_add_item(pt_itemset_node *node, const pt_element *element) {
    if (node->items)
        node->items[node->length] = element;
    else
        pt_set_bit(node->ids, element->id);
    node->length++;
}

static inline void pt_add_candidate(pt_itemset_node *node, pt_candidate candidate, bool open) {
    pt_candidate *last = &node->candidates[node->n_candidates++];
    *last = candidate;
    if (open) {
        *last = node->candidates[node->n_open];
        node->candidates[node->n_open++] = candidate;
    }
}

/* Lists meet candidates in the order of the input's rows, so ties need the id: tasks rely on this
 * order being the data's alone. */
static inline bool pt_comes_before(const pt_candidate *a, const pt_candidate *b) {
    int64_t first = (int64_t)a->priority << 32 | a->count,
            second = (int64_t)b->priority << 32 | b->count;
    return first < second || (first == second && a->element->id < b->element->id);
}

/* A perfect extension (Borgelt): present at all of the node's anchors, and so at those of its
 * descendants, each of which it would fit: adding it changes neither their count nor their box. */
static inline bool pt_is_perfect(const pt_itemset_node *node, const pt_candidate *candidate) {
    return (candidate->count == node->count) & candidate->inside & !candidate->has_open_relative;
}

static inline bool pt_has_perfect(const pt_itemset_node *node, int32_t from) {
    bool any = false;
    for (int32_t i = from; i < node->n_candidates; i++)
        any |= pt_is_perfect(node, &node->candidates[i]);
    return any;
}

/* Where few anchors hold many candidates, as long baskets do, most candidates are dominated. The
 * order of the rows decides which excluded ones are kept, so their number must play no part here.
 */
static inline bool pt_is_wide(const pt_itemset_walker *walker, const pt_itemset_node *node) {
    return walker->kind != PT_ALL && node->n_open >= PT_LEAST_WIDE &&
           node->n_open >= node->count / PT_WIDE_ANCHORS_EACH;
}

static inline bool pt_has_relatives(const pt_itemset_walker *walker, const pt_element *element) {
    return walker->has_hierarchy && walker->index->items[element->rank].has_relatives;
}

static inline int pt_sides(const pt_itemset_walker *walker, const pt_element *element) {
    return walker->problem->rules->sides[walker->index->items[element->rank].label];
}

static inline bool pt_in_range(pt_packed_range range, uint64_t packed, uint64_t guards) {
    return (((packed | guards) - range.low) & ((range.high | guards) - packed) & guards) == guards;
}

/* Sets `inside`, and returns false if the element would stretch the itemset past a span. */
static inline bool pt_fits(const pt_offset_box *box, uint64_t guards, pt_candidate *candidate) {
    uint64_t packed = candidate->element->packed;
    candidate->inside = pt_in_range(box->inside, packed, guards);
    return pt_in_range(box->fitting, packed, guards);
}

#endif
