/* What each label of one dimension would bring to a box, given its sets in the other dimensions. */
#ifndef PT_SUMMARY_SLICES_H
#define PT_SUMMARY_SLICES_H

#include "summary/climber.h"

/* Fills the slices along a dimension, and sets the box's total, which until then need only be a
 * guess at its height. */
void sm_tally(sm_climber *climber, int along);

/* The same, with only the cells that no box of the model holds as open. */
void sm_tally_rest(sm_climber *climber, int along);

/* The same for counts, with all cells open, and as `credit` what the model's boxes add to `size`.
 */
void sm_tally_lifted(sm_climber *climber, int along);

#endif
