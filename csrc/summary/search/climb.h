/* Hill climbing on one box: choose the best labels of each dimension in turn, until none gains. */
#ifndef PT_SUMMARY_CLIMB_H
#define PT_SUMMARY_CLIMB_H

#include "summary/search/choice.h"

/* Makes a copy of the box the climber's. Its total may be zero, or any guess. */
void sm_load(sm_climber *climber, const sm_box *box);

/* The same for one of the model's boxes, which is evaluated against the model without it. */
void sm_load_member(sm_climber *climber, int32_t place);

/* Sets the total and the gain of the climber's box, and returns the gain: minus infinity if the box
 * breaks the outline. */
double sm_evaluate(sm_climber *climber);

/* Removes the labels of one dimension that the box is better without. Leaves the gain unset. */
void sm_trim(sm_climber *climber, int dim);

/* Chooses one dimension's labels among those of the model's box at `place`, which must hold the
 * climber's. Leaves the gain unset. */
void sm_step_within(sm_climber *climber, int dim, int32_t place);

/* Improves the climber's box and sets its gain.
 *
 * While a set is small, a step adds at most `growth` times its size. A slow growth keeps a small
 * dense box from dissolving into the noise around it; INFINITY goes straight for a large one. The
 * climb ends once no dimension raises the gain by more than the share `tolerance`. */
void sm_climb(sm_climber *climber, int first_dim, double growth, double tolerance);

#endif
