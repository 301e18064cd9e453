/* The one order of results: a radix sort on successive 64-bit keys of each row.
 *
 * Rows that tie on one key are sorted on the next, so a row is read only as far as it takes to
 * tell it from the others.
 */
#include "runtime/search.h"

enum { FEW = 24, TICK_ROWS = 1 << 16 };

/* Rows that agree before `position` of list `column`. Column -1 is the first number. */
typedef struct {
    int64_t start, end;
    int32_t column;
    uint32_t position;
} run;

typedef struct {
    pt_worker *worker;
    const pt_layout *layout;
    int id_bits[PT_MAX_LISTS];
    pt_entry *spare;
} sorter;

static uint32_t reversed(uint32_t bits) {
    bits = (bits >> 1 & 0x55555555) | (bits & 0x55555555) << 1;
    bits = (bits >> 2 & 0x33333333) | (bits & 0x33333333) << 2;
    bits = (bits >> 4 & 0x0f0f0f0f) | (bits & 0x0f0f0f0f) << 4;
    return pt_swap_bytes(bits);
}

/* Sets compare as sorted lists. At the first id that only one holds, that one comes first, unless
 * the other has ended. So the key marks the ids skipped before the last one; sets that skip the
 * same ids are prefixes of each other, and the size in the final key tells them apart. */
static uint64_t bitmap_key(const uint32_t *bitmap, uint32_t n_words, uint32_t length,
                           uint32_t position) {
    uint32_t bits = bitmap[position], later = position + 1;
    while (later < n_words && !bitmap[later])
        later++;
    uint32_t before_last = later < n_words ? UINT32_MAX
                           : bits          ? UINT32_MAX >> pt_leading_zeros32(bits)
                                           : 0;
    return (uint64_t)reversed(~bits & before_last) << 32 | (position + 1 == n_words ? length : 0);
}

/* As many ids as fit, each plus one, so that a list that has ended comes first. */
static uint64_t ids_key(const uint32_t *ids, uint32_t length, uint32_t position, int id_bits) {
    uint64_t key = 0;
    for (int shift = 64 - id_bits; shift >= 0 && position < length; shift -= id_bits)
        key |= (uint64_t)(ids[position++] + 1) << shift;
    return key;
}

static uint64_t key_of(const sorter *s, const uint32_t *row, run at) {
    if (at.column < 0)
        return (uint64_t)INT64_MAX - (uint64_t)pt_row_number(row, 0);
    const uint32_t *list = pt_row_list(s->layout, row, at.column);
    uint32_t length = pt_row_lengths(s->layout, row)[at.column];
    uint32_t n_words = (uint32_t)s->layout->bitmap_words[at.column];
    return n_words ? bitmap_key(list, n_words, length, at.position)
                   : ids_key(list, length, at.position, s->id_bits[at.column]);
}

/* The place of the next key, for rows that tie with this one. */
static run advanced(const sorter *s, const uint32_t *row, run at) {
    if (at.column >= 0) {
        uint32_t n_words = (uint32_t)s->layout->bitmap_words[at.column];
        at.position += n_words ? 1 : 64 / (uint32_t)s->id_bits[at.column];
        if (n_words ? at.position < n_words
                    : at.position <= pt_row_lengths(s->layout, row)[at.column])
            return at;
    }
    return (run){at.start, at.end, at.column + 1, 0};
}

/* Sets that share a word compare as the rest of them do. Skipping such words keeps `bitmap_key`
 * from scanning one long stretch of zeros again at each word of it. */
static run past_shared_words(const sorter *s, const pt_entry *entries, run at) {
    uint32_t n_words = at.column < 0 ? 0 : (uint32_t)s->layout->bitmap_words[at.column];
    for (; at.position + 1 < n_words; at.position++) {
        uint32_t word = pt_row_list(s->layout, entries[at.start].row, at.column)[at.position];
        for (int64_t i = at.start + 1; i < at.end; i++)
            if (pt_row_list(s->layout, entries[i].row, at.column)[at.position] != word)
                return at;
        pt_tick(s->worker, 2 * (at.end - at.start));
    }
    return at;
}

static void tick_now_and_then(const sorter *s, int64_t i) {
    if (i % TICK_ROWS == TICK_ROWS - 1)
        pt_tick(s->worker, 5 * TICK_ROWS);
}

static void insertion_sort(pt_entry *entries, int64_t n) {
    for (int64_t i = 1; i < n; i++) {
        pt_entry entry = entries[i];
        int64_t j = i;
        for (; j > 0 && entries[j - 1].key > entry.key; j--)
            entries[j] = entries[j - 1];
        entries[j] = entry;
    }
}

static void sort_by_key(const sorter *s, pt_entry *entries, int64_t n) {
    if (n <= FEW) {
        insertion_sort(entries, n);
        return;
    }
    uint64_t differing = 0;
    for (int64_t i = 1; i < n; i++)
        differing |= entries[i].key ^ entries[0].key;
    if (!differing)
        return;
    int digit_bits = n < 256 ? 6 : 8, shift = 64 - pt_leading_zeros(differing) - digit_bits;
    if (shift < 0)
        shift = 0;
    uint64_t mask = ((uint64_t)1 << digit_bits) - 1;
    int64_t ends[257];
    memset(ends, 0, (mask + 2) * sizeof *ends);
    for (int64_t i = 0; i < n; i++)
        ends[(entries[i].key >> shift & mask) + 1]++;
    for (uint64_t digit = 0; digit < mask; digit++)
        ends[digit + 1] += ends[digit];
    for (int64_t i = 0; i < n; i++) {
        s->spare[ends[entries[i].key >> shift & mask]++] = entries[i];
        tick_now_and_then(s, i);
    }
    for (int64_t digit = 0, start = 0; start < n; start = ends[digit++])
        memcpy(entries + start, s->spare + start, (size_t)(ends[digit] - start) * sizeof *entries);
    pt_tick(s->worker, 5 * n);
    for (int64_t digit = 0, start = 0; start < n; start = ends[digit++])
        if (ends[digit] - start > 1)
            sort_by_key(s, entries + start, ends[digit] - start);
}

static void measure_ids(sorter *s, const pt_entry *entries, int64_t n) {
    for (int c = 0; c < s->layout->n_lists; c++) {
        uint32_t any = 1;
        for (int64_t i = 0; i < n && !s->layout->bitmap_words[c]; i++) {
            const uint32_t *ids = pt_row_list(s->layout, entries[i].row, c);
            uint32_t length = pt_row_lengths(s->layout, entries[i].row)[c];
            for (uint32_t k = 0; k < length; k++)
                any |= ids[k] + 1;
            pt_tick(s->worker, 5 + length);
        }
        s->id_bits[c] = 32 - pt_leading_zeros32(any);
    }
}

void pt_sort_rows(pt_worker *worker, pt_entry *entries, int64_t n) {
    sorter s = {worker, &worker->problem->layout, {0}, PT_TAKE(&worker->arena, pt_entry, n)};
    measure_ids(&s, entries, n);
    run *pending = PT_TAKE(&worker->arena, run, n / 2 + 1); /* disjoint, two rows or more each */
    int64_t n_pending = 0;
    pending[n_pending++] = (run){0, n, -1, 0};
    while (n_pending) {
        run at = past_shared_words(&s, entries, pending[--n_pending]);
        for (int64_t i = at.start; i < at.end; i++) {
            if (i + 8 < at.end)
                pt_prefetch(entries[i + 8].row);
            entries[i].key = key_of(&s, entries[i].row, at);
            pt_tick(worker, 10);
        }
        sort_by_key(&s, entries + at.start, at.end - at.start);
        for (run tie = at; tie.start < at.end; tie.start = tie.end) {
            tie.end = tie.start + 1;
            while (tie.end < at.end && entries[tie.end].key == entries[tie.start].key)
                tie.end++;
            if (tie.end - tie.start == 1)
                continue;
            run next = advanced(&s, entries[tie.start].row, tie);
            if (next.column < s.layout->n_lists)
                pending[n_pending++] = next;
        }
    }
}
