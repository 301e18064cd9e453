/* From packed rows to columns. */
#include "runtime/search.h"

enum { LOOKAHEAD = 8 }; /* sorted rows lie all over memory */

void pt_list_rows(const pt_layout *layout, const pt_chunk *chunk, pt_entry *entries) {
    const uint32_t *row = chunk->words;
    for (int64_t r = 0; r < chunk->n_rows; r++) {
        entries[r].row = row;
        row = pt_row_list(layout, row, layout->n_lists);
    }
}

static const uint32_t *row_at(const pt_search *search, int64_t r) {
    if (r + LOOKAHEAD < search->batch_end)
        __builtin_prefetch(search->entries[r + LOOKAHEAD].row);
    return search->entries[r].row;
}

void pt_batch_numbers(const pt_search *search, int32_t column, int64_t *numbers) {
    for (int64_t r = search->batch_start; r < search->batch_end; r++)
        *numbers++ = pt_row_number(row_at(search, r), column);
}

void pt_batch_offsets(const pt_search *search, int32_t column, int64_t *offsets) {
    int64_t total = *offsets++ = 0;
    for (int64_t r = search->batch_start; r < search->batch_end; r++)
        *offsets++ = total += pt_row_lengths(&search->problem->layout, row_at(search, r))[column];
}

static inline char *put_label(char *out, const char *labels, size_t width, uint32_t id) {
    memcpy(out, labels ? labels + id * width : (const char *)&id, width);
    return out + width;
}

/* Inlined with a constant width, so that each copy is one move. */
__attribute__((always_inline)) static inline void
put_values(const pt_search *search, int column, const char *labels, size_t width, char *out) {
    const pt_layout *layout = &search->problem->layout;
    uint32_t bitmap_words = (uint32_t)layout->bitmap_words[column];
    for (int64_t r = search->batch_start; r < search->batch_end; r++) {
        const uint32_t *row = row_at(search, r), *list = pt_row_list(layout, row, column);
        uint32_t length = bitmap_words ? 0 : pt_row_lengths(layout, row)[column];
        for (uint32_t i = 0; i < length; i++)
            out = put_label(out, labels, width, list[i]);
        for (uint32_t w = 0; w < bitmap_words; w++) {
            if (labels && list[w] == UINT32_MAX) {
                memcpy(out, labels + 32 * width * w, 32 * width);
                out += 32 * width;
                continue;
            }
            for (uint32_t bits = list[w]; bits; bits &= bits - 1)
                out = put_label(out, labels, width, 32 * w + (uint32_t)__builtin_ctz(bits));
        }
    }
}

void pt_batch_values(const pt_search *search, int32_t column, const void *labels, int32_t width,
                     void *values) {
    if (!labels)
        put_values(search, column, NULL, 4, values);
    else if (width == 4)
        put_values(search, column, labels, 4, values);
    else
        put_values(search, column, labels, 8, values);
}
