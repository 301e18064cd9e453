#include "summary/seeds.h"

static double draw_pace(uint64_t *state) {
    static const double PACES[] = {0.5, 1, 2, INFINITY};
    return PACES[sm_random(state) % 4];
}

static void weigh_cells(pt_worker *leader, sm_seeds *seeds, const sm_model *model) {
    const sm_tensor *tensor = model->tensor;
    if (!seeds->weights)
        seeds->weights = PT_TAKE(&leader->problem->arena, double, tensor->n_rows);
    double total = 0;
    for (int32_t i = 0; i < tensor->n_rows; i++) {
        double residual = sm_residual(model, tensor->along[0].rows[i]);
        seeds->weights[i] = total += residual * (residual + fabs(residual));
        pt_tick(leader, 10);
    }
}

static void forget_fragments(pt_worker *leader, sm_seeds *seeds) {
    int64_t n = seeds->fragments->n;
    if (!seeds->promise) {
        seeds->promise = PT_TAKE(&leader->problem->arena, double, n);
        seeds->sums = PT_TAKE(&leader->problem->arena, double, n);
    }
    for (int64_t f = 0; f < n; f++) {
        seeds->promise[f] = INFINITY;
        seeds->sums[f] = SM_UNKNOWN_SUM;
    }
}

void sm_weigh(pt_worker *leader, sm_seeds *seeds, const sm_model *model, int64_t work, bool force) {
    if (seeds->fragments) {
        if (force)
            forget_fragments(leader, seeds);
    } else if (force || work - seeds->weighed_at > 150 * (int64_t)model->tensor->n_rows) {
        weigh_cells(leader, seeds, model);
        seeds->weighed_at = work;
    }
}

static int32_t draw_row(const sm_tensor *tensor, const sm_seeds *seeds, uint64_t *state) {
    double target = (double)(sm_random(state) >> 11) * 0x1p-53 * seeds->weights[tensor->n_rows - 1];
    int32_t low = 0, high = tensor->n_rows - 1;
    while (low < high) {
        int32_t middle = low + (high - low) / 2;
        if (seeds->weights[middle] > target)
            high = middle;
        else
            low = middle + 1;
    }
    return tensor->along[0].rows[low];
}

/* The weights may be old, so take the best of a few draws by today's residual. */
static bool load_cell(sm_climber *climber, const sm_seeds *seeds, uint64_t *state) {
    const sm_tensor *tensor = climber->model->tensor;
    int32_t best = SM_NONE, n_draws = 1 << sm_random(state) % 4;
    double highest = 0;
    for (int draw = 0; draw < n_draws || (best == SM_NONE && draw < 32); draw++) {
        int32_t row = draw_row(tensor, seeds, state);
        double residual = sm_residual(climber->model, row);
        if (residual > highest) {
            highest = residual;
            best = row;
        }
        sm_spend(climber, 200);
    }
    if (best == SM_NONE)
        return false;
    climber->ignored = SM_NONE;
    for (int d = 0; d < tensor->cells->n_dims; d++)
        sm_hold(climber, d, &tensor->cells->ids[d][best], 1);
    climber->box.sum = tensor->cells->degrees[best];
    return true;
}

static void load_fragment(sm_climber *climber, sm_seeds *seeds, int64_t f) {
    sm_box box = {.n_dims = climber->box.n_dims, .sum = seeds->sums[f]};
    for (int d = 0; d < box.n_dims; d++) {
        const int64_t *offsets = seeds->fragments->offsets[d];
        box.labels[d] = seeds->fragments->ids[d] + offsets[f];
        box.sizes[d] = (int32_t)(offsets[f + 1] - offsets[f]);
    }
    sm_load(climber, &box, SM_NONE);
    seeds->sums[f] = climber->box.sum;
}

/* Gains mostly fall as the model grows, so an old gain below the best needs no second look. */
static bool load_best_fragment(sm_climber *climber, sm_seeds *seeds, int64_t start, int64_t end) {
    int64_t best = SM_NONE;
    for (int64_t f = start; f < end; f++) {
        if (best != SM_NONE && seeds->promise[f] <= seeds->promise[best])
            continue;
        load_fragment(climber, seeds, f);
        seeds->promise[f] = fmin(seeds->promise[f], sm_judge(climber));
        if (best == SM_NONE || seeds->promise[f] > seeds->promise[best])
            best = f;
    }
    sm_spend(climber, 100 + end - start);
    if (best == SM_NONE)
        return false;
    /* Others get their turn, since a small fragment may grow into the better box. */
    seeds->promise[best] = seeds->promise[best] > 0 ? seeds->promise[best] / 4 : -INFINITY;
    load_fragment(climber, seeds, best);
    return true;
}

bool sm_sprout(sm_climber *climber, sm_seeds *seeds, uint64_t number) {
    uint64_t state = number;
    state = sm_random(&state);
    if (seeds->fragments) {
        int64_t n = seeds->fragments->n, part = (int64_t)(number % SM_BATCH);
        if (!load_best_fragment(climber, seeds, n * part / SM_BATCH, n * (part + 1) / SM_BATCH))
            return false;
    } else if (!load_cell(climber, seeds, &state)) {
        return false;
    }
    int first_dim = (int)(sm_random(&state) % (uint64_t)climber->box.n_dims);
    sm_climb(climber, first_dim, draw_pace(&state), SM_ROUGH);
    return true;
}

/* Returns the dimension in which the slice has one label. */
static int load_slice(sm_climber *climber, const sm_box *box, uint64_t *state) {
    sm_box part = *box;
    int dim = (int)(sm_random(state) % (uint64_t)box->n_dims);
    part.labels[dim] += sm_random(state) % (uint64_t)box->sizes[dim];
    part.sizes[dim] = 1;
    part.sum = SM_UNKNOWN_SUM;
    sm_load(climber, &part, SM_NONE);
    return dim;
}

void sm_carve(sm_climber *climber, int32_t place, uint64_t *state) {
    int n_dims = climber->box.n_dims;
    int dim = load_slice(climber, &climber->model->boxes.at[place], state);
    for (int step = 1; step <= 2 * n_dims; step++)
        sm_step_within(climber, (dim + step) % n_dims, place);
    sm_judge(climber);
}

void sm_sprout_within(sm_climber *climber, const sm_box *box, uint64_t *state) {
    int dim = load_slice(climber, box, state);
    /* What is dense in this slice may be one of several boxes that had merged. */
    if (sm_random(state) % 4)
        for (int d = 1; d < box->n_dims; d++)
            sm_trim(climber, (dim + d) % box->n_dims);
    sm_climb(climber, dim, draw_pace(state), SM_ROUGH);
}
