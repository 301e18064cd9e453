/* Ranks the items, and draws the bitmaps that the rows can pay for. */
#include "itemsets/index/index.h"

#include "runtime/bits.h"

#include <stdlib.h>

static void measure_window(pt_item_index *index) {
    const pt_events *events = index->events;
    index->volume = events->n_groups * events->group_stride;
    index->n_words = pt_words_for((size_t)index->volume);
    index->n_places = 1;
    for (int d = events->n_axes; d-- > 0;) {
        index->place_strides[d] = index->n_places;
        index->n_places *= 2 * events->axes[d].span + 1;
    }
    index->centre = index->n_places / 2;
    uint64_t bit = 1;
    for (int d = 0; d < events->n_axes; d++, bit *= 2) {
        for (index->units[d] = bit; bit <= index->units[d] * 2 * (uint64_t)events->axes[d].span;)
            bit *= 2;
        index->guards |= bit;
    }
    index->reach[events->n_axes] = 0;
    for (int level = events->n_axes; level-- > 0;) {
        const pt_axis *axis = pt_axis_at(index, level);
        index->reach[level] = index->reach[level + 1] + axis->span * axis->stride;
    }
}

static int ascending(const void *a, const void *b) {
    int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return (x > y) - (x < y);
}

static void rank_items(pt_worker *worker, pt_item_index *index, pt_index_needs needs,
                       const int32_t *n_rows_of) {
    int32_t n_labels = index->events->n_items, n = 0;
    int64_t *order = PT_TAKE(&worker->arena, int64_t, n_labels);
    index->ranks = PT_TAKE(&worker->problem->arena, int32_t, n_labels);
    for (int32_t label = 0; label < n_labels; label++) {
        int64_t count = n_rows_of[3 * (size_t)label + PT_PRESENT];
        index->ranks[label] = -1;
        if (count >= needs.min_count && (!needs.wanted || needs.wanted[label]))
            order[n++] = count << 32 | label;
    }
    qsort(order, (size_t)n, sizeof *order, ascending);
    index->grid.id = (uint32_t)(index->n_items = n);
    index->items = PT_TAKE(&worker->problem->arena, pt_item, n);
    for (int32_t rank = 0; rank < n; rank++) {
        int32_t label = (int32_t)(order[rank] & INT32_MAX);
        index->ranks[label] = rank;
        index->n_cells += order[rank] >> 32;
        index->items[rank] = (pt_item){
            .label = label,
            .present = {.id = (uint32_t)(n - 1 - rank), .count = order[rank] >> 32},
            .known = &index->grid,
        };
        index->items[rank].at_origin =
            pt_element_at(&worker->problem->arena, index, rank, index->centre);
    }
}

/* Lists each pair of relatives under the rarer one. That is the descendant, unless the two tie, so
 * a list is about as long as the hierarchy is deep. The first pass counts, and the second fills. */
static void list_relatives(pt_worker *worker, pt_item_index *index) {
    const pt_events *events = index->events;
    int32_t *next = PT_TAKE(&worker->problem->arena, int32_t, events->n_ancestry);
    for (int pass = 0; pass < 2; pass++) {
        for (pt_item *item = index->items; item < index->items + index->n_items; item++) {
            item->later_relatives = next;
            next += item->n_later_relatives;
            item->n_later_relatives = 0;
        }
        for (int64_t i = 0; i < events->n_ancestry; i++) {
            int32_t a = index->ranks[events->ancestry[2 * i]];
            int32_t b = index->ranks[events->ancestry[2 * i + 1]];
            pt_tick_row(worker, i);
            if (a < 0 || b < 0)
                continue;
            index->items[a].has_relatives = index->items[b].has_relatives = true;
            pt_item *earlier = &index->items[a < b ? a : b];
            earlier->later_relatives[earlier->n_later_relatives++] = a < b ? b : a;
        }
    }
}

/* Room for any shift and for reading a vector on, in whole vectors so that bitmaps stay aligned. */
static size_t margin_words(const pt_item_index *index) {
    size_t reach = (size_t)index->reach[0];
    return reach ? (reach / 64 / PT_WIDEST_WORDS + 2) * PT_WIDEST_WORDS : 0;
}

static size_t bitmap_words(const pt_item_index *index) {
    return (index->n_words / PT_WIDEST_WORDS + 1) * PT_WIDEST_WORDS + 2 * margin_words(index);
}

static uint64_t *new_bitmap(pt_worker *worker, const pt_item_index *index) {
    pt_tick(worker, (int64_t)index->n_words);
    return PT_ZEROS(&worker->problem->arena, uint64_t, bitmap_words(index)) + margin_words(index);
}

/* Compares the nanoseconds that counting each antecedent item with each consequent item would take.
 * Runs are drawn 64 cells at a time, but listed cell by cell, so long ones are better left unlisted
 * even if some are rare. */
static bool runs_favour_bitmaps(const pt_item_index *index, const uint8_t *sides) {
    double n = index->n_items, n_cells = 0, n_antecedents = 0;
    for (const pt_item *item = index->items; item < index->items + index->n_items; item++) {
        n_cells += (double)item->present.count;
        n_antecedents += sides ? sides[item->label] == PT_IN_ANTECEDENT : 0.5;
    }
    double per_word =
        PT_NS_PER_WORD_DRAWN * n + PT_NS_PER_WORD_COUNTED * n_antecedents * (n - n_antecedents);
    return per_word * (double)bitmap_words(index) <
           n_cells *
               (PT_NS_PER_CELL_LISTED + PT_NS_PER_PAIR_OF_CELLS * n_cells / (double)index->volume);
}

/* How many items the cells can pay a bitmap for. Any of them speeds up counting a rule's sides, but
 * the tree has a use for those of sparse items only if all have one. */
static int64_t count_bitmaps(const pt_item_index *index, pt_index_needs needs) {
    int64_t n = PT_BITMAP_WORDS_PER_CELL * index->n_cells / (int64_t)bitmap_words(index);
    return !index->listed || n >= index->n_items ? index->n_items
           : needs.windows                       ? n / PT_SPARSE_BITMAPS_DIVISOR
                                                 : 0;
}

/* Gives each row's kind its set, and the most frequent items their bitmaps. */
static pt_point_set **make_point_sets(pt_worker *worker, pt_item_index *index, pt_index_needs needs,
                                      const int32_t *n_rows_of) {
    pt_point_set **sets =
        PT_ZEROS(&worker->arena, pt_point_set *, 3 * (size_t)index->events->n_items);
    int64_t n_bitmaps = count_bitmaps(index, needs);
    for (int32_t rank = index->n_items; rank-- > 0;) {
        pt_item *item = &index->items[rank];
        size_t kinds = 3 * (size_t)item->label;
        sets[kinds + PT_PRESENT] = &item->present;
        if (n_bitmaps-- > 0 || pt_is_dense(index, &item->present))
            item->present.bits = new_bitmap(worker, index);
        if (!needs.unknowns || !n_rows_of[kinds + PT_UNKNOWN])
            continue;
        pt_point_set *pair = PT_TAKE(&worker->problem->arena, pt_point_set, 2);
        uint32_t id = (uint32_t)index->n_items + 2 * (uint32_t)rank + 1;
        pair[0] = (pt_point_set){.id = id, .count = n_rows_of[kinds + PT_UNKNOWN]};
        pair[1] = (pt_point_set){.id = id + 1, .of_known = true, .unknown = pair};
        if (item->present.bits)
            pair[0].bits = new_bitmap(worker, index);
        sets[kinds + PT_UNKNOWN] = pair;
        item->known = pair + 1;
    }
    return sets;
}

static void draw_run(uint64_t *bits, size_t start, size_t end) {
    for (size_t w = start / 64; 64 * w < end; w++) {
        uint64_t from_start = 64 * w < start ? UINT64_MAX << start % 64 : UINT64_MAX;
        bits[w] |= end - 64 * w < 64 ? from_start & ~(UINT64_MAX << end % 64) : from_start;
    }
}

/* Inlined with a constant number of axes, so that one pass makes the keys. */
PT_INLINE void write_keys(const pt_events *events, int64_t start, int64_t n, int n_axes,
                          int64_t *restrict keys) {
    for (int64_t row = start; row < start + n; row++) {
        int64_t key = events->groups ? events->groups[row] * events->group_stride : 0;
        for (int d = 0; d < n_axes; d++)
            key += events->axes[d].coordinates[events->axes[d].ids[row]] * events->axes[d].stride;
        keys[row - start] = key;
    }
}

int64_t pt_row_keys(pt_worker *worker, const pt_events *events, int64_t start,
                    int64_t *restrict keys) {
    int64_t n =
        events->n_rows - start < PT_ROWS_PER_TICK ? events->n_rows - start : PT_ROWS_PER_TICK;
    int n_axes = events->n_axes;
    n_axes == 0   ? write_keys(events, start, n, 0, keys)
    : n_axes == 1 ? write_keys(events, start, n, 1, keys)
    : n_axes == 2 ? write_keys(events, start, n, 2, keys)
    : n_axes == 3 ? write_keys(events, start, n, 3, keys)
                  : write_keys(events, start, n, n_axes, keys);
    pt_tick(worker, 4 * n);
    return n;
}

/* Sets each row's bit. Rows with no bitmap set one in a spare bitmap, which is cheaper than a
 * branch on each. */
static void draw_rows(pt_worker *worker, const pt_events *shared, pt_point_set *const *sets) {
    const pt_events events = *shared; /* which no bit that is set can change */
    size_t n_kinds = 3 * (size_t)events.n_items;
    uint64_t spare[PT_ROWS_PER_TICK] = {0},
             **bitmaps = PT_TAKE(&worker->arena, uint64_t *, n_kinds);
    for (size_t kind = 0; kind < n_kinds; kind++)
        bitmaps[kind] = sets[kind] && sets[kind]->bits ? sets[kind]->bits : spare;
    for (int64_t start = 0, keys[PT_ROWS_PER_TICK]; start < events.n_rows;
         start += PT_ROWS_PER_TICK) {
        int64_t n = pt_row_keys(worker, shared, start, keys);
        for (int64_t i = 0; !events.lengths && i < n; i++) {
            uint64_t *bits = bitmaps[pt_row_kind(&events, start + i)];
            int64_t is_spare = -(int64_t)(bits == spare);
            pt_set_bit(bits, (size_t)((64 * i & is_spare) | (keys[i] & ~is_spare)));
        }
        for (int64_t i = 0; events.lengths && i < n; i++) {
            uint64_t *bits = bitmaps[pt_row_kind(&events, start + i)];
            if (bits != spare) {
                draw_run(bits, (size_t)keys[i], (size_t)(keys[i] + events.lengths[start + i]));
                pt_tick(worker, events.lengths[start + i] / 64);
            }
        }
    }
}

static void draw_extent(pt_worker *worker, pt_item_index *index, int32_t extent, int level,
                        int64_t key) {
    const pt_axis *axis = pt_axis_at(index, level);
    int64_t first = axis->first[extent], last = axis->last[extent];
    pt_tick(worker, 10);
    if (level + 1 == index->events->n_axes)
        draw_run(index->grid.bits, (size_t)(key + first), (size_t)(key + last + 1));
    else
        for (int64_t coordinate = first; coordinate <= last; coordinate++)
            draw_extent(worker, index, extent, level + 1, key + coordinate * axis->stride);
}

static void draw_grid(pt_worker *worker, pt_item_index *index) {
    const pt_events *events = index->events;
    index->grid.bits = new_bitmap(worker, index);
    if (!events->n_axes)
        draw_run(index->grid.bits, 0, (size_t)index->volume);
    for (int32_t group = 0; events->n_axes && group < events->n_groups; group++)
        draw_extent(worker, index, events->n_extents > 1 ? group : 0, 0,
                    group * events->group_stride);
}

/* Items that are unknown together, as the bins of one measurement are, share one set of known
 * points, so that their rules share counts. */
static void draw_known(pt_worker *worker, pt_item_index *index, pt_point_set *const *sets) {
    const pt_point_set *earlier[PT_UNKNOWNS_COMPARED] = {0};
    size_t n_distinct = 0;
    for (pt_item *item = index->items; item < index->items + index->n_items; item++) {
        pt_point_set *unknown = sets[3 * (size_t)item->label + PT_UNKNOWN];
        if (!unknown || !unknown->bits)
            continue;
        pt_point_set *known = unknown + 1;
        for (int i = 0; i < PT_UNKNOWNS_COMPARED && earlier[i] && item->known == known; i++)
            if (!memcmp(earlier[i]->unknown->bits, unknown->bits, 8 * index->n_words))
                item->known = earlier[i];
        if ((item->shares_known = item->known != known))
            continue;
        known->bits = new_bitmap(worker, index);
        for (size_t w = 0; w < index->n_words; w++)
            known->bits[w] = index->grid.bits[w] & ~unknown->bits[w];
        earlier[n_distinct++ % PT_UNKNOWNS_COMPARED] = known;
    }
}

static const int32_t *count_kinds(pt_worker *worker, const pt_events events) {
    int32_t *counts = PT_ZEROS(&worker->arena, int32_t, 3 * (size_t)events.n_items);
    for (int64_t start = 0, end; start < events.n_rows; start = end) {
        end = events.n_rows - start < PT_ROWS_PER_TICK ? events.n_rows : start + PT_ROWS_PER_TICK;
        for (int64_t row = start; !events.lengths && row < end; row++)
            counts[pt_row_kind(&events, row)]++;
        for (int64_t row = start; events.lengths && row < end; row++)
            if (events.states[row] != PT_ABSENT) /* such runs may overlap, and would overflow */
                counts[pt_row_kind(&events, row)] += events.lengths[row];
        pt_tick(worker, 2 * (end - start));
    }
    return counts;
}

void pt_build_index(pt_worker *worker, pt_item_index *index, pt_index_needs needs) {
    const pt_events *events = index->events;
    *index = (pt_item_index){.events = events, .loops = index->loops, .grid.of_known = true};
    measure_window(index);
    const int32_t *n_rows_of = count_kinds(worker, *events);
    rank_items(worker, index, needs, n_rows_of);
    if (!index->n_items)
        return;
    if (events->n_ancestry)
        list_relatives(worker, index);
    index->listed = needs.keys || !(pt_is_dense(index, &index->items[0].present) ||
                                    (events->lengths && runs_favour_bitmaps(index, needs.wanted)));
    pt_point_set **sets = make_point_sets(worker, index, needs, n_rows_of);
    if (index->items[index->n_items - 1].present.bits) {
        draw_rows(worker, events, sets);
        if (needs.windows) {
            draw_grid(worker, index);
            draw_known(worker, index, sets);
        }
    }
    if (index->listed)
        pt_list_points(worker, index, sets, needs.windows);
    assert(pt_is_valid_item_index(index));
}

pt_element pt_element_at(pt_arena *arena, const pt_item_index *index, int32_t rank, int32_t place) {
    const pt_events *events = index->events;
    int32_t *offsets = events->n_axes ? PT_TAKE(arena, int32_t, events->n_axes) : NULL;
    pt_element element = {
        .id = (uint32_t)index->items[rank].label * (uint32_t)index->n_places + (uint32_t)place,
        .rank = rank,
        .place = place - index->centre,
        .offsets = offsets,
    };
    for (int d = 0; d < events->n_axes; d++) {
        offsets[d] = place / index->place_strides[d] - events->axes[d].span;
        place %= index->place_strides[d];
        element.packed += (uint64_t)(offsets[d] + events->axes[d].span) * index->units[d];
        element.shift += offsets[d] * events->axes[d].stride;
    }
    return element;
}

bool pt_on_grid(const pt_item_index *index, int64_t key) {
    const pt_events *events = index->events;
    if (key < 0 || key >= index->volume)
        return false;
    int64_t extent = events->n_extents > 1 ? key / events->group_stride : 0;
    key %= events->group_stride;
    for (int level = 0; level < events->n_axes; level++) {
        const pt_axis *axis = pt_axis_at(index, level);
        int64_t coordinate = key / axis->stride;
        if (coordinate < axis->first[extent] || coordinate > axis->last[extent])
            return false;
        key %= axis->stride;
    }
    return true;
}
