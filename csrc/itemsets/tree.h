/* The search tree of itemsets.
 *
 * An itemset and its shifted copies are one node. Its *pivot*, the first occurrence of its rarest
 * item, is put at the origin, and the other elements lie up to a span away on either side. The
 * node's anchors are then occurrences of the pivot, however large and empty the grid is.
 */
#ifndef PT_ITEMSETS_TREE_H
#define PT_ITEMSETS_TREE_H

#include "itemsets/counter.h"

typedef struct {
    pt_problem base;
    pt_item_index index;
    int32_t min_count, max_length;
    pt_itemset_kind kind;
    const pt_rule_options *rules; /* NULL when itemsets are asked for */
    bool has_lead;
    bool restricted; /* some itemsets cannot be split */
} pt_itemset_problem;

/* Lists of numbers, back to back. */
typedef struct {
    int32_t n_lists;
    int64_t *starts;
    uint32_t *entries;
} pt_lists;

typedef struct pt_itemset_node {
    const pt_element **items; /* by id */
    int32_t length, count;
    const int32_t *low, *high; /* the bounding box of their offsets */
    bool is_answer;

    /* Frequent extensions that fit the span. The open ones come first. The others belong to earlier
     * subtrees, and are kept only to tell if an itemset is closed or maximal. */
    pt_candidate *candidates;
    int32_t n_open, n_candidates;
    int32_t n_branches;  /* branch i adds candidate i, and excludes those before it */
    bool last_takes_all; /* the last branch adds every candidate from its own on */

    /* The data, if a child will need it: bitsets, or else lists both ways. */
    pt_anchors anchors;
    pt_lists by_anchor, by_candidate;
    int32_t *tally; /* a zero for each candidate */

    /* The walk. */
    struct pt_itemset_node *parent, *child;
    pt_mark mark;
    int32_t taken;
    int64_t next, end, stride;
    double branch_share;
} pt_itemset_node;

typedef struct {
    pt_worker *worker;
    pt_arena *arena;
    const pt_itemset_problem *problem;
    const pt_item_index *index;
    int32_t n_axes;
    /* What the current pivot's subtree looks for. */
    pt_itemset_kind kind;
    int32_t min_length, max_length;
    int32_t *tally; /* a zero for each extended item, unless they are too many */
    pt_counter counter;
} pt_itemset_walker;

/* pivot.c, node.c: each fills a node that has only its place in the walk. */
void pt_open_pivot(pt_itemset_walker *walker, pt_itemset_node *node, int32_t rank);
void pt_open_branch(pt_itemset_walker *walker, pt_itemset_node *node, const pt_itemset_node *parent,
                    int32_t branch);

/* node.c */
/* Applies the pruning rules to counted candidates, and orders them. Returns true if a child will
 * need the data. */
bool pt_settle(pt_itemset_walker *walker, pt_itemset_node *node);
/* Numbers the anchors from 0, and returns room for a column for each candidate. */
uint64_t *pt_new_columns(pt_itemset_walker *walker, pt_itemset_node *node);
/* Cuts the columns down to the anchors. `shifted` ones are the bitmaps of the index. */
void pt_pack_columns(pt_itemset_walker *walker, pt_itemset_node *node, bool shifted);
/* For a maximal search, once the node has its columns. */
void pt_look_ahead(pt_itemset_walker *walker, pt_itemset_node *node);
/* Sets `inside`, and returns false if the element would stretch the itemset past a span. */
bool pt_fits(const pt_itemset_walker *walker, const pt_itemset_node *node, pt_candidate *candidate);

/* lists.c */
/* The tags that are in at least min_count lists. Their counts stay in `tally`. */
uint32_t *pt_frequent_tags(pt_itemset_walker *walker, pt_lists lists, int32_t *tally,
                           int32_t *n_tags);
/* Zeroes the tally, settles a node whose candidates have tags, and gives it its data. */
void pt_settle_from_lists(pt_itemset_walker *walker, pt_itemset_node *node, pt_lists lists,
                          int32_t *tally, size_t tally_size);
void pt_branch_from_lists(pt_itemset_walker *walker, pt_itemset_node *node,
                          const pt_itemset_node *parent, int32_t branch);

/* splits.c */
/* May the one be in the antecedent of a rule that has the other in its consequent? */
bool pt_may_cause(const pt_itemset_walker *walker, const pt_element *cause,
                  const pt_element *effect);
/* Can a rule still come from the itemset with this element, or from a superset? */
bool pt_may_split(const pt_itemset_walker *walker, const pt_itemset_node *node,
                  const pt_element *element);
/* If no rule can come without one of certain candidates, gives them turn 0 and returns their
 * number; else returns n_open. */
int32_t pt_mark_needed(const pt_itemset_walker *walker, pt_itemset_node *node);
void pt_emit_rules(pt_itemset_walker *walker, const pt_itemset_node *node);

static inline void pt_add_candidate(pt_itemset_node *node, pt_candidate candidate, bool open) {
    pt_candidate *last = &node->candidates[node->n_candidates++];
    *last = candidate;
    if (open) {
        *last = node->candidates[node->n_open];
        node->candidates[node->n_open++] = candidate;
    }
}

/* Present at all of the node's anchors, and so at those of its descendants, each of which it would
 * fit: adding it changes neither their count nor their box. */
static inline bool pt_is_perfect(const pt_itemset_node *node, const pt_candidate *candidate) {
    return (candidate->count == node->count) & candidate->inside;
}

static inline int pt_sides(const pt_itemset_walker *walker, const pt_element *element) {
    return walker->problem->rules->sides[walker->index->items[element->rank].label];
}

/* What to take from an element's id to put the corner of the node's box at offset 0. */
static inline uint32_t pt_corner(const pt_itemset_walker *walker, const pt_itemset_node *node) {
    int32_t place = walker->index->centre;
    for (int d = 0; d < walker->n_axes; d++)
        place += node->low[d] * walker->index->place_strides[d];
    return (uint32_t)place;
}

#endif
