/* Hill climbing on one box: choose the best labels of each dimension in turn, until none gains. */
#ifndef PT_SUMMARY_CLIMB_H
#define PT_SUMMARY_CLIMB_H

#include "summary/slices.h"

#include <math.h>

enum { SM_UNKNOWN_SUM = -1 };

/* The slack for candidates, most of which are never chosen. */
#define SM_ROUGH 0.1

/* True if a gain beats another by more than rounding could explain. */
static inline bool sm_beats(const sm_tensor *tensor, double gain, double other) {
    return gain > other + 1e-12 * tensor->error;
}

/* Makes a copy of the box the climber's, to be judged without the model's box at `ignored`. */
void sm_load(sm_climber *climber, const sm_box *box, int32_t ignored);

/* Sets the gain of the climber's box, and returns it. */
double sm_judge(sm_climber *climber);

/* Removes the labels of one dimension that the box is better without. Leaves the gain unset. */
void sm_trim(sm_climber *climber, int dim);

/* Chooses one dimension's labels among those of the model's box at `place`, which must hold the
 * climber's. Leaves the gain unset. */
void sm_step_within(sm_climber *climber, int dim, int32_t place);

/* Improves the climber's box and sets its gain. Returns the gain that it had at first.
 *
 * While a set is small, a step adds at most `pace` times its size. A slow pace keeps a small dense
 * box from dissolving into the noise around it; INFINITY goes straight for a large one. The
 * climb ends once no dimension raises the gain by more than the share `slack`. */
double sm_climb(sm_climber *climber, int first_dim, double pace, double slack);

#endif
