/* The loops over bitsets, which are built once for each instruction set. */
#ifndef PT_ITEMSETS_BITSETS_H
#define PT_ITEMSETS_BITSETS_H

#include "itemsets/api.h"
#include "itemsets/tuning.h"
#include "runtime/merging.h"

enum { PT_WIDEST_WORDS = PT_ALIGNMENT / 8 }; /* in the widest vector */

/* An element that may join an itemset. */
typedef struct {
    const struct pt_element *element;
    union {
        const uint64_t *column; /* the anchors at which it is present */
        uint32_t tag;           /* or, where anchors have lists, its number in those */
    };
    int32_t count;    /* of the itemset with it */
    uint8_t priority; /* a lower one is branched on first */
    bool inside;      /* it lies within the itemset's bounding box */
    /* It is present at all of the anchors, but an open candidate is its relative, and so it may not
     * extend every descendant. Only closed and maximal searches set this. */
    bool has_open_relative;
} pt_candidate;

/* Bit i of this is bit i + shift of `bits`, which has margins for that unless the shift is 0. */
typedef struct {
    const uint64_t *bits;
    int64_t shift;
} pt_shifted;

typedef struct {
    const uint64_t *bits;
    size_t n_words;
    int32_t count;
    const uint64_t *log_weights; /* see `pt_merge` */
} pt_anchors;

typedef struct {
    /* Writes the anchors that are in the column. `out` may be their own bits. */
    void (*intersect)(uint64_t *out, const pt_anchors *anchors, const uint64_t *column);
    int32_t (*count)(const pt_anchors *anchors, const uint64_t *column);
    /* Copies the candidates present at `min_count` of the anchors, with those counts, and returns
     * their number. One whose count is `everywhere` is present at all. `out` may be `in`. */
    int32_t (*keep_frequent)(pt_worker *worker, const pt_anchors *anchors, const pt_candidate *in,
                             int32_t n, int32_t everywhere, int32_t min_count, pt_candidate *out);
    /* The number of bits set in all columns. The first has no shift. Reads up to
     * twice PT_WIDEST_WORDS past each column's end. */
    int64_t (*count_common)(pt_worker *worker, const pt_shifted *columns, int n, size_t n_words);
    /* Writes the bits set in all columns, for up to PT_BLOCK_WORDS from word `start` on. Returns
     * the number of words written, of which any past the end are 0. */
    size_t (*intersect_block)(pt_worker *worker, uint64_t *block, const pt_shifted *columns, int n,
                              size_t start, size_t n_words);
    /* `count_common`, for each range of bits from starts[r] up to starts[r + 1]. */
    void (*count_in_ranges)(pt_worker *worker, const pt_shifted *columns, int n,
                            const int64_t *starts, int32_t n_ranges, int32_t *counts);
    /* The number of bits set in both, in the listed words alone. */
    int64_t (*count_in_words)(pt_worker *worker, const uint64_t *a, const uint64_t *b,
                              const uint32_t *words, size_t n);
    /* Writes each column's bits at the anchors alone, side by side, into rows of `out_words`.
     * Reads up to a word past each column's end. */
    void (*pack)(pt_worker *worker, pt_anchors anchors, const pt_shifted *columns, int32_t n,
                 uint64_t *out, size_t out_words);
} pt_bitset_loops;

PT_ISA_DECLARE(extern const pt_bitset_loops, pt_itemset_loops);

#endif
