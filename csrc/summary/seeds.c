#include "summary/seeds.h"

#include "summary/levels.h"

enum {
    REWEIGH_AFTER = 150, /* work for each row: weighing then takes under a tenth of the time */
    LEAVES_PER_PART = 8, /* a cache line of weights */
    MAX_DRAWS = 32,      /* for a cell that is still badly predicted */
    /* Where the mean degree is this low, the best boxes lie around busy labels, which few cells
     * lead to. One seed in so many looks there; more would be dear. */
    SPARSE_MEAN = PT_FULL_DEGREE / 16,
    BUSY_EVERY = 8,
    MAX_NARROW = 9, /* labels of a short climb: enough to pay for their naming in a dense box */
    BROAD_WORK_PER_ROW =
        40 /* of a broad start, for each row of its labels: a few tallies and sorts */
};

/* A cell counts for no more nats than this, or one outlier would draw all the seeds. */
static const double MAX_CELL_EVIDENCE = 20;

static double draw_share(uint64_t *state) {
    return (double)(sm_random(state) >> 11) * 0x1p-53;
}

static double draw_pace(uint64_t *state) {
    static const double PACES[] = {0.5, 1, 2, INFINITY};
    return PACES[sm_random(state) % 4];
}

/* What a leaf of the first tree would gain as a box of its own. */
static double cell_gain(const sm_model *model, int32_t leaf) {
    const sm_tensor *tensor = model->tensor;
    const sm_price *price = &tensor->price;
    const sm_box *holder = sm_holder(model, leaf);
    if (price->law == PT_DEGREES) {
        double above = tensor->along[0].degrees[leaf] -
                       (holder ? holder->height : sm_background(price, model->rest));
        return above > 0 ? above * above : 0;
    }
    sm_slice cell = sm_observation(tensor, leaf);
    /* Where low cells have no row, any row is a way into their labels. */
    double least = tensor->complete && price->direction <= 0;
    if (price->direction * (cell.sum - cell.size) < 0)
        return least;
    double ratio = sm_log_ratio(price->law, cell.sum, cell.size, cell.trials);
    if (holder)
        ratio -= fmax(sm_credit(price, holder->effect, cell.sum, cell.size, cell.trials), 0);
    ratio /= price->spread;
    return ratio < least ? least : ratio < MAX_CELL_EVIDENCE ? ratio : MAX_CELL_EVIDENCE;
}

static void weigh_cells(pt_worker *leader, sm_seeds *seeds, const sm_model *model) {
    const sm_tensor *tensor = model->tensor;
    int32_t n_parts = tensor->n_rows / LEAVES_PER_PART + 1;
    if (!seeds->weights) {
        seeds->weights = PT_TAKE(&leader->problem->arena, double, tensor->n_rows);
        seeds->parts = PT_TAKE(&leader->problem->arena, int32_t, n_parts + 1);
    }
    double total = 0;
    for (int32_t leaf = 0; leaf < tensor->n_rows; leaf++) {
        seeds->weights[leaf] = total += cell_gain(model, leaf);
        pt_tick(leader, 10);
    }
    for (int32_t part = 0, leaf = 0; part <= n_parts; part++) {
        double start = (double)part / n_parts * total;
        while (leaf < tensor->n_rows - 1 && seeds->weights[leaf] <= start)
            leaf++;
        seeds->parts[part] = leaf;
        pt_tick(leader, LEAVES_PER_PART);
    }
}

static void forget_fragments(pt_worker *leader, sm_seeds *seeds) {
    if (!seeds->promise)
        seeds->promise = PT_TAKE(&leader->problem->arena, double, seeds->fragments->n);
    for (int64_t f = 0; f < seeds->fragments->n; f++)
        seeds->promise[f] = INFINITY;
}

void sm_weigh(pt_worker *leader, sm_seeds *seeds, const sm_model *model, int64_t work, bool force) {
    if (seeds->fragments) {
        if (force)
            forget_fragments(leader, seeds);
    } else if (!seeds->weights || (seeds->n_changes != model->n_changes &&
                                   (force || work - seeds->weighed_at >
                                                 REWEIGH_AFTER * (int64_t)model->tensor->n_rows))) {
        seeds->n_changes = model->n_changes;
        weigh_cells(leader, seeds, model);
        seeds->weighed_at = work;
    }
}

static int32_t draw_leaf(const sm_tensor *tensor, const sm_seeds *seeds, uint64_t *state) {
    double share = draw_share(state), target = share * seeds->weights[tensor->n_rows - 1];
    int32_t n_parts = tensor->n_rows / LEAVES_PER_PART + 1, part = (int32_t)(share * n_parts);
    int32_t low = seeds->parts[part], high = seeds->parts[part + (part < n_parts)];
    while (low < high) {
        int32_t middle = low + (high - low) / 2;
        if (seeds->weights[middle] > target)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* How many branches a leaf's label has at the top of the tree along a dimension. */
static int32_t fan_out(const sm_tensor *tensor, int32_t leaf, int along) {
    const sm_level *top = &tensor->along[along].levels[0];
    int32_t label = tensor->ids[top->dim][leaf];
    return top->children[label + 1] - top->children[label];
}

/* The weights may be old, so take the best of a few draws by today's model. Unless `busy_along` is
 * SM_NONE, take that of many, and favour a cell that has much company along that dimension. */
static bool load_cell(sm_climber *climber, const sm_seeds *seeds, int busy_along, uint64_t *state) {
    const sm_tensor *tensor = climber->tensor;
    int32_t best = SM_NONE, n_draws = busy_along == SM_NONE ? 1 << sm_random(state) % 4 : MAX_DRAWS;
    double highest = 0;
    for (int draw = 0; draw < n_draws || (best == SM_NONE && draw < MAX_DRAWS); draw++) {
        int32_t leaf = draw_leaf(tensor, seeds, state);
        double gain = cell_gain(climber->model, leaf);
        gain *= busy_along == SM_NONE ? 1 : fan_out(tensor, leaf, busy_along);
        if (gain > highest) {
            highest = gain;
            best = leaf;
        }
        sm_spend(climber, 200);
    }
    if (best == SM_NONE)
        return false;
    sm_box cell = {.n_dims = tensor->cells->n_dims};
    for (int d = 0; d < cell.n_dims; d++) {
        cell.labels[d] = &tensor->ids[d][best];
        cell.sizes[d] = 1;
    }
    int32_t ends[2];
    if (tensor->twin != SM_NONE) {
        int32_t a = *cell.labels[tensor->twin],
                b = *cell.labels[tensor->outline->twin[tensor->twin]];
        ends[a > b] = a, ends[a < b] = b;
        cell.labels[tensor->twin] = ends;
        cell.sizes[tensor->twin] = 2;
    }
    if (tensor->price.law == PT_DEGREES)
        cell.total = (sm_slice){.all_sum = tensor->along[0].degrees[best], .all_size = 1};
    else
        cell.total = sm_observation(tensor, best);
    sm_load(climber, &cell);
    return true;
}

/* A fragment is judged as it is, though the climb will have to bring it within the outline. */
static double load_fragment(sm_climber *climber, const sm_seeds *seeds, int64_t f, bool judged) {
    sm_box box = sm_fragment(seeds->fragments, climber->box.n_dims, f);
    sm_load(climber, &box);
    if (!judged)
        return 0;
    sm_judge(climber);
    const sm_slice *total = &climber->box.total;
    return total->all_size > 0 ? sm_error_removed(&climber->tensor->price, total, climber->rest)
                               : 0;
}

/* Gains mostly fall as the model grows, so an old gain below the best needs no second look. */
static bool load_best_fragment(sm_climber *climber, sm_seeds *seeds, int64_t start, int64_t end) {
    int64_t best = SM_NONE;
    for (int64_t f = start; f < end; f++) {
        if (best != SM_NONE && seeds->promise[f] <= seeds->promise[best])
            continue;
        seeds->promise[f] = fmin(seeds->promise[f], load_fragment(climber, seeds, f, true));
        if (best == SM_NONE || seeds->promise[f] > seeds->promise[best])
            best = f;
    }
    sm_spend(climber, 100 + end - start);
    if (best == SM_NONE)
        return false;
    /* Others get their turn, since a small fragment may grow into the better box. */
    seeds->promise[best] = seeds->promise[best] > 0 ? seeds->promise[best] / 4 : -INFINITY;
    load_fragment(climber, seeds, best, false);
    return true;
}

/* No single label pays for its naming, so a free climb from a cell stays there. This first climbs
 * at fixed sizes, as LAS does (Shabalin and others, 2009). A size of 0 leaves a set as it is. */
static void climb_at(sm_climber *climber, const int32_t *sizes, int n_steps, uint64_t *state) {
    int n_dims = climber->box.n_dims, dim = (int)(sm_random(state) % (uint64_t)n_dims);
    for (int step = 0; step < n_steps; step++, dim = (dim + 1) % n_dims)
        if (sizes[dim]) {
            sm_tally(climber, dim);
            sm_choose_top(climber, dim, sizes[dim]);
        }
}

/* Takes some short dimensions whole, and gives them a size of 0. */
static void take_whole(sm_climber *climber, int32_t *sizes, uint64_t *state) {
    const sm_tensor *tensor = climber->tensor;
    double odds = draw_share(state) - 0.25;
    for (int d = 0; d < climber->box.n_dims; d++) {
        int32_t n = tensor->cells->sizes[d];
        if (n <= SM_FEW_LABELS && n <= tensor->outline->most[d] && draw_share(state) < odds) {
            sm_hold_all(climber, d);
            sizes[d] = 0;
        }
    }
}

/* A start for a box of any size, up to half of the labels. A climb may grow it further. */
static bool load_broad(sm_climber *climber, const sm_seeds *seeds, uint64_t *state) {
    const sm_tensor *tensor = climber->tensor;
    int n_dims = climber->box.n_dims;
    if (!load_cell(climber, seeds, SM_NONE, state))
        return false;
    if (tensor->complete && !tensor->price.direction && sm_random(state) % 4 == 0)
        climber->sign = -1;
    int32_t sizes[PT_MAX_DIMS];
    double scale = draw_share(state);
    for (int d = 0; d < n_dims; d++) {
        double n = tensor->cells->sizes[d];
        double affordable = (double)seeds->screening / BROAD_WORK_PER_ROW * n / tensor->n_rows;
        double most = fmin(n / 2, fmax(affordable, SM_FEW_LABELS));
        sizes[d] = (int32_t)(2 * pow(most / 2, (scale + draw_share(state)) / 2)) + 1;
    }
    take_whole(climber, sizes, state);
    climb_at(climber, sizes, (int)(sm_random(state) % 4 ? 2 * n_dims : 1), state);
    return true;
}

/* A start for a small box, which few cells lead to: the best of many short climbs. */
static bool load_narrow(sm_climber *climber, const sm_seeds *seeds, uint64_t *state) {
    int n_dims = climber->box.n_dims;
    sm_box best = {.gain = -INFINITY};
    int32_t sizes[PT_MAX_DIMS], size = 2 + (int32_t)(sm_random(state) % (MAX_NARROW - 1));
    do {
        if (!load_cell(climber, seeds, SM_NONE, state))
            break;
        for (int d = 0; d < n_dims; d++)
            sizes[d] = size;
        if (n_dims > 2)
            take_whole(climber, sizes, state);
        climb_at(climber, sizes, n_dims + 1, state);
        climber->box.gain = sm_own_score(climber);
        if (climber->box.gain > best.gain)
            sm_store(&climber->worker->arena, &best, &climber->box);
    } while (climber->work < seeds->screening);
    if (best.n_dims)
        sm_load(climber, &best);
    return best.n_dims;
}

bool sm_sprout(sm_climber *climber, sm_seeds *seeds, uint64_t number) {
    uint64_t state = number;
    state = sm_random(&state);
    int first_dim = (int)(sm_random(&state) % (uint64_t)climber->box.n_dims);
    double pace = INFINITY;
    bool found;
    if (seeds->fragments) {
        int64_t n = seeds->fragments->n, part = (int64_t)(number % SM_BATCH);
        found = load_best_fragment(climber, seeds, n * part / SM_BATCH, n * (part + 1) / SM_BATCH);
        pace = draw_pace(&state);
    } else if (climber->tensor->price.law != PT_DEGREES) {
        found = (number % 2 ? load_narrow : load_broad)(climber, seeds, &state);
    } else if (number % BUSY_EVERY == 0 && climber->tensor->price.mean < SPARSE_MEAN) {
        found = load_cell(climber, seeds, first_dim, &state);
    } else {
        found = load_cell(climber, seeds, SM_NONE, &state);
        pace = draw_pace(&state);
        if (number % BUSY_EVERY == 0) /* elsewhere, a box may be best by leaving a sparse rest */
            take_whole(climber, (int32_t[PT_MAX_DIMS]){0}, &state);
    }
    if (found)
        sm_climb(climber, first_dim, pace, SM_ROUGH);
    return found;
}

/* Returns the dimension in which the slice has one label. */
static int load_slice(sm_climber *climber, const sm_box *box, uint64_t *state) {
    int dim = (int)(sm_random(state) % (uint64_t)box->n_dims);
    sm_load(climber, box);
    sm_hold(climber, dim, box->labels[dim] + sm_random(state) % (uint64_t)box->sizes[dim], 1);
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
