#include "summary/levels.h"

#include "summary/climb.h"
#include "summary/spread.h"

enum {
    LIFTED_SWEEPS = 2, /* from levels that are nearly right */
    MAX_SWEEPS = 200,  /* a complete table needs one, and a ragged one a few dozen */
    REFIT_SWEEPS = 10  /* the next finding brings more */
};

/* The fit has settled once a sweep gains no more nats than this, far less than any finding needs.
 */
static const double SETTLED = 1e-4;

/* A refit ends once the levels are off by too few nats to make a finding, or a sweep removes too
 * little of that: a label that lies mostly in boxes is held back on purpose. */
static const double REFITTED = 3, STALLED = 0.7;

/* A box that dominates its labels puts all their cells off, which passes for spread. After each of
 * the first few, a spread that turns out so many times too high is replaced. */
enum { DOMINANT_BOXES = 3, INFLATED = 3 };

/* Odds stay within this factor of even, so that those of two labels never make 0 times infinity. */
static const double MAX_ODDS = 1e12;

/* In a refit, each label also has so many observations that agree with its level. One that lies
 * wholly in boxes then keeps it. */
static const double INERTIA = 1;

static double *gather(pt_worker *leader, const sm_tensor *tensor, const sm_tree *tree,
                      const double *by_row) {
    double *by_leaf = PT_TAKE(&leader->problem->arena, double, tensor->n_rows);
    for (int32_t leaf = 0; leaf < tensor->n_rows; leaf++) {
        by_leaf[leaf] = by_row[tree->rows[leaf]];
        pt_tick(leader, 4);
    }
    return by_leaf;
}

static void fill_leaves(pt_worker *leader, const sm_levels *levels, sm_tree *tree) {
    const pt_observations *given = levels->observations;
    const sm_tensor *tensor = levels->tensor;
    pt_arena *arena = &leader->problem->arena;
    tree->observed = gather(leader, tensor, tree, given->values);
    if (given->trials)
        tree->trials = gather(leader, tensor, tree, given->trials);
    if (given->expected)
        tree->expected = gather(leader, tensor, tree, given->expected);
    else if (!tensor->complete)
        tree->expected = PT_TAKE(arena, double, tensor->n_rows);
    for (int32_t leaf = 0; leaf < tensor->n_rows; leaf++)
        if (isnan(tree->observed[leaf])) {
            assert(tensor->complete);
            if (!tree->trials) {
                tree->trials = PT_ZEROS(arena, double, tensor->n_rows);
                tree->expected = PT_ZEROS(arena, double, tensor->n_rows);
            }
            tree->observed[leaf] = 0;
            tree->trials[leaf] = -1;
        }
}

/* Sets what is expected at the leaves under some nodes, given the level of the path above them. */
static void predict(pt_worker *worker, const sm_levels *levels, sm_tree *tree, int depth,
                    int32_t start, int32_t end, double above) {
    const sm_tensor *tensor = levels->tensor;
    const sm_level *here = &tree->levels[depth];
    const double *own = levels->of[here->dim];
    bool adds = tensor->price.law == PT_NORMAL, at_leaves = depth == tensor->cells->n_dims - 1;
    for (int32_t node = start; node < end; node++) {
        double level = own[depth ? here->labels[node] : node];
        level = adds ? above + level : above * level;
        if (!at_leaves)
            predict(worker, levels, tree, depth + 1, here->children[node], here->children[node + 1],
                    level);
        else if (adds)
            tree->expected[node] = level;
        else
            tree->expected[node] =
                tree->trials[node] * (tensor->complete ? level : level / (1 + level));
    }
    pt_tick(worker, 10 + 2 * (int64_t)(end - start));
}

static void predict_along(pt_worker *worker, void *context, int32_t along) {
    const sm_levels *levels = context;
    sm_tensor *tensor = levels->tensor;
    sm_tree *tree = &tensor->along[along];
    if (tree->expected)
        predict(worker, levels, tree, 0, 0, tree->levels[0].n_nodes,
                tensor->price.law != PT_NORMAL);
    tensor->weight_sums[along] = 0;
    for (int32_t label = 0; tensor->complete && label < tensor->cells->sizes[along]; label++)
        tensor->weight_sums[along] += tensor->weights[along][label];
}

static void predict_all(pt_worker *leader, sm_levels *levels) {
    pt_for_each(leader, predict_along, levels, levels->tensor->cells->n_dims);
}

/* The level at which a label's slice would be as expected, or for odds a safe step toward it. */
static double adjusted(pt_law law, double level, const sm_slice *slice, double inertia) {
    if (law == PT_NORMAL)
        return slice->trials > 0 ? level + (slice->sum - slice->size) / (slice->trials + inertia)
                                 : level;
    if (slice->size <= 0)
        return level;
    level *= (slice->sum + inertia) / (slice->size + inertia);
    if (law == PT_POISSON)
        return level;
    double failures = slice->trials - slice->sum + inertia;
    level = failures > 0 ? level * (slice->trials - slice->size + inertia) / failures : MAX_ODDS;
    return fmin(fmax(level, 1 / MAX_ODDS), MAX_ODDS);
}

/* Fits each dimension in turn by such tallies, and returns the log-likelihood gained. */
static double sweep(pt_worker *leader, sm_levels *levels, void (*tally)(sm_climber *, int),
                    double inertia) {
    sm_climber *climber = leader->state;
    const sm_tensor *tensor = levels->tensor;
    pt_law law = tensor->complete ? PT_POISSON : tensor->price.law;
    double gain = 0;
    climber->ignored = SM_NONE;
    for (int d = 0; d < tensor->cells->n_dims; d++)
        sm_hold_all(climber, d);
    for (int d = 0; d < tensor->cells->n_dims; d++) {
        predict_along(leader, levels, d);
        tally(climber, d);
        for (int32_t label = 0; label < tensor->cells->sizes[d]; label++) {
            sm_slice *slice = &climber->slices[label];
            slice->size += slice->credit;
            gain += sm_log_ratio(law, slice->sum, slice->size, slice->trials);
            levels->of[d][label] = adjusted(law, levels->of[d][label], slice, inertia);
        }
    }
    sm_take_work(climber);
    return gain;
}

static void fit_levels(pt_worker *leader, sm_levels *levels) {
    sm_tensor *tensor = levels->tensor;
    const pt_cells *cells = tensor->cells;
    pt_arena *arena = &leader->problem->arena;
    bool adds = tensor->price.law == PT_NORMAL;
    for (int d = 0; d < cells->n_dims; d++) {
        levels->of[d] = PT_TAKE(arena, double, cells->sizes[d]);
        levels->first[d] = PT_TAKE(arena, double, cells->sizes[d]);
        for (int32_t label = 0; label < cells->sizes[d]; label++)
            levels->of[d][label] = !adds;
        tensor->weights[d] = tensor->complete ? levels->of[d] : NULL;
    }
    tensor->price.balanced = adds && sm_volume(tensor) == tensor->n_rows;
    bool exact = tensor->complete && !tensor->along[0].expected;
    for (int n = 0; n < (exact ? 1 : MAX_SWEEPS); n++)
        if (sweep(leader, levels, sm_tally_rest, 0) <= SETTLED)
            break;
    for (int d = 0; d < cells->n_dims; d++)
        memcpy(levels->first[d], levels->of[d], (size_t)cells->sizes[d] * sizeof(double));
    predict_all(leader, levels);
}

void sm_fit(pt_worker *leader, sm_levels *levels) {
    sm_tensor *tensor = levels->tensor;
    for (int d = 0; d < tensor->cells->n_dims; d++)
        fill_leaves(leader, levels, &tensor->along[d]);
    if (!levels->observations->expected)
        fit_levels(leader, levels);
    tensor->price.spread = sm_spread(leader, ((sm_climber *)leader->state)->model, levels->of[0]);
}

bool sm_refit(pt_worker *leader, sm_levels *levels) {
    if (!levels->of[0])
        return false;
    double last = INFINITY;
    for (int n = 0; n < REFIT_SWEEPS; n++) {
        double left = sweep(leader, levels, sm_tally_rest, INERTIA) / levels->tensor->price.spread;
        if (left < REFITTED || left > STALLED * last)
            break;
        last = left;
    }
    predict_all(leader, levels);
    const sm_model *model = ((sm_climber *)leader->state)->model;
    sm_price *price = &levels->tensor->price;
    if (model->boxes.n <= DOMINANT_BOXES && price->spread > INFLATED) {
        double spread = sm_spread(leader, model, true);
        if (INFLATED * spread < price->spread) {
            price->spread = spread;
            sm_refit(leader, levels); /* more of what is left of the misfit now counts */
        }
    }
    return true;
}

void sm_level_within(pt_worker *leader, sm_levels *levels) {
    if (!levels->of[0] || levels->tensor->price.law != PT_POISSON)
        return;
    for (int n = 0; n < LIFTED_SWEEPS; n++)
        sweep(leader, levels, sm_tally_lifted, INERTIA);
    predict_all(leader, levels);
}

void sm_unfit(pt_worker *leader, sm_levels *levels) {
    const pt_cells *cells = levels->tensor->cells;
    if (!levels->of[0])
        return;
    for (int d = 0; d < cells->n_dims; d++)
        memcpy(levels->of[d], levels->first[d], (size_t)cells->sizes[d] * sizeof(double));
    predict_all(leader, levels);
}
