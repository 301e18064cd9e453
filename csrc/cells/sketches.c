/* Tables of fixed size that err on one side only, for inputs too large to number their labels. */
#include "cells/column.h"
#include "runtime/bits.h"

/* With 16 bits of filter for each cell, this many give the fewest false hits. */
enum { BITS_PER_CELL = 6 };

static inline uint64_t slot_of(uint64_t hash, uint32_t n_slots) {
    return (pt_mix(0, hash) >> 32) * n_slots >> 32;
}

void pt_add_weights(uint16_t *sums, uint32_t n_slots, pt_hashes labels, const uint8_t *weights) {
    for (int64_t i = 0; i < labels.n; i++) {
        if (i + PT_FETCH_AHEAD < labels.n)
            pt_prefetch(&sums[slot_of(labels.values[i + PT_FETCH_AHEAD], n_slots)]);
        uint16_t *sum = &sums[slot_of(labels.values[i], n_slots)];
        uint32_t total = (uint32_t)*sum + weights[i];
        *sum = total < UINT16_MAX ? (uint16_t)total : UINT16_MAX;
    }
}

void pt_keep_marked(const uint8_t *marks, uint32_t n_slots, pt_hashes labels, uint8_t *kept) {
    for (int64_t i = 0; i < labels.n; i++) {
        if (i + PT_FETCH_AHEAD < labels.n && kept[i + PT_FETCH_AHEAD])
            pt_prefetch(&marks[slot_of(labels.values[i + PT_FETCH_AHEAD], n_slots) / 8]);
        if (!kept[i])
            continue;
        uint64_t slot = slot_of(labels.values[i], n_slots);
        kept[i] &= marks[slot / 8] >> slot % 8;
    }
}

/* A Bloom filter whose bits for a cell lie in one word (Putze, Sanders and Singler, 2007). */
void pt_filter_cells(uint64_t *words, uint32_t n_words, pt_hashes cells, bool add, uint8_t *found) {
    for (int64_t i = 0; i < cells.n; i++) {
        if (i + PT_FETCH_AHEAD < cells.n)
            pt_prefetch(&words[slot_of(cells.values[i + PT_FETCH_AHEAD], n_words)]);
        uint64_t *word = &words[slot_of(cells.values[i], n_words)], bits = 0;
        uint64_t places = pt_hash(cells.values[i]);
        for (int b = 0; b < BITS_PER_CELL; b++, places <<= 6)
            bits |= (uint64_t)1 << (places >> 58);
        found[i] = (*word & bits) == bits;
        if (add)
            *word |= bits;
    }
}
