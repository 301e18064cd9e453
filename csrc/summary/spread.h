/* How far observations scatter around what is expected, apart from the few that are findings. */
#ifndef PT_SUMMARY_SPREAD_H
#define PT_SUMMARY_SPREAD_H

#include "summary/model.h"

/* Of the cells in no box: their variance over their law's, which is at least 1. It is infinite if
 * levels that were `fitted` to normal values leave nothing to tell it by. */
double sm_spread(pt_worker *worker, const sm_model *model, bool fitted);

#endif
