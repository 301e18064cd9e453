/* Moving sets of bits to another numbering: a shorter one, or that of the ids in a result. */
#ifndef PT_PACKING_H
#define PT_PACKING_H

#include "patterns/search/walker.h"

/* Gathers the bits that the mask selects, side by side. Fills `n_packed` words, which must be
 * enough. */
PT_INLINE void pt_pack_bits(const uint64_t *bits, const uint64_t *mask, int32_t n_words,
                            uint64_t *packed, int32_t n_packed) {
    uint64_t word = 0, *end = packed + n_packed;
    for (int32_t w = 0, used = 0; w < n_words; w++) {
        uint64_t part = pt_pext(bits[w], mask[w]);
        int32_t count = pt_count_bits(mask[w]);
        word |= part << (used & 63);
        if (n_packed > 1 && used + count >= 64) {
            *packed++ = word;
            word = part >> 1 >> (63 - used);
            used -= 64;
        }
        used += count;
    }
    for (; packed < end; word = 0)
        *packed++ = word;
}

/* Copies the values whose bits are set, and returns how many. */
PT_INLINE int32_t pt_pack_values(const int32_t *values, const uint64_t *mask, int32_t n_words,
                                 int32_t *packed) {
    int32_t count = 0;
#ifdef __AVX512F__
    for (int32_t w = 0; w < n_words; w++)
        for (int shift = 0; shift < 64 && mask[w]; shift += 16) {
            __mmask16 some = (__mmask16)(mask[w] >> shift);
            __m512i loaded = _mm512_maskz_loadu_epi32(some, values + 64 * (size_t)w + shift);
            int n = pt_count_bits(some);
            _mm512_mask_storeu_epi32(packed + count, (__mmask16)((1 << n) - 1),
                                     _mm512_maskz_compress_epi32(some, loaded));
            count += n;
        }
#else
    PT_FOR_BITS (e, w, n_words, mask[w])
        packed[count++] = values[e];
#endif
    return count;
}

PT_INLINE void pt_add_to_bitmap(const int32_t *ids, uint64_t word, uint32_t *bitmap) {
    int first = pt_lowest_bit(word), last = 63 - pt_leading_zeros(word);
    int32_t at = ids[first] >> 5;
    if (ids[last] - ids[first] == last - first) { /* consecutive, so the word moves as it is */
        word >>= first;
        bitmap[at] |= (uint32_t)word << (ids[first] & 31);
        for (word >>= 32 - (ids[first] & 31); word; word >>= 32)
            bitmap[++at] = (uint32_t)word;
        return;
    }
    for (uint32_t bits = bitmap[at]; word; word &= word - 1) {
        int32_t id = ids[pt_lowest_bit(word)];
        bits = (id >> 5 == at ? bits : 0) | (uint32_t)1 << (id & 31);
        bitmap[at = id >> 5] = bits;
    }
}

/* Writes the ids whose bits are set as a row's list for dimension d, and returns its end. They must
 * ascend from the first such bit to the last. */
PT_INLINE uint32_t *pt_write_list(const pt_walker *walker, int d, const int32_t *ids,
                                  const uint64_t *bits, int32_t n_words, uint32_t *out) {
    int32_t n_out = walker->problem->base.layout.bitmap_words[d];
    if (!n_out)
        return out + pt_pack_values(ids, bits, n_words, (int32_t *)out);
    memset(out, 0, (size_t)n_out * sizeof *out);
    for (int32_t w = 0; w < n_words; w++)
        if (bits[w])
            pt_add_to_bitmap(ids + 64 * (size_t)w, bits[w], out);
    return out + n_out;
}

/* The same for a plain array of ascending ids. */
PT_INLINE uint32_t *pt_write_ids(const pt_walker *walker, int d, const int32_t *ids, int32_t count,
                                 uint32_t *out) {
    int32_t n_out = walker->problem->base.layout.bitmap_words[d];
    if (!n_out)
        return (uint32_t *)memcpy(out, ids, (size_t)count * sizeof *ids) + count;
    memset(out, 0, (size_t)n_out * sizeof *out);
    for (int32_t i = 0; i < count; i++)
        out[ids[i] >> 5] |= (uint32_t)1 << (ids[i] & 31);
    return out + n_out;
}

#endif
