/* The problems that give rows their ids and their degrees. */
#include "cells/column.h"

pt_problem *pt_numbering_new(pt_numbering *numberings, int32_t n_numberings) {
    pt_numbering_problem *p = pt_problem_new(sizeof *p, PT_ISA_CHOOSE(pt_numberer));
    if (!p)
        return NULL;
    p->numberings = numberings;
    p->n_numberings = n_numberings;
    return &p->base;
}

typedef struct {
    pt_problem base;
    int32_t *ids;
    int64_t n_rows;
    const int32_t *new_ids;
} renumbering_problem;

static void renumber_rows(pt_worker *worker, void *context, int64_t start, int64_t end) {
    const renumbering_problem *p = context;
    for (int64_t row = start; row < end; row++)
        p->ids[row] = p->new_ids[p->ids[row]];
    pt_tick(worker, 2 * (end - start));
}

static void renumber(pt_worker *leader) {
    renumbering_problem *p = (renumbering_problem *)leader->problem;
    pt_for_ranges(leader, renumber_rows, p, p->n_rows, PT_GRAIN_ROWS);
}

pt_problem *pt_renumbering_new(int32_t *ids, int64_t n_rows, const int32_t *new_ids) {
    static const pt_miner miner = {.prepare = renumber};
    renumbering_problem *p = pt_problem_new(sizeof *p, &miner);
    if (!p)
        return NULL;
    p->ids = ids;
    p->n_rows = n_rows;
    p->new_ids = new_ids;
    return &p->base;
}

pt_problem *pt_degrees_new(const pt_cells *cells, const pt_column *values, const int32_t *ends) {
    pt_degrees_problem *p = pt_problem_new(sizeof *p, PT_ISA_CHOOSE(pt_degrees_checker));
    if (!p)
        return NULL;
    p->cells = cells;
    p->values = values;
    p->ends = ends;
    return &p->base;
}
