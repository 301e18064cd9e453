/* Counts the sides of a rule over its windows, from the index alone.
 *
 * No table of all itemsets is needed, so any thread or shard can finish its own rules. Many rules
 * share a side, so recent counts are remembered.
 */
#ifndef PT_ITEMSETS_COUNTER_H
#define PT_ITEMSETS_COUNTER_H

#include "itemsets/index.h"

typedef struct {
    const pt_element *const *items;
    int32_t length; /* at most PT_MAX_RULE_LENGTH */
} pt_itemset;

typedef struct {
    pt_worker *worker;
    const pt_item_index *index;
    bool skip_unknown;
    bool all_known; /* every anchor is a window of every rule */
    struct pt_memo *memos;
    size_t n_memos;
    int64_t n_anchors;
} pt_counter;

pt_counter pt_new_counter(pt_worker *worker, const pt_item_index *index, bool skip_unknown);

/* The number of windows at which the elements in the mask `side` are present. If that is above
 * `most`, any number above `most`. */
int64_t pt_count_up_to(pt_counter *counter, pt_itemset itemset, uint64_t side, int64_t most);
int64_t pt_count_windows(pt_counter *counter, pt_itemset itemset);

/* The keys of the origin at those windows, ascending, in the worker's arena. Needs listed keys. */
int64_t *pt_list_windows(pt_counter *counter, pt_itemset itemset, uint64_t side, int64_t *n_keys);

#endif
