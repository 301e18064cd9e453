/* Numbering the labels of columns. Integers that lie close together need no hash table. */
#include "cells/column.h"
#include "runtime/steps.h"

/* Bitmaps over a range of integers may take as much memory as the ids of the rows do. */
enum { MOST_BITS_PER_ROW = 32, ROW_WORK = 2 };

/* True if a table with an entry for each code stays in the cache, and costs less than it saves. */
static bool are_few(const pt_codes *codes) {
    return codes->n_codes <= PT_GRAIN_ROWS && codes->n_codes <= codes->numbering->column.n_rows / 8;
}

typedef struct {
    pt_codes codes;
    int64_t *lowest, *highest; /* by worker, and then for all in the first */
    uint64_t *marked; /* a bitmap for each worker, since a shared one would be fought over */
    uint8_t *flags;   /* for few codes, a byte each first: setting one need not wait for a read */
} range;

/* Calls `body` with the width and sign of the column as constants, so that its loops vectorize. */
#define FOR_WIDTH(width, is_signed, body, ...)                                                     \
    ((width) == 1   ? body(1, is_signed, __VA_ARGS__)                                              \
     : (width) == 2 ? body(2, is_signed, __VA_ARGS__)                                              \
     : (width) == 4 ? body(4, is_signed, __VA_ARGS__)                                              \
                    : body(8, is_signed, __VA_ARGS__))
#define FOR_TYPE_OF(numbering, ...)                                                                \
    ((numbering)->is_signed ? FOR_WIDTH((numbering)->column.width, true, __VA_ARGS__)              \
                            : FOR_WIDTH((numbering)->column.width, false, __VA_ARGS__))

PT_INLINE void widen_ends(int32_t width, bool is_signed, const void *values, int32_t n,
                          int64_t *lowest, int64_t *highest) {
    int64_t low = *lowest, high = *highest;
    if (width < 4 + is_signed) { /* twice the lanes, and an instruction for each comparison */
        int32_t narrow_low = INT32_MAX, narrow_high = INT32_MIN;
        for (int32_t i = 0; i < n; i++) {
            int32_t word = (int32_t)pt_word_at(values, i, width, is_signed);
            narrow_low = word < narrow_low ? word : narrow_low;
            narrow_high = word > narrow_high ? word : narrow_high;
        }
        low = narrow_low < low ? narrow_low : low;
        high = narrow_high > high ? narrow_high : high;
    } else {
        for (int32_t i = 0; i < n; i++) {
            int64_t word = pt_word_at(values, i, width, is_signed);
            low = word < low ? word : low;
            high = word > high ? word : high;
        }
    }
    *lowest = low, *highest = high;
}

static void find_ends(pt_worker *worker, void *context, int64_t start, int64_t end) {
    const range *r = context;
    const pt_numbering *numbering = r->codes.numbering;
    int32_t own = pt_worker_number(worker);
    int64_t lowest = r->lowest[own], highest = r->highest[own];
    for (pt_rows rows = {.start = start}; pt_next_rows(&numbering->column, &rows, end);) {
        const void *values = pt_value_at(&numbering->column, rows.piece, rows.start);
        FOR_TYPE_OF(numbering, widen_ends, values, rows.n, &lowest, &highest);
    }
    r->lowest[own] = lowest;
    r->highest[own] = highest;
    pt_tick(worker, ROW_WORK * (end - start));
}

PT_INLINE void write_offsets(int32_t width, bool is_signed, const void *values, int32_t n,
                             uint32_t lowest, uint32_t *restrict codes) {
    for (int32_t i = 0; i < n; i++)
        codes[i] = (uint32_t)pt_word_at(values, i, width, is_signed) - lowest;
}

static void set_flags(uint8_t *restrict flags, const uint32_t *codes, int32_t n) {
    for (; n >= PT_STEP_ROWS; n -= PT_STEP_ROWS, codes += PT_STEP_ROWS) {
        int step = pt_step_of(codes);
        if (step == PT_NO_STEP)
            for (int i = 0; i < PT_STEP_ROWS; i++)
                flags[codes[i]] = 1;
        else if (step)
            memset(flags + *codes, 1, PT_STEP_ROWS);
        else
            flags[*codes] = 1;
    }
    for (int32_t i = 0; i < n; i++)
        flags[codes[i]] = 1;
}

static void mark_offsets(pt_worker *worker, void *context, int64_t start, int64_t end) {
    const range *r = context;
    const pt_numbering *numbering = r->codes.numbering;
    size_t n_words = pt_words_for((size_t)r->codes.n_codes), own = (size_t)pt_worker_number(worker);
    uint64_t *marked = r->marked + own * n_words;
    uint8_t *flags = r->flags ? r->flags + 64 * own * n_words : NULL;
    for (pt_rows rows = {.start = start}; pt_next_rows(&numbering->column, &rows, end);) {
        const void *values = pt_value_at(&numbering->column, rows.piece, rows.start);
        uint32_t *codes = (uint32_t *)numbering->ids + rows.start;
        int32_t n = rows.n;
        FOR_TYPE_OF(numbering, write_offsets, values, n, (uint32_t)*r->lowest, codes);
        if (flags)
            set_flags(flags, codes, n);
        for (int32_t i = 0; !flags && i < n; i++)
            pt_set_bit(marked, codes[i]);
    }
    pt_tick(worker, ROW_WORK * (end - start));
}

/* Codes are offsets from the lowest label, and so in order. False if the range is too wide. */
static bool code_by_offset(pt_worker *leader, pt_codes *codes) {
    pt_numbering *numbering = codes->numbering;
    int64_t n_rows = numbering->column.n_rows;
    int32_t n_workers = n_rows > PT_GRAIN_ROWS ? pt_n_workers(leader) : 1;
    range r = {*codes, PT_TAKE(&leader->arena, int64_t, n_workers),
               PT_TAKE(&leader->arena, int64_t, n_workers), NULL, NULL};
    assert(!pt_worker_number(leader));
    for (int32_t w = 0; w < n_workers; w++)
        r.lowest[w] = INT64_MAX, r.highest[w] = INT64_MIN;
    pt_for_ranges(leader, find_ends, &r, n_rows, PT_GRAIN_ROWS);
    for (int32_t w = 1; w < n_workers; w++) {
        *r.lowest = r.lowest[w] < *r.lowest ? r.lowest[w] : *r.lowest;
        *r.highest = r.highest[w] > *r.highest ? r.highest[w] : *r.highest;
    }
    uint64_t span = (uint64_t)*r.highest - (uint64_t)*r.lowest;
    if (span >= UINT32_MAX || span > (uint64_t)(MOST_BITS_PER_ROW * n_rows / n_workers))
        return false;
    r.codes.n_codes = (int64_t)span + 1;
    size_t n_words = pt_words_for((size_t)span + 1);
    r.codes.marked = r.marked = PT_ZEROS(&leader->arena, uint64_t, n_words *(size_t)n_workers);
    size_t n_flags = are_few(&r.codes) ? 64 * n_words * (size_t)n_workers : 0;
    r.flags = n_flags ? PT_ZEROS(&leader->arena, uint8_t, n_flags) : NULL;
    pt_for_ranges(leader, mark_offsets, &r, n_rows, PT_GRAIN_ROWS);
    for (size_t i = 0; i < n_flags; i++)
        r.marked[i / 64] |= (uint64_t)r.flags[i] << i % 64;
    for (size_t w = 0; w < n_words; w++) {
        for (size_t other = 1; other < (size_t)n_workers; other++)
            r.marked[w] |= r.marked[other * n_words + w];
        for (uint64_t bits = r.marked[w]; bits; bits &= bits - 1)
            numbering->labels[numbering->n_labels++] =
                pt_label_of_word(numbering, *r.lowest + 64 * (int64_t)w + pt_lowest_bit(bits));
        pt_tick(leader, n_workers + pt_count_bits(r.marked[w]));
    }
    *codes = r.codes;
    return true;
}

PT_INLINE uint32_t id_of(const pt_codes *codes, uint32_t code) {
    uint64_t earlier = codes->marked[code / 64] & (((uint64_t)1 << code % 64) - 1);
    assert(pt_has_bit(codes->marked, code));
    uint32_t rank = codes->n_before[code / 64] + (uint32_t)pt_count_bits(earlier);
    return codes->id_of_rank ? (uint32_t)codes->id_of_rank[rank] : rank;
}

static void rank_codes(pt_worker *worker, void *context, int64_t start, int64_t end) {
    const pt_codes codes = *(const pt_codes *)context;
    uint32_t *ids = (uint32_t *)codes.numbering->ids;
    if (codes.id_of_code)
        pt_look_up_ids(ids + start, end - start, codes.id_of_code);
    for (int64_t row = start; !codes.id_of_code && row < end; row++)
        ids[row] = id_of(&codes, ids[row]);
    pt_tick(worker, ROW_WORK * (end - start));
}

static void number(pt_worker *leader, pt_numbering *numbering) {
    pt_codes codes = {.numbering = numbering};
    numbering->n_labels = 0;
    if (numbering->column.width == PT_VIEW_BYTES || !code_by_offset(leader, &codes))
        pt_code_by_hash(leader, &codes);
    if (numbering->n_labels > INT32_MAX)
        pt_fail(leader, PT_PAST_LIMIT, 0);
    if (numbering->n_labels == codes.n_codes && !codes.id_of_rank)
        return; /* each code is its own rank */
    size_t n_words = pt_words_for((size_t)codes.n_codes);
    codes.n_before = PT_TAKE(&leader->arena, uint32_t, n_words);
    uint32_t n_marked = 0;
    for (size_t w = 0; w < n_words; w++) {
        codes.n_before[w] = n_marked;
        n_marked += (uint32_t)pt_count_bits(codes.marked[w]);
    }
    assert(n_marked == numbering->n_labels);
    if (are_few(&codes)) {
        codes.id_of_code = PT_TAKE(&leader->arena, uint32_t, codes.n_codes);
        for (uint32_t code = 0; code < codes.n_codes; code++)
            if (pt_has_bit(codes.marked, code))
                codes.id_of_code[code] = id_of(&codes, code);
    }
    pt_for_ranges(leader, rank_codes, &codes, numbering->column.n_rows, PT_GRAIN_ROWS);
}

static void prepare(pt_worker *leader) {
    const pt_numbering_problem *p = (const pt_numbering_problem *)leader->problem;
    for (int32_t i = 0; i < p->n_numberings; i++) {
        pt_mark mark = pt_arena_mark(&leader->arena);
        number(leader, &p->numberings[i]);
        pt_arena_release(&leader->arena, mark);
    }
}

const pt_miner PT_ISA_NAME(pt_numberer) = {.prepare = prepare};
