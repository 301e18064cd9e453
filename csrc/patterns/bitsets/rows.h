/* The cells as a row of bits along the long dimension, for each cell of the other dimensions. */
#ifndef PT_BITSET_ROWS_H
#define PT_BITSET_ROWS_H

#include "patterns/search/walker.h"
#include "runtime/isa.h"

/* Cells with no bit share the empty row, and self-loops the full one. A link's two directions share
 * a row too. */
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

/* The first bit from `start` on that is set; or with `breaks`, that is clear or is one of those.
 * The end of the words if there is none. */
PT_INLINE int32_t pt_next_bit(const uint64_t *bits, const uint64_t *breaks, size_t n_words,
                              int32_t start) {
    uint64_t from_start = UINT64_MAX << (start & 63);
    for (size_t w = (size_t)start / 64; w < n_words; w++, from_start = UINT64_MAX) {
        uint64_t found = (breaks ? ~bits[w] | breaks[w] : bits[w]) & from_start;
        if (found)
            return 64 * (int32_t)w + pt_lowest_bit(found);
    }
    return 64 * (int32_t)n_words;
}

/* origins[d] has the number that each of the space's elements has in the cells. */
pt_bit_rows PT_ISA_NAME(pt_new_bit_rows)(pt_walker *walker, const pt_sparse *sparse,
                                         const pt_space *space, int32_t *const *origins,
                                         int long_dim);

/* sweep.isa.c: searches a node of twins and a time with a gap, or returns false if that would not
 * pay. `breaks` are the times that are out of reach of the one before. */
bool PT_ISA_NAME(pt_sweep_links)(pt_walker *walker, const pt_node *roles, const pt_bit_rows *rows,
                                 int time_dim, const uint64_t *breaks,
                                 const int32_t *last_in_reach);

#endif
