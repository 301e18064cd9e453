/* Checks a tensor's rows, and turns its values into exact degrees. */
#include "cells/column.h"
#include "runtime/steps.h"

enum {
    /* One thread marks cells in a bitmap that the last cache holds faster than all fill a table. */
    MOST_BITMAP_BITS = 1 << 28,
    MOST_BITS_PER_ROW = 256,
    ROW_WORK = 5
};

static void note_fault(pt_degrees_problem *p, int64_t row) {
    for (int64_t first = p->first_fault; row < first;)
        if (atomic_compare_exchange_weak(&p->first_fault, &first, row))
            return;
}

static void convert(pt_worker *worker, void *context, int64_t start, int64_t end) {
    const double TOLERANCE = 1.0 / PT_DUST_PER_UNIT;
    pt_degrees_problem *p = context;
    int32_t *degrees = p->cells->degrees;
    for (int64_t row = start; !p->values && row < end; row++)
        degrees[row] = PT_FULL_DEGREE;
    for (pt_rows rows = {.start = start}; p->values && pt_next_rows(p->values, &rows, end);) {
        const double *values = pt_value_at(p->values, rows.piece, rows.start);
        for (int32_t i = 0; i < rows.n; i++) {
            double scaled = values[i] * PT_FULL_DEGREE;
            if (!(scaled > -TOLERANCE && scaled < PT_FULL_DEGREE + TOLERANCE)) {
                note_fault(p, rows.start + i);
                return;
            }
            int32_t whole = (int32_t)scaled;
            degrees[rows.start + i] = whole + (scaled - whole >= TOLERANCE);
        }
    }
    pt_tick(worker, 2 * (end - start));
}

/* No row is found twice. */
static void found_repeat(pt_degrees_problem *p, int64_t row) {
    if (p->values && !p->ends_in_order)
        note_fault(p, row);
    else
        p->cells->degrees[row] = p->values ? PT_LISTED_BOTH_WAYS : 0;
}

static void order_ends(pt_worker *worker, void *context, int64_t start, int64_t end) {
    const pt_degrees_problem *p = context;
    int32_t *first = p->cells->ids[p->ends[0]], *second = p->cells->ids[p->ends[1]];
    for (int64_t row = start; row < end; row++) {
        int32_t a = first[row], b = second[row];
        first[row] = a < b ? a : b;
        second[row] = a < b ? b : a;
    }
    pt_tick(worker, end - start);
}

static void mark_in_bitmap(pt_worker *worker, pt_degrees_problem *p, size_t volume) {
    const pt_cells *cells = p->cells;
    uint64_t *seen = PT_ZEROS(&worker->arena, uint64_t, pt_words_for(volume));
    for (int64_t start = 0; start < cells->n_cells; start += PT_BLOCK_ROWS) {
        int64_t n = cells->n_cells - start < PT_BLOCK_ROWS ? cells->n_cells - start : PT_BLOCK_ROWS;
        uint32_t places[PT_BLOCK_ROWS] = {0};
        for (int d = 0; d < cells->n_dims; d++)
            for (int64_t i = 0; i < n; i++)
                places[i] =
                    places[i] * (uint32_t)cells->sizes[d] + (uint32_t)cells->ids[d][start + i];
        for (int64_t first = 0; first < n; first += PT_STEP_ROWS) {
            int64_t end = first + PT_STEP_ROWS < n ? first + PT_STEP_ROWS : n;
            if (end - first == PT_STEP_ROWS && pt_step_of(places + first) == 1 &&
                pt_claim_bits(seen, places[first]))
                continue;
            uint64_t *word = NULL, bits = 0;
            for (int64_t i = first; i < end; i++) {
                if (word != seen + places[i] / 64) /* reading what was just written would wait */
                    bits = *(word = seen + places[i] / 64);
                if (PT_UNLIKELY(bits >> places[i] % 64 & 1))
                    found_repeat(p, start + i);
                *word = bits |= (uint64_t)1 << places[i] % 64;
            }
        }
        pt_tick(worker, ROW_WORK * n);
    }
}

static bool same_cell(const pt_cells *cells, int64_t a, int64_t b) {
    for (int d = 0; d < cells->n_dims; d++)
        if (cells->ids[d][a] != cells->ids[d][b])
            return false;
    return true;
}

static uint64_t home_of(const pt_degrees_problem *p, uint64_t hash) {
    return (hash >> 32) * p->n_slots >> 32;
}

/* A slot holds one more than its cell's first row so far, and some of its hash in the bits left. */
PT_INLINE void enter_row(pt_degrees_problem *p, uint64_t slot, uint32_t entry, uint32_t row_bits) {
    uint32_t held = atomic_load_explicit(&p->slots[slot], memory_order_relaxed);
    for (;;) {
        uint32_t seen = held;
        if (held && ((held ^ entry) > row_bits ||
                     !same_cell(p->cells, (entry & row_bits) - 1, (held & row_bits) - 1))) {
            slot = slot + 1 == p->n_slots ? 0 : slot + 1;
            held = atomic_load_explicit(&p->slots[slot], memory_order_relaxed);
        } else if (held && held < entry) {
            found_repeat(p, (entry & row_bits) - 1);
            return;
        } else if (atomic_compare_exchange_weak_explicit(
                       &p->slots[slot], &held, entry, memory_order_relaxed, memory_order_relaxed)) {
            if (seen)
                found_repeat(p, (seen & row_bits) - 1);
            return;
        }
    }
}

static void mark_in_table(pt_worker *worker, void *context, int64_t start, int64_t end) {
    pt_degrees_problem *p = context;
    const pt_cells *cells = p->cells;
    uint32_t row_bits = UINT32_MAX >> pt_leading_zeros32((uint32_t)cells->n_cells);
    for (; start < end; start += PT_BLOCK_ROWS) {
        int64_t n = end - start < PT_BLOCK_ROWS ? end - start : PT_BLOCK_ROWS;
        uint64_t hashes[PT_BLOCK_ROWS] = {0};
        for (int d = 0; d < cells->n_dims; d++)
            for (int64_t i = 0; i < n; i++)
                hashes[i] = pt_mix(hashes[i], (uint32_t)cells->ids[d][start + i]);
        for (int64_t i = -PT_FETCH_AHEAD; i < n; i++) {
            if (i + PT_FETCH_AHEAD < n)
                pt_prefetch((const void *)&p->slots[home_of(p, hashes[i + PT_FETCH_AHEAD])]);
            if (i >= 0)
                enter_row(p, home_of(p, hashes[i]),
                          ((uint32_t)hashes[i] & ~row_bits) | (uint32_t)(start + i + 1), row_bits);
        }
        pt_tick(worker, 2 * ROW_WORK * n);
    }
}

/* Sorted rows, as files often have, hold no repeat if each one comes after the one before it. */
static void check_order(pt_worker *worker, void *context, int64_t start, int64_t end) {
    pt_degrees_problem *p = context;
    for (start += !start; start < end && p->ascending; start += PT_BLOCK_ROWS) {
        int64_t n = end - start < PT_BLOCK_ROWS ? end - start : PT_BLOCK_ROWS;
        int32_t rises[PT_BLOCK_ROWS] = {0}, all = 1;
        for (int d = p->cells->n_dims; d-- > 0;) {
            const int32_t *ids = p->cells->ids[d] + start;
            for (int64_t i = 0; i < n; i++)
                rises[i] = ids[i] + rises[i] > ids[i - 1];
        }
        for (int64_t i = 0; i < n; i++)
            all &= rises[i];
        if (!all)
            p->ascending = false;
        pt_tick(worker, n);
    }
}

static void find_repeats(pt_worker *leader, pt_degrees_problem *p) {
    int64_t n_cells = p->cells->n_cells;
    p->ascending = true;
    pt_for_ranges(leader, check_order, p, n_cells, PT_GRAIN_ROWS);
    if (p->ascending)
        return;
    pt_mark mark = pt_arena_mark(&leader->arena);
    double volume = 1;
    for (int d = 0; d < p->cells->n_dims; d++)
        volume *= p->cells->sizes[d];
    if (volume <= MOST_BITMAP_BITS && volume <= MOST_BITS_PER_ROW * (double)n_cells) {
        mark_in_bitmap(leader, p, (size_t)volume);
    } else {
        p->n_slots = 2 * (uint64_t)n_cells + 1;
        p->slots = pt_zeros_by_all(leader, &leader->arena, p->n_slots, sizeof *p->slots);
        pt_for_ranges(leader, mark_in_table, p, n_cells, PT_GRAIN_ROWS);
    }
    pt_arena_release(&leader->arena, mark);
    if (p->first_fault < n_cells)
        pt_fail(leader, PT_REPEATED_CELL, p->first_fault);
}

static void prepare(pt_worker *leader) {
    pt_degrees_problem *p = (pt_degrees_problem *)leader->problem;
    int64_t n_cells = p->cells->n_cells;
    p->first_fault = n_cells;
    pt_for_ranges(leader, convert, p, n_cells, PT_GRAIN_ROWS);
    if (p->first_fault < n_cells)
        pt_fail(leader, PT_BAD_VALUE, p->first_fault);
    if (p->values || !p->ends)
        find_repeats(leader, p);
    if (p->ends) {
        pt_for_ranges(leader, order_ends, p, n_cells, PT_GRAIN_ROWS);
        p->ends_in_order = true;
        find_repeats(leader, p);
    }
}

const pt_miner PT_ISA_NAME(pt_degrees_checker) = {.prepare = prepare};
