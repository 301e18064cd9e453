/* Bitset loops, for *.isa.c files. Lengths are in 64-bit words, of any number and alignment. */
#ifndef PT_BITS_H
#define PT_BITS_H

#include "runtime/hash.h"
#include "runtime/platform.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

static inline size_t pt_words_for(size_t n_bits) {
    return (n_bits + 63) / 64;
}

static inline void pt_set_bit(uint64_t *bits, size_t i) {
    bits[i / 64] |= (uint64_t)1 << i % 64;
}

static inline bool pt_has_bit(const uint64_t *bits, size_t i) {
    return bits[i / 64] >> i % 64 & 1;
}

/* Gathers the bits of a word that a mask selects, side by side, as the instruction PEXT does.
 * Without that instruction, planning for a mask costs far more than applying the plan, so a caller
 * with one mask for many words keeps the plan. */
typedef struct {
    uint64_t mask;
#ifndef __BMI2__
    uint64_t moves[6];
#endif
} pt_bit_gather;

#ifdef __BMI2__
PT_INLINE pt_bit_gather pt_plan_gather(uint64_t mask) {
    return (pt_bit_gather){mask};
}

PT_INLINE uint64_t pt_gather_bits(uint64_t word, const pt_bit_gather *plan) {
    return _pext_u64(word, plan->mask);
}
#else
/* Warren's "compress" (Hacker's Delight, 7-4): each bit goes right by the number of unselected bits
 * below it, one binary digit of that number at a time. */
PT_INLINE pt_bit_gather pt_plan_gather(uint64_t mask) {
    pt_bit_gather plan = {.mask = mask};
    uint64_t gaps = ~mask << 1;
    for (int digit = 0; digit < 6; digit++) {
        uint64_t odd = gaps;
        for (int width = 1; width < 64; width *= 2)
            odd ^= odd << width;
        uint64_t moving = plan.moves[digit] = odd & mask;
        mask = (mask ^ moving) | moving >> (1 << digit);
        gaps &= ~odd;
    }
    return plan;
}

PT_INLINE uint64_t pt_gather_bits(uint64_t word, const pt_bit_gather *plan) {
    word &= plan->mask;
    for (int digit = 0; digit < 6; digit++) {
        uint64_t moving = word & plan->moves[digit];
        word = (word ^ moving) | moving >> (1 << digit);
    }
    return word;
}
#endif

/* Plans and gathers in one step. */
PT_INLINE uint64_t pt_pext(uint64_t word, uint64_t mask) {
    pt_bit_gather plan = pt_plan_gather(mask);
    return pt_gather_bits(word, &plan);
}

#ifdef __AVX2__
/* The number of bits set in each byte. Each half of a byte looks its count up in a table (Mula). */
PT_INLINE __m256i pt_count_in_bytes(__m256i bits) {
    const __m256i counts =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
    const __m256i nibble = _mm256_set1_epi8(15);
    return _mm256_add_epi8(_mm256_shuffle_epi8(counts, bits & nibble),
                           _mm256_shuffle_epi8(counts, _mm256_srli_epi16(bits, 4) & nibble));
}
#endif

/* The number of bits set in both. */
static inline int64_t pt_count_both(const uint64_t *a, const uint64_t *b, size_t n_words) {
    int64_t count = 0;
    size_t w = 0;
#if defined(__AVX512VPOPCNTDQ__)
    __m512i sums = _mm512_setzero_si512();
    for (; w + 8 <= n_words; w += 8) {
        __m512i both = _mm512_and_si512(_mm512_loadu_si512(a + w), _mm512_loadu_si512(b + w));
        sums = _mm512_add_epi64(sums, _mm512_popcnt_epi64(both));
    }
    count = _mm512_reduce_add_epi64(sums);
#elif defined(__AVX2__)
    if (n_words >= 8) {
        enum { MOST_WORDS = 124 }; /* whose counts add up within bytes */
        const __m256i zero = _mm256_setzero_si256();
        __m256i sums = zero;
        while (w + 4 <= n_words) {
            __m256i bytes = zero;
            size_t end = n_words - w < MOST_WORDS ? n_words / 4 * 4 : w + MOST_WORDS;
#pragma GCC unroll 2
            for (; w < end; w += 4) {
                __m256i both = _mm256_loadu_si256((const __m256i *)(a + w)) &
                               _mm256_loadu_si256((const __m256i *)(b + w));
                bytes = _mm256_add_epi8(bytes, pt_count_in_bytes(both));
            }
            sums += _mm256_sad_epu8(bytes, zero);
        }
        count = sums[0] + sums[1] + sums[2] + sums[3];
    }
#endif
    for (; w < n_words; w++)
        count += pt_count_bits(a[w] & b[w]);
    return count;
}

static inline void pt_intersect(uint64_t *out, const uint64_t *a, const uint64_t *b,
                                size_t n_words) {
    for (size_t w = 0; w < n_words; w++)
        out[w] = a[w] & b[w];
}

static inline bool pt_is_subset(const uint64_t *part, const uint64_t *whole, size_t n_words) {
    for (size_t w = 0; w < n_words; w++)
        if (part[w] & ~whole[w])
            return false;
    return true;
}

#endif
