/* The one order of results: by their first number, largest first, then by their lists.
 *
 * A row reads as a string of fields, each as narrow as the result allows, and a key holds as many
 * of them as fit. Rows that tie on a key have read the same fields, so they go on from one place.
 */
#include "runtime/bits.h"
#include "runtime/search.h"

enum {
    SCANNED_WORDS = 4, /* of a bitmap, whose fields leave out the ids that no row has */
    ROW_WORK = 10
};

typedef struct {
    pt_order base;
    const pt_layout *layout;
    int64_t highest;
    int number_bits, id_bits[PT_MAX_LISTS];
    uint32_t used[PT_MAX_LISTS][SCANNED_WORDS];
} row_order;

/* Part 0 is the number, and the lists follow. */
static uint64_t place_of(int part, uint32_t position) {
    return (uint64_t)part << 32 | position;
}

PT_INLINE uint32_t reversed(uint32_t bits) {
    bits = (bits >> 1 & 0x55555555) | (bits & 0x55555555) << 1;
    bits = (bits >> 2 & 0x33333333) | (bits & 0x33333333) << 2;
    bits = (bits >> 4 & 0x0f0f0f0f) | (bits & 0x0f0f0f0f) << 4;
    return pt_swap_bytes(bits);
}

/* Sets compare as sorted lists. At the first id that only one holds, that one comes first, unless
 * the other has ended. So a field marks the ids skipped before the last one; sets that skip the
 * same ids are prefixes of each other, and a final field with their size tells them apart. */
PT_INLINE uint32_t skipped_ids(const uint32_t *bitmap, uint32_t n_words, uint32_t position) {
    uint32_t bits = bitmap[position], later = position + 1;
    while (later < n_words && !bitmap[later])
        later++;
    uint32_t before_last = later < n_words ? UINT32_MAX
                           : bits          ? UINT32_MAX >> pt_leading_zeros32(bits)
                                           : 0;
    return ~bits & before_last;
}

/* Without an instruction that packs bits, only the unused ones at the top are left out. */
PT_INLINE uint32_t packable(uint32_t used) {
#ifdef __BMI2__
    return used | 1;
#else
    return UINT32_MAX >> pt_leading_zeros32(used | 1);
#endif
}

/* The used bits, from the lowest down, at the top of a key. */
PT_INLINE uint64_t field_of(uint32_t bits, uint32_t used) {
#ifdef __BMI2__
    return (uint64_t)reversed(_pext_u32(bits, used)) << 32;
#else
    return (uint64_t)reversed(bits & used) << 32;
#endif
}

/* Also moves the place past the key. Ids count from 1, so that a list that has ended comes first.
 */
PT_INLINE uint64_t key_at(const row_order *order, const uint32_t *row, uint64_t *place) {
    const pt_layout *layout = order->layout;
    int column = (int)(*place >> 32) - 1, room = 64;
    uint32_t position = (uint32_t)*place;
    uint64_t key = 0;
    if (column < 0) {
        room -= order->number_bits;
        key = ((uint64_t)order->highest - (uint64_t)pt_row_number(row, 0)) << room;
        column = 0;
    }
    const uint32_t *list = pt_row_list(layout, row, column);
    for (; column < layout->n_lists; column++, position = 0) {
        uint32_t length = pt_row_lengths(layout, row)[column];
        uint32_t n_words = (uint32_t)layout->bitmap_words[column];
        int bits = order->id_bits[column];
        if (n_words) {
            for (; position < n_words; position++) {
                uint32_t used =
                    position < SCANNED_WORDS ? order->used[column][position] : UINT32_MAX;
                if (room < pt_count_bits(used))
                    break;
                key |= field_of(skipped_ids(list, n_words, position), used) >> (64 - room);
                room -= pt_count_bits(used);
            }
        } else {
            for (; position < length && room >= bits; position++)
                key |= (uint64_t)(list[position] + 1) << (room -= bits);
        }
        if (position < (n_words ? n_words : length) || room < bits)
            break;
        room -= bits;
        key |= (uint64_t)(n_words ? length : 0) << room;
        list += position;
    }
    *place = place_of(column + 1, position);
    return key;
}

static void set_keys(const pt_order *order, pt_entry *entries, int64_t n, uint64_t place) {
    for (int64_t i = 0; i < n; i++) {
        if (i + PT_ROWS_AHEAD < n)
            pt_prefetch_row(entries[i + PT_ROWS_AHEAD].item);
        entries[i].key = key_at((const row_order *)order, entries[i].item, &(uint64_t){place});
    }
}

static bool share_word(const pt_layout *layout, const pt_entry *entries, int64_t n, int column,
                       uint32_t position) {
    uint32_t word = pt_row_list(layout, entries[0].item, column)[position];
    for (int64_t i = 1; i < n; i++)
        if (pt_row_list(layout, entries[i].item, column)[position] != word)
            return false;
    return true;
}

static bool advance(pt_worker *worker, const pt_order *base, const pt_entry *entries, int64_t n,
                    uint64_t *place) {
    const row_order *order = (const row_order *)base;
    key_at(order, entries->item, place);
    int column = (int)(*place >> 32) - 1;
    if (column == order->layout->n_lists)
        return false;
    /* Sets that share a word compare as the rest of them do. Skipping such words keeps
     * `skipped_ids` from scanning one long stretch of zeros again at each word of it. */
    while ((uint32_t)*place + 1 < (uint32_t)order->layout->bitmap_words[column] &&
           share_word(order->layout, entries, n, column, (uint32_t)*place)) {
        ++*place;
        pt_tick(worker, 2 * n);
    }
    return true;
}

/* What the fields of one chunk's rows must hold. */
typedef struct {
    const pt_chunk *chunk;
    pt_entry *entries;
    int64_t lowest, highest;
    uint32_t id_bits[PT_MAX_LISTS]; /* or those of a bitmap's size */
    uint32_t used[PT_MAX_LISTS][SCANNED_WORDS];
} field_ranges;

typedef struct {
    row_order order;
    field_ranges *ranges;
} listing;

static void scan_chunk(pt_worker *worker, void *context, int32_t item) {
    const listing *all = context;
    const pt_layout *layout = all->order.layout;
    field_ranges found = all->ranges[item];
    const uint32_t *row = found.chunk->words;
    for (int64_t r = 0; r < found.chunk->n_rows; r++) {
        int64_t number = pt_row_number(found.entries[r].item = row, 0);
        found.lowest = number < found.lowest ? number : found.lowest;
        found.highest = number > found.highest ? number : found.highest;
        const uint32_t *lengths = pt_row_lengths(layout, row);
        row = lengths + layout->n_lists;
        for (int c = 0; c < layout->n_lists; c++) {
            uint32_t bits = layout->bitmap_words[c] ? lengths[c] : 0;
            for (uint32_t i = 0; !layout->bitmap_words[c] && i < lengths[c]; i++)
                bits |= row[i] + 1;
            found.id_bits[c] |= bits;
            for (int32_t w = 0; w < layout->bitmap_words[c] && w < SCANNED_WORDS; w++)
                found.used[c][w] |= row[w];
            row += pt_list_words(layout, c, lengths[c]);
        }
    }
    all->ranges[item] = found;
    pt_tick(worker, ROW_WORK * found.chunk->n_rows);
}

static void key_chunk(pt_worker *worker, void *context, int32_t item) {
    const listing *all = context;
    const field_ranges *found = &all->ranges[item];
    set_keys(&all->order.base, found->entries, found->chunk->n_rows, 0);
    pt_tick(worker, ROW_WORK * found->chunk->n_rows);
}

static void fit_fields(row_order *order, const field_ranges *ranges, int32_t n_chunks) {
    field_ranges all = ranges[0];
    for (const field_ranges *found = ranges; found < ranges + n_chunks; found++) {
        all.lowest = found->lowest < all.lowest ? found->lowest : all.lowest;
        all.highest = found->highest > all.highest ? found->highest : all.highest;
        for (int c = 0; c < order->layout->n_lists; c++) {
            all.id_bits[c] |= found->id_bits[c];
            for (int w = 0; w < SCANNED_WORDS; w++)
                all.used[c][w] |= found->used[c][w];
        }
    }
    order->highest = all.highest;
    order->number_bits = 64 - pt_leading_zeros(((uint64_t)all.highest - (uint64_t)all.lowest) | 1);
    for (int c = 0; c < order->layout->n_lists; c++) {
        order->id_bits[c] = 32 - pt_leading_zeros32(all.id_bits[c] | 1);
        for (int w = 0; w < SCANNED_WORDS; w++)
            order->used[c][w] = packable(all.used[c][w]);
    }
}

#ifndef NDEBUG
/* The id of a list that follows the one at `*at`, or -1 at its end. Start from 0. */
static int64_t next_id(const pt_layout *layout, const uint32_t *row, int column, uint32_t *at) {
    const uint32_t *list = pt_row_list(layout, row, column);
    uint32_t n_bits = 32 * (uint32_t)layout->bitmap_words[column];
    if (!n_bits)
        return *at < pt_row_lengths(layout, row)[column] ? (int64_t)list[(*at)++] : -1;
    while (*at < n_bits && !(list[*at / 32] >> *at % 32 & 1))
        ++*at;
    return *at < n_bits ? (int64_t)(*at)++ : -1;
}

/* Compares each row with the next, without keys. */
static bool are_in_order(const pt_layout *layout, const pt_entry *entries, int64_t n) {
    for (int64_t r = 1; r < n; r++) {
        const uint32_t *row = entries[r - 1].item, *next = entries[r].item;
        int64_t ours = pt_row_number(next, 0), theirs = pt_row_number(row, 0);
        for (int c = 0; c < layout->n_lists && ours == theirs; c++) {
            uint32_t here = 0, there = 0;
            do {
                ours = next_id(layout, row, c, &here);
                theirs = next_id(layout, next, c, &there);
            } while (ours == theirs && ours >= 0);
        }
        if (ours > theirs)
            return false;
    }
    return true;
}
#endif

void PT_ISA_NAME(pt_sort_rows)(pt_worker *leader, pt_entry *entries) {
    const pt_search *search = leader->search;
    int32_t n_chunks = 0;
    listing all = {{.base = {set_keys, advance}, .layout = &search->problem->layout},
                   PT_TAKE(&leader->arena, field_ranges, search->n_chunks)};
    pt_entry *next = entries;
    for (const pt_chunk *chunk = search->chunks; chunk; chunk = chunk->next) {
        all.ranges[n_chunks++] =
            (field_ranges){chunk, next, .lowest = INT64_MAX, .highest = INT64_MIN};
        next += chunk->n_rows;
    }
    assert(n_chunks == search->n_chunks && next - entries == search->n_found);
    pt_for_each(leader, scan_chunk, &all, n_chunks);
    fit_fields(&all.order, all.ranges, n_chunks);
    pt_for_each(leader, key_chunk, &all, n_chunks);
    pt_sort(leader, &all.order.base, entries, search->n_found);
    assert(are_in_order(all.order.layout, entries, search->n_found));
}
