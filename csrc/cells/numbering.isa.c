/* Numbering the labels of columns. Integers that lie close together need no hash table. */
#include "cells/column.h"
#include "runtime/bits.h"

/* Bitmaps over a range of integers may take as much memory as the ids of the rows do. */
enum { MOST_BITS_A_ROW = 32, ROW_WORK = 2 };

typedef struct {
    pt_codes codes;
    int64_t *lowest, *highest; /* by worker, and then for all in the first */
    uint64_t *marked; /* a bitmap for each worker, since a shared one would be fought over */
} range;

static void read_words(const pt_numbering *numbering, pt_rows rows, int64_t *restrict words) {
    const void *values = pt_value_at(&numbering->column, rows.piece, rows.start);
    bool is_signed = numbering->is_signed;
    int32_t width = numbering->column.width;
    for (int32_t i = 0; i < rows.n; i++)
        words[i] = pt_word_at(values, i, width, is_signed);
}

static void find_ends(pt_worker *worker, void *context, int64_t start, int64_t end) {
    const range *r = context;
    int32_t own = pt_worker_number(worker);
    int64_t words[PT_BLOCK_ROWS], lowest = r->lowest[own], highest = r->highest[own];
    for (pt_rows rows = {.start = start}; pt_next_rows(&r->codes.numbering->column, &rows, end);) {
        read_words(r->codes.numbering, rows, words);
        for (int32_t i = 0; i < rows.n; i++) {
            lowest = words[i] < lowest ? words[i] : lowest;
            highest = words[i] > highest ? words[i] : highest;
        }
    }
    r->lowest[own] = lowest;
    r->highest[own] = highest;
    pt_tick(worker, ROW_WORK * (end - start));
}

static void mark_offsets(pt_worker *worker, void *context, int64_t start, int64_t end) {
    const range *r = context;
    const pt_numbering *numbering = r->codes.numbering;
    size_t n_words = pt_words_for((size_t)r->codes.n_codes);
    uint64_t *marked = r->marked + (size_t)pt_worker_number(worker) * n_words;
    int64_t words[PT_BLOCK_ROWS], lowest = *r->lowest;
    for (pt_rows rows = {.start = start}; pt_next_rows(&numbering->column, &rows, end);) {
        read_words(numbering, rows, words);
        uint32_t *codes = (uint32_t *)numbering->ids + rows.start;
        for (int32_t i = 0; i < rows.n; i++)
            codes[i] = (uint32_t)(words[i] - lowest);
        /* Writing one word again and again is slow, and few labels soon need no more writes. */
        if (n_words <= PT_BLOCK_ROWS) {
            for (int32_t i = 0; i < rows.n; i++)
                if (!pt_has_bit(marked, codes[i]))
                    pt_set_bit(marked, codes[i]);
        } else {
            for (int32_t i = 0; i < rows.n; i++)
                pt_set_bit(marked, codes[i]);
        }
    }
    pt_tick(worker, ROW_WORK * (end - start));
}

/* Codes are offsets from the lowest label, and so in order. False if the range is too wide. */
static bool code_by_offset(pt_worker *leader, pt_codes *codes) {
    pt_numbering *numbering = codes->numbering;
    int64_t n_rows = numbering->column.n_rows;
    int32_t n_workers = n_rows > PT_GRAIN_ROWS ? pt_n_workers(leader) : 1;
    range r = {*codes, PT_TAKE(&leader->arena, int64_t, n_workers),
               PT_TAKE(&leader->arena, int64_t, n_workers), NULL};
    assert(!pt_worker_number(leader));
    for (int32_t w = 0; w < n_workers; w++)
        r.lowest[w] = INT64_MAX, r.highest[w] = INT64_MIN;
    pt_for_ranges(leader, find_ends, &r, n_rows, PT_GRAIN_ROWS);
    for (int32_t w = 1; w < n_workers; w++) {
        *r.lowest = r.lowest[w] < *r.lowest ? r.lowest[w] : *r.lowest;
        *r.highest = r.highest[w] > *r.highest ? r.highest[w] : *r.highest;
    }
    uint64_t span = (uint64_t)*r.highest - (uint64_t)*r.lowest;
    if (span >= UINT32_MAX || span > (uint64_t)(MOST_BITS_A_ROW * n_rows / n_workers))
        return false;
    r.codes.n_codes = (int64_t)span + 1;
    size_t n_words = pt_words_for((size_t)span + 1);
    r.codes.marked = r.marked = PT_ZEROS(&leader->arena, uint64_t, n_words *(size_t)n_workers);
    pt_for_ranges(leader, mark_offsets, &r, n_rows, PT_GRAIN_ROWS);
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

static void rank_codes(pt_worker *worker, void *context, int64_t start, int64_t end) {
    const pt_codes codes = *(const pt_codes *)context;
    uint32_t *ids = (uint32_t *)codes.numbering->ids;
    for (int64_t row = start; row < end; row++) {
        uint64_t earlier = codes.marked[ids[row] / 64] & (((uint64_t)1 << ids[row] % 64) - 1);
        assert(pt_has_bit(codes.marked, ids[row]));
        ids[row] = codes.n_before[ids[row] / 64] + (uint32_t)pt_count_bits(earlier);
    }
    for (int64_t row = start; codes.id_of_rank && row < end; row++)
        ids[row] = (uint32_t)codes.id_of_rank[ids[row]];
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
