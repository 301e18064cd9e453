/* Result rows, packed in 32-bit words: the numbers, the length of each list, then the lists. */
#ifndef PT_ROWS_H
#define PT_ROWS_H

#include "runtime/platform.h"

#include <string.h>

enum { PT_MAX_LISTS = 16 };

typedef struct {
    int32_t n_numbers; /* at least one, if there are rows */
    int32_t n_lists;
    /* If not 0, the list is a set held as a bitmap of this many 32-bit words; else it is its ids.
     */
    int32_t bitmap_words[PT_MAX_LISTS];
} pt_layout;

static inline int64_t pt_row_number(const uint32_t *row, int column) {
    int64_t number;
    memcpy(&number, row + 2 * column, sizeof number);
    return number;
}

static inline const uint32_t *pt_row_lengths(const pt_layout *layout, const uint32_t *row) {
    return row + 2 * layout->n_numbers;
}

static inline size_t pt_list_words(const pt_layout *layout, int column, uint32_t length) {
    return layout->bitmap_words[column] ? (size_t)layout->bitmap_words[column] : length;
}

/* Where a list starts. Column n_lists gives the end of the row. */
static inline const uint32_t *pt_row_list(const pt_layout *layout, const uint32_t *row,
                                          int column) {
    const uint32_t *lengths = pt_row_lengths(layout, row), *list = lengths + layout->n_lists;
    for (int c = 0; c < column; c++)
        list += pt_list_words(layout, c, lengths[c]);
    return list;
}

/* A loop over sorted rows fetches them this early, which covers the wait for main memory. */
enum { PT_ROWS_AHEAD = 24 };

/* Most rows lie across two cache lines. GCC drops a call that only fetches, unless it is inlined.
 */
PT_INLINE void pt_prefetch_row(const void *row) {
    pt_prefetch(row);
    pt_prefetch((const void *)((uintptr_t)row + 60));
}

#endif
