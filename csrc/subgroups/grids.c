/* Conditions that are added up from histograms, without listing their rows.
 *
 * A row lies in dozens of an attribute's ranges, so listing the rows of each would repeat it dozens
 * of times for every condition. Instead, one pass over the node's rows makes a histogram for each
 * cell of a grid. The histogram of any box of cells is the sum of theirs, and it gives the
 * subgroups that add one last condition to that box.
 */
#include "subgroups/search.h"

#include <string.h>

typedef struct {
    sg_search *search;
    const sg_node *node;
    sg_grid grid;
} gridded_node;

void sg_make_histograms(pt_worker *worker, const sg_search *search, const sg_node *node,
                        const sg_grid *grids, int32_t n_grids, sg_sums **histograms) {
    for (int32_t g = 0; g < n_grids; g++) {
        size_t n_slots = sg_n_slots(search, &grids[g], 0);
        histograms[g] = PT_ZEROS(&worker->arena, sg_sums, n_slots);
        pt_tick(worker, (int64_t)n_slots);
    }
    sg_row_adder *add_rows = PT_ISA_CHOOSE(sg_add_rows);
    /* A block of rows comes from main memory for the first grid, and from a cache for the rest. */
    for (int64_t start = 0, n_rows = node->subgroup.sums.n; start < n_rows;
         start += SG_BLOCK_ROWS) {
        int64_t length = n_rows - start < SG_BLOCK_ROWS ? n_rows - start : SG_BLOCK_ROWS;
        for (int32_t g = 0; g < n_grids; g++) {
            add_rows(search, &grids[g], node->rows + start, length, histograms[g]);
            pt_tick(worker, length * (2 + search->input->n_attributes - grids[g].from));
        }
    }
}

/* Every row has one code of an attribute, so any one attribute's slots add up to all the rows. */
static sg_sums total_of(const gridded_node *g, const sg_sums *histograms, size_t n_slots) {
    int32_t n_codes = g->search->input->attributes[g->grid.from].n_codes;
    size_t slots_per_cell = sg_n_slots(g->search, &g->grid, g->grid.n_attributes);
    sg_sums total = {0};
    for (size_t cell_start = 0; cell_start < n_slots; cell_start += slots_per_cell)
        for (int32_t code = 0; code <= n_codes; code++)
            sg_add(&total, &histograms[cell_start + (size_t)code]);
    return total;
}

/* Tries each condition on the grid's attribute number `depth`. The parent has one on each earlier
 * attribute, and `histograms` has its rows alone, by cell of the remaining ones. Returns whether
 * any box was promising: if none, then neither is any part of one in a finer grid. */
static bool try_boxes(pt_worker *worker, const gridded_node *g, int32_t depth,
                      const sg_subgroup *parent, const sg_sums *histograms) {
    sg_search *search = g->search;
    if (depth == g->grid.n_attributes) {
        sg_offer_children(worker, search, parent, histograms, g->grid.from);
        return true;
    }
    int32_t number = g->grid.attributes[depth];
    const pt_attribute *attribute = &search->input->attributes[number];
    size_t n_slots = sg_n_slots(search, &g->grid, depth + 1); /* for each of its codes */
    pt_mark mark = pt_arena_mark(&worker->arena);
    sg_sums *in_range = PT_TAKE(&worker->arena, sg_sums, n_slots);
    bool has_promise = false;
    for (int32_t first = 0; first < attribute->n_codes; first++) {
        memset(in_range, 0, n_slots * sizeof *in_range);
        for (int32_t last = first; last < sg_end_of_ranges(attribute, first); last++) {
            for (size_t slot = 0; slot < n_slots; slot++)
                sg_add(&in_range[slot], &histograms[(size_t)last * n_slots + slot]);
            pt_tick(worker, 50 + (int64_t)n_slots);
            sg_sums sums = total_of(g, in_range, n_slots);
            sg_subgroup child =
                sg_refine(search, parent, (sg_condition){number, first, last}, &sums);
            if (sg_is_promising(search, &child))
                has_promise |= try_boxes(worker, g, depth + 1, &child, in_range);
        }
    }
    pt_arena_release(&worker->arena, mark);
    return has_promise;
}

/* How many grids that add one attribute to this one are filled at once. */
static int32_t batch_size(const sg_search *search, const sg_grid *coarse) {
    size_t n_that_fit = SG_BATCH_SLOTS / sg_n_slots(search, coarse, 0);
    return n_that_fit < 1                  ? 1
           : n_that_fit < SG_GRIDS_AT_ONCE ? (int32_t)n_that_fit
                                           : SG_GRIDS_AT_ONCE;
}

/* Visits a batch of the grids that add one attribute to the given one. */
static void visit_batch(pt_worker *worker, void *context, int32_t batch) {
    const gridded_node *coarse = context;
    const pt_records *input = coarse->search->input;
    sg_grid grids[SG_GRIDS_AT_ONCE] = {{0}};
    int32_t n_grids = 0, size = batch_size(coarse->search, &coarse->grid);
    for (int32_t attribute = coarse->grid.from + batch * size;
         n_grids < size && attribute + 1 < input->n_attributes; attribute++) {
        sg_grid *finer = &grids[n_grids++];
        *finer = coarse->grid;
        finer->attributes[finer->n_attributes++] = attribute;
        finer->from = attribute + 1;
    }
    sg_sums *histograms[SG_GRIDS_AT_ONCE];
    sg_make_histograms(worker, coarse->search, coarse->node, grids, n_grids, histograms);
    for (int32_t g = 0; g < n_grids; g++) {
        gridded_node finer = {coarse->search, coarse->node, grids[g]};
        if (try_boxes(worker, &finer, 0, &coarse->node->subgroup, histograms[g]))
            sg_visit_grids(worker, coarse->search, coarse->node, grids[g]);
    }
}

void sg_visit_grids(pt_worker *worker, sg_search *search, const sg_node *node, sg_grid grid) {
    int32_t n_finer = search->input->n_attributes - 1 - grid.from; /* the last has none after it */
    if (n_finer < 1 ||
        node->subgroup.n_conditions + grid.n_attributes + 2 > search->input->max_conditions)
        return;
    int32_t size = batch_size(search, &grid);
    sg_for_branches(worker, search, node, visit_batch, &(gridded_node){search, node, grid},
                    (n_finer + size - 1) / size);
}
