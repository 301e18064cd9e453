#include "summary/spread.h"

#include "summary/levels.h"

enum { MAX_ROUNDS = 100 }; /* of clipping, which settles in a few unless most residuals are 0 */

/* Huber's second proposal: a square counts for at most `limit` times the mean, which keeps the
 * share `kept` of a normal variance. The light clip is the more precise. The hard one allows up to
 * half of the cells to be findings, and is believed where it is lower by more than its `margin`. */
typedef struct {
    double limit, kept, margin;
} clip;

static const clip LIGHT = {6.25, 0.9776, 1}, HARD = {1, 0.5161, 1.25};

/* A count with less variance is nearly always 0, and tells nothing about its spread. */
static const double TELLING_VARIANCE = 0.3;

/* A squared residual over the law's variance; negative for a cell that tells nothing. */
static double square(const sm_tensor *tensor, sm_slice cell) {
    double mean = cell.size, variance = cell.size;
    if (tensor->price.law == PT_NORMAL)
        return (cell.sum - mean) * (cell.sum - mean);
    if (tensor->complete && cell.sum > 0) {
        /* Only counts above 0 have rows. Rare ones are nearly all 1, and are judged against 1. */
        mean = cell.size / -expm1(-cell.size);
        variance = fmax(mean * (1 + cell.size - mean), 1);
    } else if (tensor->price.law == PT_BINOMIAL && cell.trials > 1) {
        variance *= 1 - cell.size / cell.trials;
    } else if (tensor->complete || tensor->price.law == PT_BINOMIAL) {
        return -1;
    }
    return variance >= TELLING_VARIANCE ? (cell.sum - mean) * (cell.sum - mean) / variance : -1;
}

typedef struct {
    double *squares, *weights; /* NULL weights are 1 */
    int32_t n;
} sample;

static double clipped_mean(pt_worker *worker, const sample *s, double limit) {
    double sum = 0, total = 0;
    for (int32_t i = 0; i < s->n; i++) {
        double weight = s->weights ? s->weights[i] : 1;
        sum += weight * (s->squares[i] < limit ? s->squares[i] : limit);
        total += weight;
    }
    pt_tick(worker, s->n);
    return s->n ? sum / total : 0;
}

/* Stops early once it is under `least`. */
static double robust_mean(pt_worker *worker, const sample *s, clip by, double least) {
    double mean = clipped_mean(worker, s, INFINITY);
    for (int round = 0; round < MAX_ROUNDS && mean * by.margin > least; round++) {
        double next = clipped_mean(worker, s, by.limit * mean) / by.kept;
        if (next > 0.999 * mean)
            return next * by.margin;
        mean = next;
    }
    return mean * by.margin;
}

/* The cells on one `side` of their expectation, each weighing as much as that; or, with 0, all. */
static void gather(pt_worker *worker, const sm_model *model, int side, sample *s) {
    const sm_tensor *tensor = model->tensor;
    s->n = 0;
    for (int32_t leaf = 0; leaf < tensor->n_rows; leaf++) {
        if (sm_holder(model, leaf))
            continue;
        sm_slice cell = sm_observation(tensor, leaf);
        s->squares[s->n] = square(tensor, cell);
        if (side)
            s->weights[s->n] = cell.size;
        s->n += s->squares[s->n] >= 0 && side * (cell.sum - cell.size) >= 0;
        pt_tick(worker, 20);
    }
}

/* Real counts scatter the more the larger they are, and findings rest mostly on the large ones.
 * This weighs cells by their size, and takes the calmer side, since findings lie on the other. Few
 * cells may carry the weight, so it is taken one standard error lower. */
static double spread_of_large_counts(pt_worker *worker, const sm_model *model, sample s,
                                     double least) {
    s.weights = PT_TAKE(&worker->arena, double, model->tensor->n_rows);
    double calmer = INFINITY;
    for (int side = -1; side <= 1 && calmer > least; side += 2) {
        gather(worker, model, side, &s);
        double sum = 0, sum_of_squares = 0;
        for (int32_t i = 0; i < s.n; i++) {
            sum += s.weights[i];
            sum_of_squares += s.weights[i] * s.weights[i];
        }
        double error = s.n ? sqrt(2 * sum_of_squares) / sum : 0;
        calmer = fmin(calmer, robust_mean(worker, &s, HARD, least) / (1 + error));
    }
    return calmer;
}

/* The share of the observations that the levels have not used up. */
static double freedom(const sm_tensor *tensor) {
    double n_levels = 1;
    for (int d = 0; d < tensor->cells->n_dims; d++)
        n_levels += tensor->cells->sizes[d] - 1;
    return 1 - n_levels / (tensor->complete ? sm_volume(tensor) : tensor->n_rows);
}

double sm_spread(pt_worker *worker, const sm_model *model, bool fitted) {
    const sm_tensor *tensor = model->tensor;
    bool normal = tensor->price.law == PT_NORMAL;
    double free = fitted ? freedom(tensor) : 1;
    if (free <= 0 || !tensor->n_rows)
        return normal ? INFINITY : 1;
    pt_mark mark = pt_arena_mark(&worker->arena);
    sample s = {.squares = PT_TAKE(&worker->arena, double, tensor->n_rows)};
    gather(worker, model, 0, &s);
    double spread = fmin(robust_mean(worker, &s, LIGHT, free), robust_mean(worker, &s, HARD, free));
    if (!normal && s.n)
        spread = fmax(spread, spread_of_large_counts(worker, model, s, fmax(spread, free)));
    pt_arena_release(&worker->arena, mark);
    return fmax(spread, normal ? 1 : free) / free;
}
