#include "summary/search/search.h"

static void start(pt_worker *worker) {
    worker->state = sm_climber_new(worker, &((sm_search *)worker->problem)->model);
}

static void run(pt_worker *worker, pt_task task) {
    sm_search *search = (sm_search *)worker->problem;
    (void)task;
    search->leader = search->base.arena.owner = worker;
    if (!search->model.n_words) { /* else an earlier search of this problem has done it */
        sm_index(worker, &search->tensor);
        sm_model_start(worker, &search->model);
    }
    search->lead(search);
}

void *sm_search_new(size_t bytes, void (*lead)(sm_search *), const pt_cells *cells,
                    const pt_outline *outline) {
    static const pt_miner miner = {.start = start, .run = run};
    assert(bytes >= sizeof(sm_search) && cells->n_dims >= 2);
    sm_search *search = pt_problem_new(bytes, &miner);
    if (!search)
        return NULL;
    search->base.layout = (pt_layout){.n_numbers = PT_BOX_NUMBERS, .n_lists = cells->n_dims};
    search->lead = lead;
    search->tensor.cells = cells;
    search->tensor.outline = outline;
    search->model.tensor = &search->tensor;
    search->pool.model = &search->model;
    return search;
}

bool sm_can_obey(const sm_tensor *tensor) {
    for (int d = 0; d < tensor->cells->n_dims; d++)
        if (tensor->cells->sizes[d] < tensor->outline->fewest[d])
            return false;
    return tensor->n_rows;
}

void sm_emit(pt_worker *leader, const sm_box *box, bool final, int32_t rank, double sum,
             double size, double merit) {
    int64_t numbers[PT_BOX_NUMBERS] = {final, rank};
    memcpy(&numbers[PT_BOX_SUM], (double[]){sum, size, merit}, 3 * sizeof(double));
    uint32_t lengths[PT_MAX_DIMS];
    for (int d = 0; d < box->n_dims; d++)
        lengths[d] = (uint32_t)box->sizes[d];
    uint32_t *ids = pt_emit(leader, numbers, lengths);
    for (int d = 0; d < box->n_dims; ids += lengths[d++])
        memcpy(ids, box->labels[d], lengths[d] * sizeof *ids);
}
