/* Rows that come in order, as in sorted files and in grids. Their ids mostly stay the same or count
 * up, and a pass can then take a vector of rows in one go. For *.isa.c files. */
#ifndef PT_STEPS_H
#define PT_STEPS_H

#include "runtime/bits.h"

#include <string.h>

enum { PT_STEP_ROWS = 16, PT_NO_STEP = -1 };

/* 0 if the next PT_STEP_ROWS ids are equal, and 1 if they count up. Rows in no order cost one
 * comparison. */
PT_INLINE int pt_step_of(const uint32_t *ids) {
    uint32_t rise = ids[PT_STEP_ROWS - 1] - ids[0], step = rise != 0;
    if (rise != step * (PT_STEP_ROWS - 1))
        return PT_NO_STEP;
#ifdef __AVX512F__
    __m512i places = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    __m512i first = _mm512_set1_epi32((int32_t)ids[0]);
    uint32_t differing = _mm512_cmpneq_epi32_mask(
        _mm512_loadu_si512(ids), _mm512_mask_add_epi32(first, (__mmask16)-step, first, places));
#else
    uint32_t differing = 0;
#pragma GCC unroll 1
    for (uint32_t i = 0; i < PT_STEP_ROWS; i++)
        differing |= ids[i] ^ (ids[0] + (i & -step));
#endif
    return differing ? PT_NO_STEP : (int)step;
}

/* Replaces each id by its entry in the table. */
PT_INLINE void pt_look_up_ids(uint32_t *ids, int64_t n, const uint32_t *restrict table) {
    for (; n >= PT_STEP_ROWS; n -= PT_STEP_ROWS, ids += PT_STEP_ROWS) {
        const uint32_t *first = table + ids[0];
        int step = pt_step_of(ids);
        if (step == PT_NO_STEP)
            for (int i = 0; i < PT_STEP_ROWS; i++)
                ids[i] = table[ids[i]];
        else if (step)
            memcpy(ids, first, PT_STEP_ROWS * sizeof *ids);
        else
            for (int i = 0; i < PT_STEP_ROWS; i++)
                ids[i] = *first;
    }
    for (int64_t i = 0; i < n; i++)
        ids[i] = table[ids[i]];
}

/* Sets PT_STEP_ROWS bits from this one on, unless one of them is set already. */
PT_INLINE bool pt_claim_bits(uint64_t *bits, size_t first) {
    uint64_t all = ((uint64_t)1 << PT_STEP_ROWS) - 1;
    uint64_t low = all << first % 64, high = all >> 1 >> (63 - first % 64);
    uint64_t *word = bits + first / 64, *last = bits + (first + PT_STEP_ROWS - 1) / 64;
    if ((*word & low) | (*last & high))
        return false;
    *word |= low;
    *last |= high;
    return true;
}

#endif
