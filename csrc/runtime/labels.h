/* From one list of a packed row to its labels. */
#ifndef PT_LABELS_H
#define PT_LABELS_H

#include "runtime/isa.h"

/* Writes `length` labels of 4 or 8 bytes, or the ids themselves if there are no labels. The list is
 * a bitmap if `bitmap_words` is not 0. */
typedef void pt_label_writer(const uint32_t *list, uint32_t length, uint32_t bitmap_words,
                             const char *labels, int32_t width, char *out);

PT_ISA_DECLARE(pt_label_writer, pt_write_labels);

#endif
