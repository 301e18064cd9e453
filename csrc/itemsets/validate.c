/* What must hold of the index and of each node. Only asserts call these. */
#include "itemsets/tree.h"

#include "runtime/bits.h"

#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return false;                                                                          \
    } while (0)

static bool is_valid_point_set(const pt_item_index *index, const pt_point_set *set) {
    REQUIRE(!set->bits || pt_count_both(set->bits, set->bits, index->n_words) == set->count);
    for (int64_t i = 0; set->keys && i < set->count; i++) {
        REQUIRE(set->keys[i] > (i ? set->keys[i - 1] : -1) && set->keys[i] < index->volume);
        REQUIRE(!set->bits || pt_has_bit(set->bits, (size_t)set->keys[i]));
    }
    return true;
}

/* Points ascend, and each lists its ranks once, highest first. */
static bool has_valid_points(const pt_item_index *index) {
    const int32_t *starts = index->point_starts;
    REQUIRE(starts[0] == 0 && starts[index->n_points] == index->n_cells);
    for (int32_t point = 0; point < index->n_points; point++) {
        REQUIRE(!point || index->point_keys[point - 1] < index->point_keys[point]);
        REQUIRE(starts[point] < starts[point + 1]);
        for (int32_t i = starts[point] + 1; i < starts[point + 1]; i++)
            REQUIRE(index->point_ranks[i - 1] > index->point_ranks[i]);
    }
    return true;
}

bool pt_is_valid_item_index(const pt_item_index *index) {
    for (int32_t rank = 0; rank < index->n_items; rank++) {
        const pt_item *item = &index->items[rank];
        REQUIRE(index->ranks[item->label] == rank && is_valid_point_set(index, &item->present));
        REQUIRE(!item->known->unknown || is_valid_point_set(index, item->known->unknown));
        REQUIRE(item->present.bits || (index->listed && !pt_is_dense(index, &item->present)));
        REQUIRE(!rank || (item[-1].present.count <= item->present.count &&
                          (item->present.bits || !item[-1].present.bits)));
        for (int64_t i = 0; item->n_later && i < item->present.count; i++)
            REQUIRE(index->point_ranks[index->point_starts[item->points[i]] + item->n_later[i]] ==
                    rank);
    }
    return !index->listed || has_valid_points(index);
}

/* The elements ascend, and the box is the smallest around them and within the spans. */
static bool has_valid_items(const pt_itemset_walker *walker, const pt_itemset_node *node) {
    if (!node->items)
        return pt_count_both(node->ids, node->ids, PT_FEW_ITEMS / 64) == node->length;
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
    REQUIRE(!anchors->bits || walker->index->loops->count(anchors, anchors->bits) == node->count);
    for (int32_t i = 0; node->n_branches && i < node->n_candidates; i++) {
        pt_candidate c = node->candidates[i];
        REQUIRE(node->min_count <= c.count && c.count <= node->count);
        REQUIRE(pt_fits(node->box, walker->index->guards, &c) &&
                c.inside == node->candidates[i].inside);
        REQUIRE(!anchors->bits || walker->index->loops->count(anchors, c.column) == c.count);
        REQUIRE(!node->is_sorted || !i || i >= node->n_open ||
                pt_comes_before(&node->candidates[i - 1], &c));
    }
    return true;
}
