/* Checks a tensor's rows, and turns its values into exact degrees. */
#include "cells/api.h"
#include "runtime/bits.h"
#include "runtime/miner.h"

enum { BLOCK = 1024, AHEAD = 32 }; /* rows hashed together, and how early a slot is fetched */

typedef struct {
    pt_problem base;
    const pt_cells *cells;
    const double *values;
} degrees_problem;

static void convert(pt_worker *worker, const degrees_problem *p, int64_t start, int64_t n) {
    const double DUST = 1.0 / PT_DUST_PER_UNIT;
    for (int64_t row = start; row < start + n; row++) {
        double scaled = p->values ? p->values[row] * PT_FULL_DEGREE : PT_FULL_DEGREE;
        if (!(scaled > -DUST && scaled < PT_FULL_DEGREE + DUST))
            pt_fail(worker, PT_BAD_VALUE, row);
        int32_t whole = (int32_t)scaled;
        p->cells->degrees[row] = whole + (scaled - whole >= DUST);
    }
}

static void found_repeat(pt_worker *worker, const degrees_problem *p, int64_t row) {
    if (p->values)
        pt_fail(worker, PT_REPEATED_CELL, row);
    p->cells->degrees[row] = 0;
}

static void mark_in_bitmap(pt_worker *worker, const degrees_problem *p, uint64_t *seen,
                           int64_t start, int64_t n) {
    uint64_t places[BLOCK] = {0};
    for (int d = 0; d < p->cells->n_dims; d++)
        for (int64_t i = 0; i < n; i++)
            places[i] =
                places[i] * (uint32_t)p->cells->sizes[d] + (uint32_t)p->cells->ids[d][start + i];
    for (int64_t i = 0; i < n; i++) {
        if (pt_has_bit(seen, places[i]))
            found_repeat(worker, p, start + i);
        pt_set_bit(seen, places[i]);
    }
}

static bool same_cell(const pt_cells *cells, int64_t a, int64_t b) {
    for (int d = 0; d < cells->n_dims; d++)
        if (cells->ids[d][a] != cells->ids[d][b])
            return false;
    return true;
}

/* A slot holds a row's number plus one, and some of its hash in the bits left over. */
static void mark_in_table(pt_worker *worker, const degrees_problem *p, uint32_t *slots,
                          uint64_t n_slots, int64_t start, int64_t n) {
    uint32_t row_bits = UINT32_MAX >> pt_leading_zeros32((uint32_t)p->cells->n_cells);
    uint64_t hashes[BLOCK] = {0};
    for (int d = 0; d < p->cells->n_dims; d++)
        for (int64_t i = 0; i < n; i++)
            hashes[i] = pt_mix(hashes[i], (uint32_t)p->cells->ids[d][start + i]);
    for (int64_t i = -AHEAD; i < n; i++) {
        if (i + AHEAD < n)
            pt_prefetch(&slots[(hashes[i + AHEAD] >> 32) * n_slots >> 32]);
        if (i < 0)
            continue;
        uint64_t slot = (hashes[i] >> 32) * n_slots >> 32;
        uint32_t tag = (uint32_t)hashes[i] & ~row_bits;
        while (slots[slot] && ((slots[slot] & ~row_bits) != tag ||
                               !same_cell(p->cells, start + i, (slots[slot] & row_bits) - 1)))
            slot = slot + 1 == n_slots ? 0 : slot + 1;
        if (slots[slot])
            found_repeat(worker, p, start + i);
        else
            slots[slot] = tag | (uint32_t)(start + i + 1);
    }
}

static void run(pt_worker *worker, pt_task task) {
    (void)task;
    const degrees_problem *p = (const degrees_problem *)worker->problem;
    int64_t n_cells = p->cells->n_cells;
    double volume = 1;
    for (int d = 0; d < p->cells->n_dims; d++)
        volume *= p->cells->sizes[d];
    uint64_t n_slots = 2 * (uint64_t)n_cells + 1;
    bool use_bitmap = volume <= 64.0 * (double)n_slots;
    uint64_t *seen =
        PT_ZEROS(&worker->arena, uint64_t, use_bitmap ? pt_words_for((size_t)volume) : 0);
    uint32_t *slots = PT_ZEROS(&worker->arena, uint32_t, use_bitmap ? 0 : n_slots);
    for (int64_t start = 0; start < n_cells; start += BLOCK) {
        int64_t n = n_cells - start < BLOCK ? n_cells - start : BLOCK;
        convert(worker, p, start, n);
        if (use_bitmap)
            mark_in_bitmap(worker, p, seen, start, n);
        else
            mark_in_table(worker, p, slots, n_slots, start, n);
        pt_tick(worker, 10 * n);
    }
}

pt_problem *pt_degrees_new(const pt_cells *cells, const double *values) {
    static const pt_miner miner = {.run = run};
    degrees_problem *p = pt_problem_new(sizeof *p, &miner);
    if (!p)
        return NULL;
    p->cells = cells;
    p->values = values;
    return &p->base;
}
