/* The two objective functions. Both follow from a few sums over a box's cells.
 *
 * - For degrees, it is the squared error removed. A box predicts its own density for its *open*
 *   cells, those that no denser box holds, and there replaces the predictions of sparser boxes.
 *   Cells in no box are *uncovered*. They are predicted by their own mean, the *background*, so a
 * box also gains by what it takes out of them.
 * - For observations, it is the evidence: the log-likelihood ratio, less the *code length* of the
 *   labels, as in the minimum description length principle. As probabilities, the code lengths of
 * all boxes sum to under 1 (Kraft's inequality). So by Chernoff's bound and the union bound, the
 * chance of so much evidence in any box at all is at most exp(-evidence).
 */
#ifndef PT_SUMMARY_OBJECTIVE_H
#define PT_SUMMARY_OBJECTIVE_H

#include "runtime/miner.h"
#include "summary/api.h"

#include <math.h>

/* Sums over some cells. They add up, so each label of a set is evaluated in constant time. */
typedef struct {
    /* Of the open cells: degrees and their number; or observed, expected and trials. */
    double sum, size, trials;
    double credit; /* the error that sparser boxes already remove from them */
    /* Of all cells. Degrees are whole numbers, so these are exact. Observations count rows. */
    double all_sum, all_size;
    double uncovered_sum; /* of the cells that no other box holds; for degrees only */
    union {
        double uncovered_size;
        double margin; /* for observations: the sum of the labels' margins */
    };
} sm_slice;

static inline sm_slice sm_plus(sm_slice a, double times, sm_slice b) {
    return (sm_slice){a.sum + times * b.sum,
                      a.size + times * b.size,
                      a.trials + times * b.trials,
                      a.credit + times * b.credit,
                      a.all_sum + times * b.all_sum,
                      a.all_size + times * b.all_size,
                      a.uncovered_sum + times * b.uncovered_sum,
                      {a.uncovered_size + times * b.uncovered_size}};
}

/* What a prediction gains for each unit of `sum`, `size` and `trials`. */
typedef struct {
    double per_sum, per_size, per_trial;
} sm_effect;

static inline double sm_apply(sm_effect effect, double sum, double size, double trials) {
    return effect.per_sum * sum + effect.per_size * size + effect.per_trial * trials;
}

/* The known cells in no box: the sum of their degrees above the tensor's mean, and their number. */
typedef struct {
    double excess, size;
} sm_uncovered;

typedef struct {
    pt_law law;

    double mean, error; /* of all known degrees: the mean, and its squared error */
    double min_density;

    int32_t direction;
    const double *margins[PT_MAX_DIMS]; /* see pt_observations */
    double total_margin;                /* of any one dimension; 0 if no level was fitted */
    double *code_lengths[PT_MAX_DIMS];  /* by the number of labels */
    bool allows_all[PT_MAX_DIMS];       /* the outline has room for all labels */
} sm_objective;

/* True if a gain beats another by more than rounding could explain. */
static inline bool sm_beats(const sm_objective *objective, double gain, double other) {
    return gain >
           other + (objective->law == PT_DEGREES ? 1e-12 * objective->error : 1e-9 * fabs(gain));
}

/* ---- Degrees ---- */

static inline sm_effect sm_effect_of_density(const sm_objective *objective, double density) {
    double above = density - objective->mean;
    return (sm_effect){2 * above, -above * (density + objective->mean), 0};
}

/* The uncovered cells once these have left them; or, with a `sign` of -1, have come back. */
static inline sm_uncovered sm_without(const sm_objective *objective, sm_uncovered uncovered,
                                      double sign, const sm_slice *cells) {
    return (sm_uncovered){
        uncovered.excess - sign * (cells->uncovered_sum - objective->mean * cells->uncovered_size),
        uncovered.size - sign * cells->uncovered_size};
}

static inline double sm_background(const sm_objective *objective, sm_uncovered uncovered) {
    return uncovered.size > 0 ? objective->mean + uncovered.excess / uncovered.size : 0;
}

/* What the uncovered cells gain by having their own mean. */
static inline double sm_uncovered_gain(sm_uncovered uncovered) {
    return uncovered.size > 0 ? uncovered.excess * uncovered.excess / uncovered.size : 0;
}

/* The squared error that a box with known cells removes. `uncovered` is as it is without the box.
 */
static inline double sm_error_removed(const sm_objective *objective, const sm_slice *box,
                                      sm_uncovered uncovered) {
    double above = box->all_sum / box->all_size - objective->mean;
    return above * (2 * (box->sum - objective->mean * box->size) - above * box->size) -
           box->credit + sm_uncovered_gain(sm_without(objective, uncovered, 1, box)) -
           sm_uncovered_gain(uncovered);
}

/* How far a box is under `min_density`, computed as its density will be reported. */
static inline double sm_shortfall(const sm_objective *objective, const sm_slice *box) {
    return objective->min_density - box->all_sum / box->all_size / PT_FULL_DEGREE;
}

/* ---- Observations ---- */

/* Of what was observed against what was expected, in either direction; not yet over the spread. */
double sm_log_ratio(pt_law law, double sum, double size, double trials);

/* The effect that has this ratio. */
sm_effect sm_effect_of_sums(pt_law law, double sum, double size, double trials);

/* What a box's evidence depends on besides its sums and its set in one dimension, `dim`. */
typedef struct {
    int dim, n_dims;
    double code_length;          /* of the other dimensions */
    double margins[PT_MAX_DIMS]; /* of the box's labels in the other dimensions */
} sm_terms;

/* The log-likelihood ratio of a box, allowing for the levels that were fitted to its cells. */
double sm_box_log_ratio(const sm_objective *objective, const sm_terms *terms,
                        const sm_slice *total);

/* Fills `code_lengths` and `allows_all`, in the problem's arena. */
void sm_set_code_lengths(pt_worker *leader, sm_objective *objective, const pt_cells *cells,
                         const pt_outline *outline);

/* The code length of k of n labels, wherever they lie. */
double sm_subset_code_length(int32_t n, int32_t k);

/* ---- Both ---- */

/* Infinite for a box of which nothing is known yet, so that all its cells are open. A box of
 * observations is in the model only to remove its cells, so it closes them to all others. */
static inline double sm_density(const sm_objective *objective, const sm_slice *box) {
    return objective->law == PT_DEGREES && box->all_size > 0 ? box->all_sum / box->all_size
                                                             : INFINITY;
}

#endif
