/* What each label of one dimension would bring to a box, given its sets in the other dimensions.
 * Those cells are the label's *slice*, and summing all the slices is one *pass* over the box. */
#ifndef PT_SUMMARY_SLICES_H
#define PT_SUMMARY_SLICES_H

#include "summary/search/climber.h"

/* Fills the slices along a dimension, and sets the box's total, which until then need only be a
 * guess at its density. */
void sm_sum_slices(sm_climber *climber, int along);

#endif
