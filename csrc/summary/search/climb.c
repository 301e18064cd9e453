#include "summary/search/climb.h"

#include "summary/tuning.h"

/* The cheapest to sum along, since it has the fewest slices. */
static int shortest_dim(const pt_cells *cells) {
    int shortest = 0;
    for (int d = 1; d < cells->n_dims; d++)
        if (cells->sizes[d] < cells->sizes[shortest])
            shortest = d;
    return shortest;
}

void sm_load(sm_climber *climber, const sm_box *box) {
    const sm_objective *objective = &climber->tensor->objective;
    for (int d = 0; d < box->n_dims; d++)
        if (climber->tensor->outline->twin[d] >= d)
            sm_hold(climber, d, box->labels[d], box->sizes[d]);
    climber->box.total = box->total;
    climber->ignored = SM_NONE;
    climber->uncovered = climber->model->uncovered;
    climber->sign = objective->direction               ? objective->direction
                    : box->total.sum < box->total.size ? -1
                                                       : 1;
}

static double gain_now(const sm_climber *climber) {
    for (int d = 0; d < climber->box.n_dims; d++)
        if (!sm_obeys(climber, d))
            return -INFINITY;
    return sm_own_score(climber);
}

void sm_load_member(sm_climber *climber, int32_t place) {
    sm_load(climber, &climber->model->boxes.at[place]);
    climber->ignored = place;
    sm_sum_slices(climber, shortest_dim(climber->tensor->cells));
    climber->uncovered =
        sm_without(&climber->tensor->objective, climber->uncovered, -1, &climber->box.total);
    climber->box.gain = gain_now(climber);
}

double sm_evaluate(sm_climber *climber) {
    sm_sum_slices(climber, shortest_dim(climber->tensor->cells));
    return climber->box.gain = gain_now(climber);
}

void sm_trim(sm_climber *climber, int dim) {
    sm_sum_slices(climber, dim);
    sm_choose(climber, dim, sm_list_own(climber, dim));
}

void sm_step_within(sm_climber *climber, int dim, int32_t place) {
    sm_sum_slices(climber, dim);
    int32_t *listed = climber->listed, n_inside = 0;
    for (int32_t i = 0; i < climber->n_listed; i++) {
        int32_t label = listed[i];
        if (climber->holds[dim][label] ||
            sm_mask(climber->model, dim, label)[place / 64] >> place % 64 & 1) {
            listed[i] = listed[n_inside];
            listed[n_inside++] = label;
        }
    }
    sm_choose(climber, dim, n_inside);
}

/* Twins take one turn between them. */
static int next_dim(const sm_tensor *tensor, int dim) {
    do
        dim = (dim + 1) % tensor->cells->n_dims;
    while (tensor->outline->twin[dim] < dim);
    return dim;
}

/* Brings each set within the outline, if it can. */
static void conform(sm_climber *climber, int dim) {
    for (int step = 0; step < climber->box.n_dims; step++, dim = next_dim(climber->tensor, dim))
        if (!sm_obeys(climber, dim)) {
            sm_sum_slices(climber, dim);
            sm_choose(climber, dim, climber->n_listed);
        }
}

/* From a pass along `dim`, tries a new set there: any among `n_tried` labels, or with 0 a single
 * move. The pass along `next` gives the exact gain, which has the last word. Returns whether the
 * set changed, and says which dimension is `summed_dim`, if any. */
static bool step(sm_climber *climber, int dim, int next, int32_t n_tried, int *summed_dim) {
    sm_box *box = &climber->box;
    int32_t size = box->sizes[dim];
    sm_slice total = box->total;
    memcpy(climber->former, box->labels[dim], (size_t)size * sizeof *climber->former);
    if (!(n_tried ? sm_choose(climber, dim, n_tried) : sm_choose_one(climber, dim)))
        return false;
    sm_sum_slices(climber, *summed_dim = next);
    double gain = gain_now(climber);
    if (sm_beats(&climber->tensor->objective, gain, box->gain)) {
        box->gain = gain;
        return true;
    }
    sm_hold(climber, dim, climber->former, size);
    box->total = total;
    *summed_dim = SM_NONE;
    return false;
}

void sm_climb(sm_climber *climber, int first_dim, double growth, double tolerance) {
    const sm_tensor *tensor = climber->tensor;
    sm_box *box = &climber->box;
    int n_turns = box->n_dims - (tensor->twin != SM_NONE);
    int dim = next_dim(tensor, first_dim + box->n_dims - 1), summed_dim = dim;
    conform(climber, dim);
    sm_sum_slices(climber, dim);
    box->gain = gain_now(climber);
    for (int turn = 0, n_settled = 0; n_settled < n_turns && turn < MAX_ROUNDS * n_turns; turn++) {
        if (summed_dim != dim)
            sm_sum_slices(climber, summed_dim = dim);
        int next = next_dim(tensor, dim);
        int32_t size = box->sizes[dim];
        double room = ceil(growth * size), before = box->gain;
        bool held_back = room <= SM_MAX_ROOM && size + room < climber->n_listed;
        int32_t n_tried = held_back ? sm_shortlist(climber, dim, (int32_t)room) : climber->n_listed;
        bool moved = step(climber, dim, next, n_tried, &summed_dim),
             has_twin = sm_has_twin(tensor, dim);
        /* Labels that each suit a twin's set need not suit each other. */
        if (!moved && has_twin) {
            if (summed_dim != dim)
                sm_sum_slices(climber, summed_dim = dim);
            moved = step(climber, dim, next, 0, &summed_dim);
        }
        if (moved && (has_twin || (held_back && box->sizes[dim] > size)))
            n_settled = 0;
        else if (moved && box->gain - tolerance * fabs(box->gain) / (1 + tolerance) > before)
            n_settled = 1;
        else
            n_settled++;
        dim = next;
    }
}
