/* Conjunctions of several ranges.
 *
 * A row lies in dozens of an attribute's ranges, so listing the rows of each would repeat it dozens
 * of times for every condition. Instead, one pass over the node's rows makes a histogram for each
 * cell of a grid. The histogram of any box of cells is the sum of theirs, and it gives the
 * subgroups that add one last range to that box.
 */
#include "subgroups/search.h"

#include <string.h>

typedef struct {
    sg_search *search;
    const sg_node *node;
    sg_grid grid;
    int32_t from; /* the first attribute after the grid's, at which its histograms start */
} gridded_node;

/* Every row has one code of an attribute, so any one attribute's slots add up to all the rows. */
static sg_sums total_of(const gridded_node *g, const sg_sums *histograms, size_t n_slots) {
    int32_t from = g->from, n_codes = g->search->input->attributes[from].n_codes;
    sg_sums total = {0};
    for (size_t start = 0; start < n_slots; start += sg_n_slots(g->search, from))
        for (int32_t code = 0; code <= n_codes; code++)
            sg_add(&total, &histograms[start + (size_t)code]);
    return total;
}

/* Tries each range of the grid's attribute number `depth`. The parent has a range of each earlier
 * one, and `histograms` has its rows alone, by cell of the remaining ones. */
static void try_ranges(pt_worker *worker, const gridded_node *g, int32_t depth,
                       const sg_subgroup *parent, const sg_sums *histograms) {
    sg_search *search = g->search;
    const pt_attribute *attributes = search->input->attributes;
    if (depth == g->grid.n_attributes) {
        sg_offer_children(worker, search, parent, histograms, g->from);
        return;
    }
    int32_t attribute = g->grid.attributes[depth], n_codes = attributes[attribute].n_codes;
    size_t n_slots = sg_n_slots(search, g->from); /* for each of those codes */
    for (int32_t later = depth + 1; later < g->grid.n_attributes; later++)
        n_slots *= (size_t)attributes[g->grid.attributes[later]].n_codes + 1;

    pt_mark mark = pt_arena_mark(&worker->arena);
    sg_sums *in_range = PT_TAKE(&worker->arena, sg_sums, n_slots);
    for (int32_t first = 0; first < n_codes; first++) {
        memset(in_range, 0, n_slots * sizeof *in_range);
        for (int32_t last = first; last < n_codes; last++) {
            for (size_t slot = 0; slot < n_slots; slot++)
                sg_add(&in_range[slot], &histograms[(size_t)last * n_slots + slot]);
            pt_tick(worker, 50 + (int64_t)n_slots);
            sg_sums sums = total_of(g, in_range, n_slots);
            sg_condition condition = {attribute, first, last};
            sg_subgroup child = sg_refine(search, parent, condition, &sums);
            if (sg_is_promising(search, &child))
                try_ranges(worker, g, depth + 1, &child, in_range);
        }
    }
    pt_arena_release(&worker->arena, mark);
}

static void visit_grid(pt_worker *worker, gridded_node *g);

static void visit_finer_grid(pt_worker *worker, void *context, int32_t branch) {
    gridded_node finer = *(const gridded_node *)context;
    finer.grid.attributes[finer.grid.n_attributes++] = finer.from + branch;
    finer.from += branch + 1;
    visit_grid(worker, &finer);
}

static void visit_grid(pt_worker *worker, gridded_node *g) {
    const pt_records *input = g->search->input;
    int32_t from = g->from;
    if (from == input->n_attributes)
        return;
    pt_mark mark = pt_arena_mark(&worker->arena);
    sg_histogram_maker *make_histograms = PT_ISA_CHOOSE(sg_make_histograms);
    const sg_sums *histograms = make_histograms(worker, g->search, g->node, &g->grid, from);
    try_ranges(worker, g, 0, &g->node->subgroup, histograms);
    pt_arena_release(&worker->arena, mark);
    if (g->node->subgroup.n_conditions + g->grid.n_attributes + 1 < input->max_conditions)
        sg_for_branches(worker, g->search, g->node, visit_finer_grid, g,
                        input->n_attributes - from);
}

void sg_visit_ranges(pt_worker *worker, sg_search *search, const sg_node *node, int32_t attribute) {
    visit_grid(worker, &(gridded_node){search, node, {1, {attribute}}, attribute + 1});
}
