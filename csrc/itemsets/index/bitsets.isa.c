#include "itemsets/index/bitsets.h"

#include "runtime/bits.h"

typedef uint64_t vector PT_UNALIGNED_VECTOR;

enum {
    VECTOR_WORDS = PT_VECTOR_BYTES / 8,
    HELD_VECTORS = 8, /* held in registers across the columns */
    HELD_WORDS = HELD_VECTORS * VECTOR_WORDS
};

static void intersect(uint64_t *out, const pt_anchors *anchors, const uint64_t *column) {
    pt_intersect(out, anchors->bits, column, anchors->n_words);
}

PT_INLINE int32_t count_at(const pt_anchors *anchors, const uint64_t *column) {
    return anchors->log_weights
               ? pt_count_weighted(anchors->bits, column, anchors->log_weights, anchors->n_words)
               : (int32_t)pt_count_both(anchors->bits, column, anchors->n_words);
}

/* Inlined with the common lengths as constants, so that its inner loop unrolls. */
PT_INLINE int32_t keep_frequent_of(const uint64_t *bits, size_t n_words, const pt_candidate *in,
                                   int32_t n, int32_t min_count, pt_candidate *out) {
    int32_t n_kept = 0;
    for (int32_t i = 0; i < n; i++) {
        int32_t count = (int32_t)pt_count_both(bits, in[i].column, n_words);
        out[n_kept] = in[i];
        out[n_kept].count = count;
        n_kept += count >= min_count;
    }
    return n_kept;
}

static int32_t keep_frequent(pt_worker *worker, const pt_anchors *given, const pt_candidate *in,
                             int32_t n, int32_t everywhere, int32_t min_count, pt_candidate *out) {
    const pt_anchors anchors = *given;
    if (!anchors.log_weights && anchors.n_words <= 2 * PT_WIDEST_WORDS) {
        pt_tick(worker, (2 + (int64_t)anchors.n_words / 4) * n);
        switch (anchors.n_words) {
        case 1:
            return keep_frequent_of(anchors.bits, 1, in, n, min_count, out);
        case 2:
            return keep_frequent_of(anchors.bits, 2, in, n, min_count, out);
        case 3:
            return keep_frequent_of(anchors.bits, 3, in, n, min_count, out);
        case 4:
            return keep_frequent_of(anchors.bits, 4, in, n, min_count, out);
        case 8:
            return keep_frequent_of(anchors.bits, 8, in, n, min_count, out);
        case 16:
            return keep_frequent_of(anchors.bits, 16, in, n, min_count, out);
        }
    }
    int32_t n_kept = 0;
    for (int32_t i = 0; i < n; i++) {
        int32_t count = anchors.count;
        if (in[i].count != everywhere)
            count = count_at(&anchors, in[i].column);
        out[n_kept] = in[i];
        out[n_kept].count = count;
        n_kept += count >= min_count;
        pt_tick(worker, 4 + (int64_t)anchors.n_words / 4);
    }
    return n_kept;
}

/* A shifted column as whole words and the bits that remain. */
typedef struct {
    const uint64_t *words;
    unsigned bits;
} reader;

static inline reader reader_of(pt_shifted column) {
    unsigned bits = (unsigned)((uint64_t)column.shift % 64);
    return (reader){column.bits + (column.shift - bits) / 64, bits};
}

/* The vector that starts one word later. A load that straddles two cache lines costs double, so
 * AVX-512 takes the words from the vector after, which is loaded anyway. */
PT_INLINE vector one_word_on(const vector *low) {
#ifdef __AVX512F__
    return (vector)_mm512_alignr_epi64((__m512i)low[1], (__m512i)low[0], 1);
#else
    return *(const vector *)((const uint64_t *)low + 1);
#endif
}

/* Inlined with a constant number of vectors, so that its loops unroll. */
PT_INLINE void intersect_vectors(uint64_t *out, const reader *readers, int n, size_t w,
                                 int n_vectors) {
    vector common[HELD_VECTORS];
    for (int v = 0; v < n_vectors; v++)
        common[v] = ((const vector *)(readers[0].words + w))[v];
    for (const reader *r = readers + 1; r < readers + n; r++) {
        const vector *low = (const vector *)(r->words + w);
        for (int v = 0; v < n_vectors; v++)
            if (r->bits)
                common[v] &= low[v] >> r->bits | one_word_on(low + v) << (64 - r->bits);
            else
                common[v] &= low[v];
    }
    for (int v = 0; v < n_vectors; v++)
        ((vector *)out)[v] = common[v];
}

/* Intersects the columns from word `start` on, as far as a block goes. Returns the words written,
 * which are whole vectors: the first column's margin is zeros. */
PT_INLINE size_t intersect_block(pt_worker *worker, uint64_t *block, const pt_shifted *columns,
                                 int n, size_t start, size_t n_words) {
    reader readers[PT_MAX_RULE_LENGTH + 1];
    readers[0] = (reader){columns[0].bits, 0};
    for (int c = 1; c < n; c++)
        readers[c] = reader_of(columns[c]);
    size_t length = n_words - start < PT_BLOCK_WORDS ? n_words - start : PT_BLOCK_WORDS, w = 0;
    for (; w + HELD_WORDS <= length; w += HELD_WORDS)
        intersect_vectors(block + w, readers, n, start + w, HELD_VECTORS);
    for (; w < length; w += VECTOR_WORDS)
        intersect_vectors(block + w, readers, n, start + w, 1);
    pt_tick(worker, 10 + n * (int64_t)length / 6);
    return w;
}

static int64_t count_common(pt_worker *worker, const pt_shifted *columns, int n, size_t n_words) {
    _Alignas(PT_ALIGNMENT) uint64_t block[PT_BLOCK_WORDS];
    int64_t count = 0;
    for (size_t start = 0; start < n_words; start += PT_BLOCK_WORDS)
        count +=
            pt_count_both(block, block, intersect_block(worker, block, columns, n, start, n_words));
    return count;
}

static void count_in_ranges(pt_worker *worker, const pt_shifted *columns, int n,
                            const int64_t *starts, int32_t n_ranges, int32_t *counts) {
    _Alignas(PT_ALIGNMENT) uint64_t block[PT_BLOCK_WORDS];
    size_t n_words = pt_words_for((size_t)starts[n_ranges]);
    int64_t total = 0, before = 0; /* the bits set before the block, and before the range */
    int32_t r = 0;
    for (size_t start = 0; start < n_words; start += PT_BLOCK_WORDS) {
        size_t length = intersect_block(worker, block, columns, n, start, n_words), w = 0;
        for (; r < n_ranges && (size_t)starts[r + 1] <= 64 * (start + length); r++) {
            size_t end = (size_t)starts[r + 1] - 64 * start;
            total += pt_count_both(block + w, block + w, end / 64 - w);
            w = end / 64;
            int64_t so_far = total + (end % 64 ? pt_count_bits(block[w] << (64 - end % 64)) : 0);
            counts[r] = (int32_t)(so_far - before);
            before = so_far;
            pt_tick(worker, 5);
        }
        total += pt_count_both(block + w, block + w, length - w);
    }
}

static int64_t count_in_words(pt_worker *worker, const uint64_t *a, const uint64_t *b,
                              const uint32_t *words, size_t n) {
    int64_t count = 0;
    for (size_t i = 0; i < n; i++)
        count += pt_count_bits(a[words[i]] & b[words[i]]);
    pt_tick(worker, 10 + 2 * (int64_t)n);
    return count;
}

/* Columns are packed by 7 bytes at a time, since those still fit a word when they are shifted to
 * any bit of a byte. Words are read and written at any byte, in little-endian order. */
enum { PACKED_BYTES = 7, PACKED_TOGETHER = 2 };

typedef struct {
    pt_bit_gather gather;
    uint32_t source, target; /* in bytes */
    uint8_t n_done, bit;     /* the bits that lie before the target, and those that it has so far */
} pack_step;

PT_INLINE uint64_t word_at(const uint8_t *bytes) {
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

/* No step writes past a column's end, so columns can be filled side by side. */
static size_t plan_packing(pt_anchors anchors, size_t out_words, pack_step *plan) {
    uint32_t filled = 0, target = 0, last_target = 8 * ((uint32_t)out_words - 1);
    size_t n_steps = 0, last_source = 8 * (anchors.n_words - 1);
    for (size_t source = 0; source < 8 * anchors.n_words; source += PACKED_BYTES) {
        size_t at = source < last_source ? source : last_source;
        uint64_t mask = word_at((const uint8_t *)anchors.bits + at) >> 8 * (source - at) &
                        UINT64_MAX >> (64 - 8 * PACKED_BYTES);
        uint32_t next = filled / 8 < last_target ? filled / 8 : last_target;
        plan[n_steps] = (pack_step){pt_plan_gather(mask), (uint32_t)source, next,
                                    (uint8_t)(8 * (next - target)), (uint8_t)(filled - 8 * next)};
        filled += (uint32_t)pt_count_bits(mask);
        target = mask ? next : target;
        n_steps += mask != 0;
    }
    return n_steps;
}

/* Inlined with a constant number of columns, which then share the reading of the plan. */
PT_INLINE void pack_together(const pack_step *plan, size_t n_steps, const pt_shifted *columns,
                             uint64_t *out, size_t out_words, int n, bool shifted) {
    const uint8_t *bytes[PACKED_TOGETHER];
    uint64_t open[PACKED_TOGETHER] = {0}, bits[PACKED_TOGETHER];
    for (int c = 0; c < n; c++) {
        bits[c] = shifted ? (uint64_t)columns[c].shift % 8 : 0;
        bytes[c] = (const uint8_t *)columns[c].bits + (columns[c].shift - (int64_t)bits[c]) / 8;
        for (size_t w = plan[n_steps - 1].target / 8; w < out_words; w++)
            out[(size_t)c * out_words + w] = 0;
    }
    for (const pack_step *end = plan + n_steps; plan < end; plan++) {
        const pack_step step = *plan;
        for (int c = 0; c < n; c++) {
            uint64_t found =
                pt_gather_bits(word_at(bytes[c] + step.source) >> bits[c], &step.gather);
            open[c] = open[c] >> step.n_done | found << step.bit;
            memcpy((uint8_t *)(out + (size_t)c * out_words) + step.target, &open[c], 8);
        }
    }
}

static void pack(pt_worker *worker, pt_anchors anchors, const pt_shifted *columns, int32_t n,
                 uint64_t *out, size_t out_words) {
    pt_mark mark = pt_arena_mark(&worker->arena);
    pack_step *plan = PT_TAKE(&worker->arena, pack_step, 8 * anchors.n_words / PACKED_BYTES + 1);
    size_t n_steps = plan_packing(anchors, out_words, plan);
    for (int32_t c = 0; c < n; c += PACKED_TOGETHER) {
        /* The last ones overlap those before them. */
        c = c && c + PACKED_TOGETHER > n ? n - PACKED_TOGETHER : c;
        uint64_t *first = out + (size_t)c * out_words;
        if (n < PACKED_TOGETHER)
            for (int32_t i = 0; i < n; i++)
                pack_together(plan, n_steps, columns + i, first + (size_t)i * out_words, out_words,
                              1, true);
        else if (columns[c].shift | columns[c + 1].shift | columns[c + PACKED_TOGETHER - 1].shift)
            pack_together(plan, n_steps, columns + c, first, out_words, PACKED_TOGETHER, true);
        else
            pack_together(plan, n_steps, columns + c, first, out_words, PACKED_TOGETHER, false);
        pt_tick(worker, 10 + (int64_t)n_steps);
    }
    pt_arena_release(&worker->arena, mark);
}

const pt_bitset_loops PT_ISA_NAME(pt_itemset_loops) = {
    intersect,       count_at,        keep_frequent,  count_common,
    intersect_block, count_in_ranges, count_in_words, pack};
