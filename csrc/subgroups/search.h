/* One search for the subgroup with the most evidence, and what its parts share.
 *
 * A subgroup takes its conditions in the order of the attributes, so it is met once. `walk.c` takes
 * the first ones, by parting the rows. `grids.c` takes the last ones, and all ranges, by adding up
 * histograms. Both hand what they find to `best.c`, and `problem.c` repeats the search on the rows
 * that are left.
 */
#ifndef PT_SUBGROUPS_SEARCH_H
#define PT_SUBGROUPS_SEARCH_H

#include "runtime/isa.h"
#include "runtime/parallel.h"
#include "subgroups/statistic.h"
#include "subgroups/tuning.h"

/* A row of the input, with all that a histogram needs of it side by side in memory. */
typedef struct {
    sg_sums sums;
    int32_t slots[]; /* by attribute: its first slot plus the row's code */
} sg_record;

typedef struct {
    int32_t attribute, first, last; /* the codes from first to last */
} sg_condition;

typedef struct {
    int32_t n_conditions;
    sg_condition conditions[PT_MAX_CONDITIONS];
    double price; /* of naming it, but for the part that depends on its number of rows */
    sg_sums sums;
} sg_subgroup;

/* A subgroup whose conditions are all nominal, with its rows in ascending order. */
typedef struct {
    sg_subgroup subgroup;
    const int32_t *rows;
} sg_node;

/* Some attributes, which cut rows into a *cell* for each combination of their codes. Cells are
 * numbered like the elements of a C array. With no attribute there is one cell. */
typedef struct {
    int32_t n_attributes;
    int32_t attributes[PT_MAX_CONDITIONS];
    int32_t from; /* each cell has a histogram, which starts at this later attribute */
} sg_grid;

typedef struct {
    const pt_records *input;
    /* A *histogram* has a *slot* of sums for each code of each attribute from some attribute on.
     * Those of attribute a start at first_slot[a], and one more entry ends the last. */
    const int32_t *first_slot;
    char *records;
    size_t record_bytes;

    sg_population population; /* the rows that no earlier subgroup holds */
    const int32_t *taken;     /* the other rows */
    int32_t n_taken;

    pthread_mutex_t *lock; /* guards the next two */
    sg_subgroup best;      /* with no conditions, until one has enough evidence */
    _Atomic double bar;    /* its evidence, or else the least that is enough */
} sg_search;

PT_INLINE sg_record *sg_record_of(const sg_search *search, int32_t row) {
    return (sg_record *)(search->records + (size_t)row * search->record_bytes);
}

PT_INLINE int32_t sg_code(const sg_search *search, int32_t row, int32_t attribute) {
    return sg_record_of(search, row)->slots[attribute] - search->first_slot[attribute];
}

/* The slots in the histograms of a grid's cells, once the codes of its first attributes are fixed.
 */
PT_INLINE size_t sg_n_slots(const sg_search *search, const sg_grid *grid, int32_t n_fixed) {
    const pt_records *input = search->input;
    size_t n = (size_t)(search->first_slot[input->n_attributes] - search->first_slot[grid->from]);
    for (int32_t g = n_fixed; g < grid->n_attributes; g++)
        n *= (size_t)input->attributes[grid->attributes[g]].n_codes + 1;
    return n;
}

/* A condition that starts at the code `first` ends before this one. */
PT_INLINE int32_t sg_end_of_ranges(const pt_attribute *attribute, int32_t first) {
    return attribute->range_prices ? attribute->n_codes : first + 1;
}

/* ---- best.c ---- */

/* The subgroup with one more condition, which leaves it the rows that have these sums. */
sg_subgroup sg_refine(const sg_search *search, const sg_subgroup *parent, sg_condition condition,
                      const sg_sums *sums);
bool sg_holds(const sg_search *search, const sg_subgroup *subgroup, int32_t row);
/* Keeps the subgroup if it is the best so far. */
void sg_offer(pt_worker *worker, sg_search *search, const sg_subgroup *subgroup);
/* Offers the parent with each condition on `from` or a later attribute, given their histogram. */
void sg_offer_children(pt_worker *worker, sg_search *search, const sg_subgroup *parent,
                       const sg_sums *histogram, int32_t from);
/* False if no subgroup that adds conditions on later attributes to this one can be the best. */
bool sg_is_promising(const sg_search *search, const sg_subgroup *subgroup);

/* ---- walk.c ---- */

/* Offers every promising subgroup that adds conditions to the node. */
void sg_visit(pt_worker *worker, sg_search *search, const sg_node *node);
/* Runs the branches of a node, on all idle workers if the node is large enough to pay for that. */
void sg_for_branches(pt_worker *worker, const sg_search *search, const sg_node *node,
                     pt_loop_body *body, void *context, int32_t n_branches);

/* ---- grids.c ---- */

/* Offers every promising subgroup that adds to the node a condition on each of the grid's
 * attributes, and at least two more on attributes from `grid.from` on. */
void sg_visit_grids(pt_worker *worker, sg_search *search, const sg_node *node, sg_grid grid);
/* For each grid, its cells' histograms of the node's rows, in the worker's arena. */
void sg_make_histograms(pt_worker *worker, const sg_search *search, const sg_node *node,
                        const sg_grid *grids, int32_t n_grids, sg_sums **histograms);

/* ---- histogram.isa.c ---- */

typedef void sg_row_adder(const sg_search *search, const sg_grid *grid, const int32_t *rows,
                          int64_t n_rows, sg_sums *histograms);
PT_ISA_DECLARE(sg_row_adder, sg_add_rows);

#endif
