/* What a box is worth. There are two prices, and both are linear in a few sums over its cells.
 *
 * A box has an *effect*, which is what it predicts, and a *height*. It changes only its *open*
 * cells, those that no higher box holds, and on them replaces the effects of lower boxes.
 *
 * - For degrees, the price is the squared error removed. Cells in no box are the *rest*, and are
 *   predicted by their own mean, so a box also gains by what it takes out of the rest.
 * - For observations, it is the evidence: the log-likelihood ratio, less the cost of naming the
 *   labels. As probabilities those costs sum to under 1, so that by Chernoff's bound the chance of
 *   so much evidence in any box at all is at most exp(-evidence).
 */
#ifndef PT_SUMMARY_PRICE_H
#define PT_SUMMARY_PRICE_H

#include "runtime/miner.h"
#include "summary/api.h"

#include <math.h>

/* Sums over some cells. They add up, so they price any set of labels in constant time per label. */
typedef struct {
    /* Of the open cells: degrees and their number; or observed, expected and trials. */
    double sum, size, trials;
    double credit; /* what lower boxes already gain on them */
    /* Of all cells. Degrees are whole numbers, so these are exact. Observations count rows. */
    double all_sum, all_size;
    double fresh_sum, fresh_size; /* of the cells that no other box holds; for degrees only */
} sm_slice;

static inline sm_slice sm_plus(sm_slice a, double times, sm_slice b) {
    return (sm_slice){a.sum + times * b.sum,
                      a.size + times * b.size,
                      a.trials + times * b.trials,
                      a.credit + times * b.credit,
                      a.all_sum + times * b.all_sum,
                      a.all_size + times * b.all_size,
                      a.fresh_sum + times * b.fresh_sum,
                      a.fresh_size + times * b.fresh_size};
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
} sm_rest;

typedef struct {
    pt_law law;

    double mean, error; /* of all known degrees: the mean, and its squared error */
    double min_density;

    int32_t direction;
    double spread; /* the variance, over that of the law */
    bool balanced; /* normal values in every cell, against levels that were fitted to them */
    double toll;   /* the evidence that any box must have */
    double *naming[PT_MAX_DIMS];  /* by the number of labels */
    bool allows_all[PT_MAX_DIMS]; /* the outline has room for all labels */
} sm_price;

/* True if a gain beats another by more than rounding could explain. */
static inline bool sm_beats(const sm_price *price, double gain, double other) {
    return gain > other + (price->law == PT_DEGREES ? 1e-12 * price->error : 1e-9 * fabs(gain));
}

/* ---- Degrees ---- */

static inline sm_effect sm_effect_of_density(const sm_price *price, double density) {
    double above = density - price->mean;
    return (sm_effect){2 * above, -above * (density + price->mean), 0};
}

/* The rest once these cells have left it; or, with a `sign` of -1, have come back. */
static inline sm_rest sm_without(const sm_price *price, sm_rest rest, double sign,
                                 const sm_slice *cells) {
    return (sm_rest){rest.excess - sign * (cells->fresh_sum - price->mean * cells->fresh_size),
                     rest.size - sign * cells->fresh_size};
}

static inline double sm_background(const sm_price *price, sm_rest rest) {
    return rest.size > 0 ? price->mean + rest.excess / rest.size : 0;
}

/* What the rest gains by having its own mean. */
static inline double sm_rest_gain(sm_rest rest) {
    return rest.size > 0 ? rest.excess * rest.excess / rest.size : 0;
}

/* The squared error that a box with known cells removes. `rest` is as it is without the box. */
static inline double sm_error_removed(const sm_price *price, const sm_slice *box, sm_rest rest) {
    double above = box->all_sum / box->all_size - price->mean;
    return above * (2 * (box->sum - price->mean * box->size) - above * box->size) - box->credit +
           sm_rest_gain(sm_without(price, rest, 1, box)) - sm_rest_gain(rest);
}

/* How far a box is under `min_density`, computed as its density will be reported. */
static inline double sm_shortfall(const sm_price *price, const sm_slice *box) {
    return price->min_density - box->all_sum / box->all_size / PT_FULL_DEGREE;
}

/* ---- Observations ---- */

/* Of what was observed against what was expected, in either direction; not yet over the spread. */
double sm_log_ratio(pt_law law, double sum, double size, double trials);

/* The effect that has this ratio. */
sm_effect sm_effect_of_sums(pt_law law, double sum, double size, double trials);

/* What an effect gains on one cell. Where successes are likely, a box may have multiplied their
 * odds rather than their chance, and a part of it must not pass for news on that account. */
static inline double sm_credit(const sm_price *price, sm_effect effect, double sum, double size,
                               double trials) {
    double credit = sm_apply(effect, sum, size, trials);
    if (price->law != PT_BINOMIAL || effect.per_sum == 0 || size <= 0)
        return credit;
    return fmax(credit,
                sum * effect.per_sum - trials * log1p(size / trials * expm1(effect.per_sum)));
}

/* What a box's evidence depends on besides its sums, by its size in one dimension. */
typedef struct {
    const double *costs;
    double naming; /* of the other dimensions, with the toll */
    double spread, spread_per_label, least_spread;
} sm_terms;

/* `in_fit` says that the box's cells took part in fitting the levels. */
sm_terms sm_terms_of(const sm_price *price, const pt_cells *cells, const int32_t *sizes, int dim,
                     bool in_fit);

static inline double sm_evidence(const sm_terms *terms, double log_ratio, int32_t n) {
    double spread = terms->spread + terms->spread_per_label * n;
    return log_ratio / (spread > terms->least_spread ? spread : terms->least_spread) -
           terms->naming - terms->costs[n];
}

/* Fills `naming` and `allows_all`, and adds to the `toll`, in the problem's arena. */
void sm_set_naming(pt_worker *leader, sm_price *price, const pt_observations *observations);

/* The cost of naming k of n labels, wherever they lie. */
double sm_cost_of_subset(int32_t n, int32_t k);

/* ---- Both ---- */

static inline sm_effect sm_effect_of(const sm_price *price, const sm_slice *box) {
    return price->law == PT_DEGREES
               ? sm_effect_of_density(price, box->all_sum / box->all_size)
               : sm_effect_of_sums(price->law, box->sum, box->size, box->trials);
}

/* Infinite for a box of which nothing is known yet, so that all its cells are open. */
static inline double sm_height(const sm_price *price, const sm_slice *box) {
    if (price->law == PT_DEGREES)
        return box->all_size > 0 ? box->all_sum / box->all_size : INFINITY;
    return box->sum != box->size ? fabs(sm_effect_of(price, box).per_sum) : INFINITY;
}

#endif
