/* The box that a worker holds. */
#ifndef PT_SUMMARY_CLIMBER_H
#define PT_SUMMARY_CLIMBER_H

#include "summary/model/model.h"

/* A worker's box, and the space to work on it. */
typedef struct {
    pt_worker *worker;
    const sm_model *model;
    const sm_tensor *tensor;
    int32_t ignored;        /* the place of a box of the model to leave out, or SM_NONE */
    sm_uncovered uncovered; /* as it is without that box */
    int sign;               /* 1 if the box is to be higher than expected, and -1 if lower */
    int64_t work;

    sm_box box; /* with room for every label; twins share theirs */
    bool *holds[PT_MAX_DIMS];
    int32_t *spare;  /* room for a set, within one function */
    int32_t *former; /* a set to go back to */

    /* The last pass: the labels that are in the box, have data enough, or may be wanted without.
     * Other slices are zero. A twin's slice is the mean of its two. */
    int summed_dim; /* its dimension, which is also that of the `margin` in the box's total */
    int32_t *listed, n_listed;
    sm_slice *slices; /* by label */
    double *sums;     /* by label, and zero between passes: degrees, where they are quick to add */
    double area;      /* the size of a slice of weight 1, from its cells with no row */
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

static inline void sm_resize(sm_climber *climber, int dim, int32_t n) {
    climber->box.sizes[dim] = climber->box.sizes[climber->tensor->outline->twin[dim]] = n;
}

/* Replaces the box's set in one dimension, by ascending labels or by all. */
void sm_hold(sm_climber *climber, int dim, const int32_t *labels, int32_t n);
void sm_hold_all(sm_climber *climber, int dim);

/* The labels from `first` to `last`, all of which a pass lists in a dimension with a gap. */
typedef struct {
    int32_t first, last;
} sm_window;

sm_window sm_window_of(const sm_climber *climber, int dim);

#endif
