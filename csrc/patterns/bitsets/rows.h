/* The cells as a row of bits along the long dimension, for each cell of the other dimensions. */
#ifndef PT_BITSET_ROWS_H
#define PT_BITSET_ROWS_H

#include "patterns/search/walker.h"
#include "runtime/isa.h"

/* All cells with no bit share one row, as do the self-loops, and the two directions of a link. */
enum { PT_EMPTY_ROW, PT_FULL_ROW };

typedef struct {
    uint32_t *numbers;              /* of each cell's row. The one before them is PT_FULL_ROW */
    ptrdiff_t strides[PT_MAX_DIMS]; /* among the numbers */
    uint64_t *words;
    size_t n_words; /* in a row */
} pt_bit_rows;

static inline uint64_t *pt_bit_row(const pt_bit_rows *rows, uint32_t number) {
    return rows->words + number * rows->n_words;
}

/* origins[d] has the number that each of the space's elements has in the cells. */
pt_bit_rows PT_ISA_NAME(pt_new_bit_rows)(pt_walker *walker, const pt_sparse *sparse,
                                         const pt_space *space, int32_t *const *origins,
                                         int long_dim);

#endif
