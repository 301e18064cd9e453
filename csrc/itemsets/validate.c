/* What must hold of the index and of each node. Only asserts call these. */
#include "itemsets/tree.h"

#include "runtime/bits.h"

#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return false;                                                                          \
    } while (0)

/* The elements ascend, and the box is the smallest around them and within the spans. */
static bool has_valid_items(const pt_itemset_walker *walker, const pt_itemset_node *node) {
    for (int32_t i = 1; i < node->length; i++)
        REQUIRE(node->items[i - 1]->id < node->items[i]->id);
    for (int d = 0; d < walker->n_axes; d++) {
        int32_t low = INT32_MAX, high = INT32_MIN;
        for (int32_t i = 0; i < node->length; i++) {
            low = node->items[i]->offsets[d] < low ? node->items[i]->offsets[d] : low;
            high = node->items[i]->offsets[d] > high ? node->items[i]->offsets[d] : high;
        }
        REQUIRE(low == node->box->along[d].low && high == node->box->along[d].high);
        REQUIRE(high - low <= walker->index->events->axes[d].span);
    }
    return true;
}

bool pt_is_valid_itemset_node(const pt_itemset_walker *walker, const pt_itemset_node *node) {
    REQUIRE(node->length >= 1 && has_valid_items(walker, node));
    REQUIRE(node->count >= node->min_count && node->min_count >= walker->problem->limits.min_count);
    REQUIRE(0 <= node->n_branches && node->n_branches <= node->n_open);
    REQUIRE(node->n_open <= node->n_candidates);
    const pt_anchors *anchors = &node->anchors;
    REQUIRE(!anchors->bits ||
            pt_count_both(anchors->bits, anchors->bits, anchors->n_words) == node->count);
    for (int32_t i = 0; node->n_branches && i < node->n_candidates; i++) {
        pt_candidate c = node->candidates[i];
        REQUIRE(node->min_count <= c.count && c.count <= node->count);
        REQUIRE(pt_fits(node->box, walker->index->guards, &c) &&
                c.inside == node->candidates[i].inside);
        REQUIRE(!anchors->bits ||
                pt_count_both(anchors->bits, c.column, anchors->n_words) == c.count);
        REQUIRE(!node->is_sorted || !i || i >= node->n_open ||
                pt_comes_before(&node->candidates[i - 1], &c));
    }
    return true;
}
