#include "runtime/results/labels.h"
#include "runtime/bits.h"

#include <string.h>

/* The places of the bits set in each nibble. */
static const int32_t places[16][4] = {
    {0}, {0},    {1},    {0, 1},    {2},    {0, 2},    {1, 2},    {0, 1, 2},
    {3}, {0, 3}, {1, 3}, {0, 1, 3}, {2, 3}, {0, 2, 3}, {1, 2, 3}, {0, 1, 2, 3},
};
static const uint8_t n_places[16] = {0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4};

static inline char *put_label(char *out, const char *labels, size_t width, uint32_t id) {
    memcpy(out, labels ? labels + id * width : (const char *)&id, width);
    return out + width;
}

/* Writes four labels, of which those that the nibble picks come first and are kept. That costs less
 * than a branch on each bit. */
static inline char *put_nibble(char *out, const char *labels, size_t width, uint32_t first,
                               uint32_t nibble) {
    char *kept = out + width * n_places[nibble];
#ifdef __AVX2__
    if (labels && (width == 4 || width == 8)) {
        __m128i picks = _mm_loadu_si128((const __m128i *)places[nibble]);
        if (width == 4) {
            __m128 four = _mm_loadu_ps((const float *)labels + first);
            _mm_storeu_ps((float *)out, _mm_permutevar_ps(four, picks));
        } else {
            __m256i low = _mm256_slli_epi64(_mm256_cvtepi32_epi64(picks), 1);
            __m256i halves = low | _mm256_slli_epi64(low + 1, 32);
            __m256i four = _mm256_loadu_si256((const __m256i *)(labels + first * width));
            _mm256_storeu_si256((__m256i *)out, _mm256_permutevar8x32_epi32(four, halves));
        }
        return kept;
    }
#endif
    for (int i = 0; i < 4; i++)
        out = put_label(out, labels, width, first + (uint32_t)places[nibble][i]);
    return kept;
}

#ifdef __AVX512F__
enum { FEW_WORDS = 4 }; /* among so few, an empty word costs less than a branch on it */

/* Writes the labels that 32 bits pick, with no branch. Masks keep it within both arrays. */
PT_INLINE char *put_word(char *out, const char *labels, size_t width, uint32_t bits) {
    uint64_t lanes = width == 4 ? bits : 3 * _pdep_u64(bits, 0x5555555555555555);
    for (size_t v = 0; v < width / 2; v++, lanes >>= 16) {
        __mmask16 picked = (__mmask16)lanes;
        __m512i all = _mm512_maskz_loadu_epi32(picked, labels + 64 * v);
        int n = pt_count_bits(picked);
        _mm512_mask_storeu_epi32(out, (__mmask16)((1u << n) - 1),
                                 _mm512_maskz_compress_epi32(picked, all));
        out += 4 * n;
    }
    return out;
}
#endif

/* Inlined with a constant width, so that each copy is one move. */
PT_INLINE void put_list(const uint32_t *list, uint32_t length, uint32_t bitmap_words,
                        const char *labels, size_t width, char *out) {
    const char *end = out + length * width;
    for (uint32_t i = 0; !bitmap_words && i < length; i++)
        out = put_label(out, labels, width, list[i]);
    for (uint32_t w = 0; w < bitmap_words; w++) {
        uint32_t bits = list[w];
#ifdef __AVX512F__
        if (labels && width <= 8 && (bits || bitmap_words <= FEW_WORDS)) {
            out = put_word(out, labels + 32 * width * w, width, bits);
            continue;
        }
#endif
        if (!bits)
            continue;
        if (labels && bits == UINT32_MAX)
            out = (char *)memcpy(out, labels + 32 * width * w, 32 * width) + 32 * width;
        /* With 32 labels still to come, a nibble neither reads nor writes past the end. */
        else if ((size_t)(end - out) >= 32 * width)
            for (uint32_t i = 0; i < 32; i += 4)
                out = put_nibble(out, labels, width, 32 * w + i, bits >> i & 15);
        else
            for (; bits; bits &= bits - 1)
                out = put_label(out, labels, width, 32 * w + (uint32_t)pt_lowest_bit(bits));
    }
}

enum { LINE_IDS = PT_ALIGNMENT / 4, MOST_LINES_FETCHED = 12 };

/* For a row whose start has been fetched. The processor follows a longer list by itself. */
PT_INLINE void prefetch_list(const pt_layout *layout, const uint32_t *row, int column) {
    const uint32_t *list = pt_row_list(layout, row, column);
    size_t n_words = pt_list_words(layout, column, pt_row_lengths(layout, row)[column]);
    for (size_t w = 0; w < n_words && w < MOST_LINES_FETCHED * LINE_IDS; w += LINE_IDS)
        pt_prefetch(list + w);
    pt_prefetch(list + n_words);
}

PT_INLINE void put_lists(pt_list_column lists, const char *labels, size_t width, int64_t start,
                         int64_t end) {
    const pt_layout layout = *lists.layout;
    uint32_t bitmap_words = (uint32_t)layout.bitmap_words[lists.column];
    for (int64_t r = start; r < end; r++) {
        if (r + PT_ROWS_AHEAD < end)
            pt_prefetch_row(lists.rows[r + PT_ROWS_AHEAD].item);
        if (r + PT_ROWS_AHEAD / 2 < end && lists.offsets[r + 1] - lists.offsets[r] > LINE_IDS)
            prefetch_list(&layout, lists.rows[r + PT_ROWS_AHEAD / 2].item, lists.column);
        put_list(pt_row_list(&layout, lists.rows[r].item, lists.column),
                 (uint32_t)(lists.offsets[r + 1] - lists.offsets[r]), bitmap_words, labels, width,
                 lists.values + (size_t)lists.offsets[r] * width);
    }
}

void PT_ISA_NAME(pt_write_labels)(const pt_list_column *lists, int64_t start, int64_t end) {
    assert(lists->width == 4 || (lists->labels && (lists->width == 8 || lists->width == 16)));
    if (!lists->labels)
        put_lists(*lists, NULL, 4, start, end);
    else if (lists->width == 4)
        put_lists(*lists, lists->labels, 4, start, end);
    else if (lists->width == 8)
        put_lists(*lists, lists->labels, 8, start, end);
    else
        put_lists(*lists, lists->labels, 16, start, end);
}
