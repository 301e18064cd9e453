/* Checks a tensor's rows, and turns its values into exact degrees. */
#include "runtime/bits.h"
#include "runtime/miner.h"

enum { BLOCK = 512 }; /* rows whose table slots are fetched together */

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

/* A slot holds half of a row's hash, and the row's number plus one. */
static void mark_in_table(pt_worker *worker, const degrees_problem *p, uint64_t *slots,
                          uint64_t n_slots, int64_t start, int64_t n) {
    uint64_t hashes[BLOCK] = {0};
    for (int d = 0; d < p->cells->n_dims; d++)
        for (int64_t i = 0; i < n; i++)
            hashes[i] = pt_mix(hashes[i], (uint32_t)p->cells->ids[d][start + i]);
    for (int64_t i = 0; i < n; i++)
        __builtin_prefetch(&slots[(hashes[i] >> 32) * n_slots >> 32]);
    for (int64_t i = 0; i < n; i++) {
        uint64_t slot = (hashes[i] >> 32) * n_slots >> 32, tag = hashes[i] << 32;
        while (slots[slot] && ((slots[slot] ^ tag) >> 32 ||
                               !same_cell(p->cells, start + i, (uint32_t)slots[slot] - 1)))
            slot = slot + 1 == n_slots ? 0 : slot + 1;
        if (slots[slot])
            found_repeat(worker, p, start + i);
        else
            slots[slot] = tag | (uint64_t)(start + i + 1);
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
    bool bitmap_is_smaller = volume <= 64.0 * (double)n_slots;
    uint64_t *seen = PT_ZEROS(&worker->arena, uint64_t,
                              bitmap_is_smaller ? pt_words_for((size_t)volume) : n_slots);
    for (int64_t start = 0; start < n_cells; start += BLOCK) {
        int64_t n = n_cells - start < BLOCK ? n_cells - start : BLOCK;
        convert(worker, p, start, n);
        if (bitmap_is_smaller)
            mark_in_bitmap(worker, p, seen, start, n);
        else
            mark_in_table(worker, p, seen, n_slots, start, n);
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
