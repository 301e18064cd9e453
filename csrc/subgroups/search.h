/* One search for the subgroup with the most evidence, and what its parts share.
 *
 * A subgroup takes its conditions in the order of the attributes, so it is met once, and its
 * nominal conditions come before its ordinal ones. `nominal.c` walks the former by parting the
 * rows. Ranges overlap, so `ordinal.c` adds them up from a histogram instead. Both hand what they
 * find to `best.c`, and `problem.c` repeats the search on the rows that are left.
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

/* The slots of a histogram that starts at this attribute. */
PT_INLINE size_t sg_n_slots(const sg_search *search, int32_t attribute) {
    return (size_t)(search->first_slot[search->input->n_attributes] -
                    search->first_slot[attribute]);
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

/* ---- nominal.c and ordinal.c ---- */

/* Offers every promising subgroup that adds conditions to the node. */
void sg_visit(pt_worker *worker, sg_search *search, const sg_node *node);
/* The same for those that add a range of this ordinal attribute, and at least one later range. */
void sg_visit_ranges(pt_worker *worker, sg_search *search, const sg_node *node, int32_t attribute);
/* Runs the branches of a node, on all idle workers if the node is large enough to pay for that. */
void sg_for_branches(pt_worker *worker, const sg_search *search, const sg_node *node,
                     pt_loop_body *body, void *context, int32_t n_branches);

/* ---- histogram.isa.c ---- */

/* Some ordinal attributes, which cut rows into a *cell* for each combination of their codes. Cells
 * are numbered like the elements of a C array. With no attribute there is one cell. */
typedef struct {
    int32_t n_attributes;
    int32_t attributes[PT_MAX_CONDITIONS];
} sg_grid;

/* For each cell, a histogram of the node's rows that starts at `from`, in the worker's arena. */
typedef sg_sums *sg_histogram_maker(pt_worker *worker, const sg_search *search, const sg_node *node,
                                    const sg_grid *grid, int32_t from);
PT_ISA_DECLARE(sg_histogram_maker, sg_make_histograms);

#endif
