#include "itemsets/vectors.h"

#include "runtime/bits.h"

typedef uint64_t vector PT_UNALIGNED_VECTOR;

enum {
    VECTOR_WORDS = PT_VECTOR_BYTES / 8,
    STRIP_VECTORS = 4, /* held in registers across the columns */
    STRIP_WORDS = STRIP_VECTORS * VECTOR_WORDS,
    BLOCK_WORDS = 512
};

static int32_t intersect(uint64_t *out, const uint64_t *a, const uint64_t *b, size_t n_words) {
    pt_intersect(out, a, b, n_words);
    return (int32_t)pt_count_both(out, out, n_words);
}

static int32_t keep_frequent(pt_worker *worker, pt_anchors anchors, const pt_candidate *in,
                             int32_t n, int32_t everywhere, int32_t min_count, pt_candidate *out) {
    int32_t n_kept = 0;
    for (int32_t i = 0; i < n; i++) {
        int32_t count = anchors.count;
        if (in[i].count != everywhere)
            count = (int32_t)pt_count_both(anchors.bits, in[i].column, anchors.n_words);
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

static inline uint64_t word_at(reader r, size_t w) {
    return r.bits ? r.words[w] >> r.bits | r.words[w + 1] << (64 - r.bits) : r.words[w];
}

/* Inlined with a constant number of vectors, so that its loops unroll. */
PT_INLINE void intersect_strip(uint64_t *out, const reader *readers, int n, size_t w,
                               int n_vectors) {
    vector common[STRIP_VECTORS];
    for (int v = 0; v < n_vectors; v++)
        common[v] = ((const vector *)(readers[0].words + w))[v];
    for (const reader *r = readers + 1; r < readers + n; r++) {
        const vector *low = (const vector *)(r->words + w),
                     *high = (const vector *)(r->words + w + 1);
        for (int v = 0; v < n_vectors; v++)
            if (r->bits)
                common[v] &= low[v] >> r->bits | high[v] << (64 - r->bits);
            else
                common[v] &= low[v];
    }
    for (int v = 0; v < n_vectors; v++)
        ((vector *)out)[v] = common[v];
}

static int64_t count_common(pt_worker *worker, const pt_shifted *columns, int n, size_t n_words) {
    _Alignas(PT_ALIGNMENT) uint64_t block[BLOCK_WORDS];
    reader readers[PT_MAX_RULE_LENGTH + 1];
    readers[0] = (reader){columns[0].bits, 0};
    for (int c = 1; c < n; c++)
        readers[c] = reader_of(columns[c]);
    int64_t count = 0;
    for (size_t start = 0; start < n_words; start += BLOCK_WORDS) {
        size_t length = n_words - start < BLOCK_WORDS ? n_words - start : BLOCK_WORDS, w = 0;
        for (; w + STRIP_WORDS <= length; w += STRIP_WORDS)
            intersect_strip(block + w, readers, n, start + w, STRIP_VECTORS);
        for (; w < length; w += VECTOR_WORDS) /* the first column's margin is zeros */
            intersect_strip(block + w, readers, n, start + w, 1);
        count += pt_count_both(block, block, w);
        pt_tick(worker, 10 + n * (int64_t)length / 6);
    }
    return count;
}

/* How to gather the bits of a word that a mask selects, and where they go. */
typedef struct {
    uint64_t mask;
    size_t source;
    uint32_t word, bit;
#ifndef __BMI2__
    uint64_t moves[6];
#endif
} selector;

#ifdef __BMI2__
static inline void plan_moves(selector *s) {
    (void)s;
}

static inline uint64_t selected(const selector *s, uint64_t word) {
    return _pext_u64(word, s->mask);
}
#else
/* Each bit goes right by the number of unselected bits below it, one binary digit at a time. */
static inline void plan_moves(selector *s) {
    uint64_t mask = s->mask, gaps = ~mask << 1;
    for (int digit = 0; digit < 6; digit++) {
        uint64_t odd = gaps;
        for (int width = 1; width < 64; width *= 2)
            odd ^= odd << width;
        uint64_t moving = s->moves[digit] = odd & mask;
        mask = (mask ^ moving) | moving >> (1 << digit);
        gaps &= ~odd;
    }
}

static inline uint64_t selected(const selector *s, uint64_t word) {
    word &= s->mask;
    for (int digit = 0; digit < 6; digit++) {
        uint64_t moving = word & s->moves[digit];
        word = (word ^ moving) | moving >> (1 << digit);
    }
    return word;
}
#endif

static void pack(pt_worker *worker, pt_anchors anchors, const pt_shifted *columns, int32_t n,
                 uint64_t *out, size_t out_words) {
    pt_mark mark = pt_arena_mark(&worker->arena);
    selector *plan = PT_TAKE(&worker->arena, selector, anchors.n_words);
    size_t n_words = 0;
    uint32_t filled = 0;
    for (size_t w = 0; w < anchors.n_words; w++) {
        plan[n_words] = (selector){
            .mask = anchors.bits[w], .source = w, .word = filled / 64, .bit = filled % 64};
        plan_moves(&plan[n_words]);
        filled += (uint32_t)pt_count_bits(anchors.bits[w]);
        n_words += anchors.bits[w] != 0;
    }
    for (int32_t c = 0; c < n; c++, out += out_words) {
        reader r = reader_of(columns[c]);
        uint64_t open = 0, spill = 0;
        uint32_t word = 0;
        for (size_t w = 0; w < n_words; w++) {
            uint64_t bits = selected(&plan[w], word_at(r, plan[w].source));
            open = (plan[w].word == word ? open : spill) | bits << plan[w].bit;
            spill = bits >> 1 >> (63 - plan[w].bit);
            out[word = plan[w].word] = open;
        }
        while (++word < out_words) {
            out[word] = spill;
            spill = 0;
        }
        pt_tick(worker, 10 + (int64_t)n_words);
    }
    pt_arena_release(&worker->arena, mark);
}

const pt_vectors PT_ISA_NAME(pt_itemset_vectors) = {intersect, keep_frequent, count_common, pack};
