/* Peeling the whole tensor, once, before it is mined here or sent to other processes. */
#include "patterns/sparse.h"

typedef struct {
    pt_problem base;
    pt_cells *cells;
    const pt_pattern_query *query;
    int32_t **kept;
} peel_problem;

/* A cell lies in a slice of every dimension, so one that passes the lowest epsilon is in no
 * pattern, and might as well be absent. Self-loops are implied. */
static void drop_useless_cells(pt_walker *walker, pt_sparse *sparse) {
    const pt_space *space = sparse->node->space;
    int64_t least_degree = 1, n_kept = 0, n_cells = sparse->n_cells;
    const int32_t *first = NULL, *second = NULL;
    for (int d = 0; d < space->n_dims; d++) {
        if (PT_FULL_DEGREE - walker->query->epsilon[d] > least_degree)
            least_degree = PT_FULL_DEGREE - walker->query->epsilon[d];
        if (!pt_leads(space, d))
            first = sparse->at[space->twin[d]], second = sparse->at[d];
    }
    PT_FOR_CELLS (c, walker, n_cells, 3) {
        bool useful = sparse->degrees[c] >= least_degree && (!first || first[c] != second[c]);
        if (n_kept < c) {
            for (int d = 0; d < space->n_dims; d++)
                sparse->at[d][n_kept] = sparse->at[d][c];
            sparse->degrees[n_kept] = sparse->degrees[c];
        }
        n_kept += useful;
    }
    sparse->n_cells = n_kept;
}

static void run(pt_worker *worker, pt_task task) {
    (void)task;
    const peel_problem *p = (const peel_problem *)worker->problem;
    pt_cells *cells = p->cells;
    pt_walker walker = {.worker = worker, .arena = &worker->arena, .query = p->query};
    pt_sparse sparse = {pt_root_node(walker.arena, cells, p->query), cells->n_cells,
                        .degrees = cells->degrees};
    memcpy(sparse.at, cells->ids, sizeof sparse.at);
    drop_useless_cells(&walker, &sparse);
    if (!pt_peel(&walker, &sparse)) {
        cells->n_cells = 0;
        memset(cells->sizes, 0, sizeof cells->sizes);
        return;
    }
    int32_t *origins[PT_MAX_DIMS];
    pt_compact_sparse(&walker, &sparse, origins);
    cells->n_cells = sparse.n_cells;
    for (int d = 0; d < cells->n_dims; d++) {
        cells->sizes[d] = sparse.node->space->size[d];
        memcpy(p->kept[d], origins[d], (size_t)cells->sizes[d] * sizeof(int32_t));
    }
}

pt_problem *pt_peel_new(pt_cells *cells, const pt_pattern_query *query, int32_t **kept) {
    static const pt_miner miner = {.run = run};
    peel_problem *p = pt_problem_new(sizeof *p, &miner);
    if (!p)
        return NULL;
    p->cells = cells;
    p->query = query;
    p->kept = kept;
    return &p->base;
}
