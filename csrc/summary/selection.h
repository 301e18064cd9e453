/* Choosing the boxes: add the best candidate k times, then trade boxes while that gains. */
#ifndef PT_SUMMARY_SELECTION_H
#define PT_SUMMARY_SELECTION_H

#include "summary/pool.h"

typedef struct {
    pt_worker *leader;
    sm_model model;
    sm_pool pool;
    double gain; /* of the whole model, if it is of degrees */
    sm_boxes saved;
    sm_rest saved_rest;
    double saved_gain;
    sm_box moved;
} sm_selection;

/* Explores for about this much work, then takes the best candidate from the pool and returns it.
 * NULL if nothing gains. */
const sm_box *sm_nominate(sm_selection *selection, int64_t work);

/* Adds a box whose total is up to date. */
void sm_extend(sm_selection *selection, const sm_box *box);

/* Climbs each box against the others until all have settled, and drops those that gain nothing. */
void sm_polish(sm_selection *selection);

/* Tries one change to a polished model of at most k boxes, and keeps it if it gains. */
bool sm_trade(sm_selection *selection, int32_t k, uint64_t number);

/* The same, where the change is to add a dense part of one box. Cheap unless it finds one. */
bool sm_divide(sm_selection *selection, int32_t k, int32_t place, uint64_t state);

#endif
