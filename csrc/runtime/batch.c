/* From packed rows to columns. */
#include "runtime/labels.h"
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
        pt_prefetch(search->entries[r + LOOKAHEAD].row);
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

void pt_batch_values(const pt_search *search, int32_t column, const void *labels, int32_t width,
                     void *values) {
    const pt_layout *layout = &search->problem->layout;
    pt_label_writer *write = PT_ISA_CHOOSE(pt_write_labels);
    for (int64_t r = search->batch_start; r < search->batch_end; r++) {
        const uint32_t *row = row_at(search, r);
        uint32_t length = pt_row_lengths(layout, row)[column];
        write(pt_row_list(layout, row, column), length, (uint32_t)layout->bitmap_words[column],
              labels, width, values);
        values = (char *)values + (size_t)length * (size_t)width;
    }
}
