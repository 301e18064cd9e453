/* The loop in which the search spends most of its time. */
#include "subgroups/search.h"

/* Sums as 64-bit lanes. The two counts share a lane, and neither can carry into the other. */
typedef uint64_t lanes __attribute__((vector_size(sizeof(sg_sums)), aligned(8), may_alias));

/* Inlined with the common sizes of a grid as constants, so that its first inner loop unrolls. */
PT_INLINE void add_rows(const sg_search *shared, const sg_grid *given, int32_t n_gridded,
                        const int32_t *rows, int64_t n_rows, sg_sums *histograms) {
    /* Copies, since the compiler must assume that writing a histogram changes the originals. */
    const sg_search search = {.records = shared->records, .record_bytes = shared->record_bytes};
    const sg_grid grid = *given;
    const int32_t end = shared->input->n_attributes;
    /* The place of a slot is linear in the row's slots for the grid's attributes. */
    int64_t strides[PT_MAX_CONDITIONS], origin = -shared->first_slot[grid.from];
    for (int32_t g = 0; g < n_gridded; g++) {
        strides[g] = (int64_t)sg_n_slots(shared, &grid, g + 1);
        origin -= strides[g] * shared->first_slot[grid.attributes[g]];
    }
    for (int64_t i = 0; i < n_rows; i++) {
        if (i + SG_ROWS_AHEAD < n_rows) { /* a record of 20 attributes spans up to three lines */
            const sg_record *ahead = sg_record_of(&search, rows[i + SG_ROWS_AHEAD]);
            pt_prefetch(ahead);
            pt_prefetch(&ahead->slots[end / 4]);
            pt_prefetch(&ahead->slots[end - 1]);
        }
        const sg_record *record = sg_record_of(&search, rows[i]);
        const lanes sums = *(const lanes *)&record->sums;
        int64_t start = origin;
        for (int32_t g = 0; g < n_gridded; g++)
            start += strides[g] * record->slots[grid.attributes[g]];
        for (int32_t a = grid.from; a < end; a++)
            ((lanes *)histograms)[start + record->slots[a]] += sums;
    }
}

void PT_ISA_NAME(sg_add_rows)(const sg_search *search, const sg_grid *grid, const int32_t *rows,
                              int64_t n_rows, sg_sums *histograms) {
    if (grid->n_attributes == 0)
        add_rows(search, grid, 0, rows, n_rows, histograms);
    else if (grid->n_attributes == 1)
        add_rows(search, grid, 1, rows, n_rows, histograms);
    else
        add_rows(search, grid, grid->n_attributes, rows, n_rows, histograms);
}
