/* What each label of one dimension would bring to a box, given its sets in the other dimensions.
 *
 * Take degrees t and predictions p as heights above the mean. A box of height h changes only its
 * *open* cells, those with p < h, and lowers the squared error by
 *     sum((t - p)^2 - (t - h)^2) = 2 h sum(t) - h^2 count - sum(2 t p - p^2).
 * The three sums add up over slices, so they price any set of labels in constant time per label.
 */
#ifndef PT_SUMMARY_SLICES_H
#define PT_SUMMARY_SLICES_H

#include "summary/model.h"

typedef struct {
    double sum;      /* of all degrees, which sets the density */
    double open_sum; /* sum(t) */
    double n_open;
    double credit; /* sum(2 t p - p^2): what other boxes already gain on the open cells */
} sm_slice;

static inline double sm_gain(sm_slice slice, double height) {
    return height * (2 * slice.open_sum - height * slice.n_open) - slice.credit;
}

static inline sm_slice sm_plus(sm_slice a, double sign, sm_slice b) {
    return (sm_slice){a.sum + sign * b.sum, a.open_sum + sign * b.open_sum,
                      a.n_open + sign * b.n_open, a.credit + sign * b.credit};
}

/* A worker's box, and the space to work on it. */
typedef struct {
    pt_worker *worker;
    const sm_model *model;
    int32_t ignored; /* the place of a box of the model to leave out, or SM_NONE */
    int64_t work;

    sm_box box; /* with room for every label */
    bool *holds[PT_MAX_DIMS];
    int32_t *former; /* a set to go back to */

    /* The last tally: the labels that are in the box or have data. Other slices are zero. */
    int32_t *listed, n_listed;
    sm_slice *slices; /* by label */
} sm_climber;

sm_climber *sm_climber_new(pt_worker *worker, const sm_model *model);

static inline void sm_spend(sm_climber *climber, int64_t work) {
    climber->work += work;
    pt_tick(climber->worker, work);
}

/* The work spent since the last call. */
static inline int64_t sm_take_work(sm_climber *climber) {
    int64_t work = climber->work;
    climber->work = 0;
    return work;
}

/* Replaces the box's set in one dimension. */
void sm_hold(sm_climber *climber, int dim, const int32_t *labels, int32_t n);

/* Fills the slices along a dimension, at the height that box.sum gives, and returns the total of
 * the box's own. Its `sum` is right even if box.sum is not. */
sm_slice sm_tally(sm_climber *climber, int along);

#endif
