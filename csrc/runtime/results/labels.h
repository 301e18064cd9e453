/* From the lists of packed rows to their labels. */
#ifndef PT_LABELS_H
#define PT_LABELS_H

#include "runtime/isa.h"
#include "runtime/sort.h"

/* One list of each row, and where it goes: see `pt_batch_values`. */
typedef struct {
    const pt_layout *layout;
    const pt_entry *rows;
    int32_t column;
    const int64_t *offsets;
    const char *labels;
    int32_t width;
    char *values;
} pt_list_column;

typedef void pt_label_writer(const pt_list_column *lists, int64_t first_row, int64_t end_row);

PT_ISA_DECLARE(pt_label_writer, pt_write_labels);

#endif
