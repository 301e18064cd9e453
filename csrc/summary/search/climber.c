#include "summary/search/climber.h"

#include "summary/tuning.h"

sm_climber *sm_climber_new(pt_worker *worker, const sm_model *model) {
    pt_arena *arena = &worker->arena;
    const pt_cells *cells = model->tensor->cells;
    sm_climber *climber = PT_ZEROS(arena, sm_climber, 1);
    climber->worker = worker;
    climber->model = model;
    climber->tensor = model->tensor;
    climber->box.n_dims = cells->n_dims;
    int64_t longest = 0;
    for (int d = 0; d < cells->n_dims; d++) {
        int twin = model->tensor->outline->twin[d];
        climber->box.labels[d] =
            twin < d ? climber->box.labels[twin] : PT_TAKE(arena, int32_t, cells->sizes[d]);
        climber->holds[d] =
            twin < d ? climber->holds[twin] : PT_ZEROS(arena, bool, cells->sizes[d]);
        if (cells->sizes[d] > longest)
            longest = cells->sizes[d];
    }
    climber->former = PT_TAKE(arena, int32_t, longest);
    climber->listed = PT_TAKE(arena, int32_t, longest + 1);
    climber->slices = PT_ZEROS(arena, sm_slice, longest);
    climber->spare = PT_TAKE(arena, int32_t, longest);
    climber->sums = PT_ZEROS(arena, double, longest);
    return climber;
}

void sm_hold(sm_climber *climber, int dim, const int32_t *labels, int32_t n) {
    sm_box *box = &climber->box;
    for (int32_t i = 0; i < box->sizes[dim]; i++)
        climber->holds[dim][box->labels[dim][i]] = false;
    for (int32_t i = 0; i < n; i++)
        climber->holds[dim][box->labels[dim][i] = labels[i]] = true;
    sm_resize(climber, dim, n);
}

void sm_hold_all(sm_climber *climber, int dim) {
    int32_t n = climber->tensor->cells->sizes[dim];
    for (int32_t label = 0; label < n; label++)
        climber->holds[dim][climber->box.labels[dim][label] = label] = true;
    sm_resize(climber, dim, n);
    sm_spend(climber, n);
}

sm_window sm_window_of(const sm_climber *climber, int dim) {
    const pt_outline *outline = climber->tensor->outline;
    const int32_t *labels = climber->box.labels[dim];
    int64_t first = labels[0], last = labels[climber->box.sizes[dim] - 1];
    int64_t margin = WINDOW_MARGIN + outline->fewest[dim] + 2 * (outline->reach[dim][last] - first);
    int32_t end = climber->tensor->cells->sizes[dim] - 1;
    return (sm_window){first > margin ? (int32_t)(first - margin) : 0,
                       last + margin < end ? (int32_t)(last + margin) : end};
}
