#include "summary/spread.h"

#include "summary/levels.h"

enum { MAX_ROUNDS = 30 }; /* of clipping, which settles in a few unless most residuals are 0 */

/* Huber's second proposal: a residual counts for at most this many squared deviations, which keeps
 * this share of a normal variance. Up to a sixth of the cells can then be findings. */
static const double CLIP = 6.25, KEPT_BY_CLIP = 0.9776;

/* Residuals under this share of the values are rounding. */
static const double DUST = 1e-13;

double sm_mean_square(pt_worker *worker, const sm_tensor *tensor) {
    const sm_tree *tree = &tensor->along[0];
    double sum = 0;
    for (int32_t i = 0; i < tensor->n_rows; i++)
        sum += (tree->observed[i] - tree->expected[i]) * (tree->observed[i] - tree->expected[i]);
    pt_tick(worker, tensor->n_rows);
    return sum / tensor->n_rows;
}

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
    return variance >= 1 ? (cell.sum - mean) * (cell.sum - mean) / variance : -1;
}

static double clipped_mean(pt_worker *worker, const double *squares, int32_t n, double limit) {
    double sum = 0;
    for (int32_t i = 0; i < n; i++)
        sum += squares[i] < limit ? squares[i] : limit;
    pt_tick(worker, n);
    return sum / n;
}

static double robust_mean(pt_worker *worker, const double *squares, int32_t n, double least) {
    double plain = clipped_mean(worker, squares, n, INFINITY), mean = plain;
    for (int round = 0; round < MAX_ROUNDS && mean > least; round++) {
        double next = clipped_mean(worker, squares, n, CLIP * mean) / KEPT_BY_CLIP;
        if (next > 0.999 * mean)
            return next;
        mean = next;
    }
    return mean;
}

/* The share of the observations that the levels have not used up. */
static double freedom(const sm_tensor *tensor) {
    double n_levels = 1, n_cells = 1;
    for (int d = 0; d < tensor->cells->n_dims; d++) {
        n_levels += tensor->cells->sizes[d] - 1;
        n_cells *= tensor->cells->sizes[d];
    }
    return 1 - n_levels / (tensor->complete ? n_cells : tensor->n_rows);
}

double sm_spread(pt_worker *worker, const sm_tensor *tensor, bool fitted) {
    bool normal = tensor->price.law == PT_NORMAL;
    double free = fitted ? freedom(tensor) : 1, largest = 0;
    if (free <= 0 || !tensor->n_rows)
        return normal ? INFINITY : 1;
    pt_mark mark = pt_arena_mark(&worker->arena);
    double *squares = PT_TAKE(&worker->arena, double, tensor->n_rows);
    int32_t n = 0;
    for (int32_t leaf = 0; leaf < tensor->n_rows; leaf++) {
        sm_slice cell = sm_observation(tensor, leaf);
        squares[n] = square(tensor, cell);
        n += squares[n] >= 0;
        largest = fabs(cell.sum) > largest ? fabs(cell.sum) : largest;
        pt_tick(worker, 20);
    }
    double least = normal ? DUST * largest * DUST * largest : free;
    if (normal && sm_mean_square(worker, tensor) <= least)
        pt_fail(worker, PT_BAD_VALUE, 0);
    double spread = n ? fmax(robust_mean(worker, squares, n, least), least) / free : 1;
    pt_arena_release(&worker->arena, mark);
    /* An estimate from few cells may be too low, so take it one standard error higher. */
    return normal ? spread * (1 + sqrt(2 / (n * free))) : spread;
}
