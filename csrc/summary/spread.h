/* How far observations scatter around what is expected, apart from the few that are findings. */
#ifndef PT_SUMMARY_SPREAD_H
#define PT_SUMMARY_SPREAD_H

#include "summary/model.h"

/* Of the differences between normal values and what is expected of them. */
double sm_mean_square(pt_worker *worker, const sm_tensor *tensor);

/* Of the cells in no box: the variance of normal values, or that of counts over their law's, which
 * is at least 1. It is infinite if levels that were `fitted` leave nothing to tell it by. Fails
 * with PT_BAD_VALUE if normal values do not scatter. */
double sm_spread(pt_worker *worker, const sm_model *model, bool fitted);

#endif
