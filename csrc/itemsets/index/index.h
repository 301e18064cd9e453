/* Events arranged for mining: where each item is, and which items are at each point. */
#ifndef PT_ITEMSETS_INDEX_H
#define PT_ITEMSETS_INDEX_H

#include "itemsets/api.h"
#include "itemsets/index/bitsets.h"
#include "runtime/miner.h"

enum { PT_ROWS_PER_TICK = 1024 }; /* some microseconds */

/* A set of points, as ascending keys, as a bitmap with a margin on both sides, or as both. */
typedef struct pt_point_set {
    uint32_t id; /* from 0 for the most frequent item's; the grid and the unknowns follow */
    int64_t count;
    int64_t *keys;
    uint64_t *bits;
    /* A set of known points has no keys or count: it is the grid, less any `unknown` ones. */
    bool of_known;
    const struct pt_point_set *unknown;
} pt_point_set;

/* An item at an offset from some origin. */
typedef struct pt_element {
    uint32_t id;   /* that of the extended item, were the origin at the window's centre */
    int32_t rank;  /* of the item */
    int32_t place; /* less the centre's */
    int64_t shift; /* in keys */
    const int32_t *offsets;
    uint64_t packed; /* the offsets plus their spans, side by side: see pt_packed_range */
} pt_element;

typedef struct {
    int32_t label;
    pt_element at_origin;
    pt_point_set present;
    const pt_point_set *known;
    bool shares_known; /* with an item of lower rank */
    int32_t *points;   /* where it is present, as numbers of listed points */
    int32_t *n_later;  /* at each of those, the items of higher rank; NULL on a grid */
    /* Its ancestors and descendants: if it has any, and the ranks of those that rank higher. */
    bool has_relatives;
    int32_t n_later_relatives, *later_relatives;
} pt_item;

typedef struct {
    const pt_events *events;
    const pt_bitset_loops *loops;
    int64_t volume;  /* all keys are below it */
    int64_t n_cells; /* at which its items are present */
    size_t n_words;
    int32_t n_places, centre, place_strides[PT_MAX_AXES];
    uint64_t units[PT_MAX_AXES],
        guards; /* of packed offsets: each field's 1, and the bit above each */
    int64_t
        reach[PT_MAX_AXES + 1]; /* the largest shift along this level's axis and those inside it */

    int32_t n_items;
    pt_item *items; /* by rank: the rarest first */
    int32_t *ranks; /* by label; negative for an item left out */
    pt_point_set grid;

    /* Unless bitmaps serve every item: the points that hold an item, and the ranks at each, highest
     * first. Ranks may be read PT_RANKS_AT_ONCE at a time. */
    bool listed;
    int32_t n_points;
    int64_t *point_keys;
    int32_t *point_starts, *point_ranks;
} pt_item_index;

typedef struct {
    int32_t min_count;
    const uint8_t *wanted; /* by label; NULL for all */
    bool windows;          /* will windows be counted? */
    bool unknowns;         /* and do unknown cells matter to them? */
    bool keys;             /* list keys even if every item is dense */
} pt_index_needs;

/* Builds the index in the problem's arena. `events` and `loops` must be set. */
void pt_build_index(pt_worker *worker, pt_item_index *index, pt_index_needs needs);

/* Fills the listed points, and the keys of each set that `sets_by_kind` points to. */
void pt_list_points(pt_worker *worker, pt_item_index *index, pt_point_set *const *sets_by_kind,
                    bool with_keys);

pt_element pt_element_at(pt_arena *arena, const pt_item_index *index, int32_t rank, int32_t place);
bool pt_is_valid_item_index(const pt_item_index *index);
bool pt_on_grid(const pt_item_index *index, int64_t key);

static inline const pt_axis *pt_axis_at(const pt_item_index *index, int level) {
    return &index->events->axes[index->events->nesting[level]];
}

static inline bool pt_is_dense(const pt_item_index *index, const pt_point_set *set) {
    return set->count > index->volume / PT_DENSE_FROM;
}

/* Is one an ancestor of the other, at the same offset? Then no itemset may hold both. */
static inline bool pt_are_relatives(const pt_item_index *index, const pt_element *a,
                                    const pt_element *b) {
    const pt_item *earlier = &index->items[a->rank < b->rank ? a->rank : b->rank];
    int32_t later = a->rank < b->rank ? b->rank : a->rank;
    for (int32_t i = 0; i < earlier->n_later_relatives; i++)
        if (earlier->later_relatives[i] == later)
            return a->place == b->place;
    return false;
}

/* A row's *kind* is its item and its state, as one number. */
static inline size_t pt_row_kind(const pt_events *events, int64_t row) {
    return 3 * (size_t)events->items[row] + events->states[row];
}

/* Writes the keys of up to PT_ROWS_PER_TICK rows from `start`, and returns their number. */
int64_t pt_row_keys(pt_worker *worker, const pt_events *events, int64_t start, int64_t *keys);

/* The first position whose key is at least `key`, or n. This is a galloping search, which is quick
 * if that is near `from`. */
static inline int64_t pt_seek(const int64_t *keys, int64_t n, int64_t from, int64_t key) {
    int64_t low = from - 1, high = from;
    for (int64_t step = 1; high < n && keys[high] < key; step *= 2) {
        low = high;
        high = high + step < n ? high + step : n;
    }
    for (int64_t step = 1; low >= 0 && keys[low] >= key; step *= 2) {
        high = low;
        low = low - step >= 0 ? low - step : -1;
    }
    while (high - low > 1) {
        int64_t middle = low + (high - low) / 2;
        if (keys[middle] < key)
            low = middle;
        else
            high = middle;
    }
    return high;
}

/* Ticks for a loop over rows, without a call for each. */
static inline void pt_tick_row(pt_worker *worker, int64_t row) {
    if (row % PT_ROWS_PER_TICK == 0)
        pt_tick(worker, 4 * PT_ROWS_PER_TICK);
}

#endif
