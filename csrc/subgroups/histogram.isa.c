/* The loop in which the search spends most of its time. */
#include "subgroups/search.h"

/* Sums as 64-bit lanes. The two counts share a lane, and neither can carry into the other. */
typedef uint64_t lanes __attribute__((vector_size(sizeof(sg_sums)), aligned(8), may_alias));

sg_sums *PT_ISA_NAME(sg_make_histograms)(pt_worker *worker, const sg_search *search,
                                         const sg_node *node, const sg_grid *grid, int32_t from) {
    const pt_attribute *attributes = search->input->attributes;
    const int32_t *rows = node->rows, end = search->input->n_attributes;
    const int32_t first_slot = search->first_slot[from];
    const int64_t n_rows = node->subgroup.sums.n;
    size_t n_slots = sg_n_slots(search, from), n_cells = 1;
    for (int32_t g = 0; g < grid->n_attributes; g++)
        n_cells *= (size_t)attributes[grid->attributes[g]].n_codes + 1;
    sg_sums *histograms = PT_ZEROS(&worker->arena, sg_sums, n_cells * n_slots);
    pt_tick(worker, (int64_t)(n_cells * n_slots));

    for (int64_t i = 0; i < n_rows && from < end; i++) {
        if (i + SG_ROWS_AHEAD < n_rows) {
            const sg_record *ahead = sg_record_of(search, rows[i + SG_ROWS_AHEAD]);
            pt_prefetch(ahead);
            pt_prefetch(&ahead->slots[end - 1]);
        }
        size_t cell = 0;
        for (int32_t g = 0; g < grid->n_attributes; g++)
            cell = cell * ((size_t)attributes[grid->attributes[g]].n_codes + 1) +
                   (size_t)sg_code(search, rows[i], grid->attributes[g]);
        const sg_record *record = sg_record_of(search, rows[i]);
        lanes *histogram = (lanes *)(histograms + cell * n_slots);
        lanes sums = *(const lanes *)&record->sums;
        for (int32_t a = from; a < end; a++)
            histogram[record->slots[a] - first_slot] += sums;
        pt_tick(worker, 2 + end - from);
    }
    return histograms;
}
