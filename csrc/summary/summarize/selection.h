/* Choosing the boxes: greedy selection of k boxes, then local search that splits and swaps them. */
#ifndef PT_SUMMARY_SELECTION_H
#define PT_SUMMARY_SELECTION_H

#include "summary/search/pool.h"

typedef struct {
    pt_worker *leader;
    sm_model *model;
    sm_pool *pool;
    double gain; /* of the whole model */
    sm_boxes saved;
    sm_uncovered saved_uncovered;
    double saved_gain;
    sm_box moved;
} sm_selection;

/* Adds a box whose total is up to date. */
void sm_add_box(sm_selection *selection, const sm_box *box);

/* Climbs each box against the others until all have settled, and drops those that gain nothing. */
void sm_refine(sm_selection *selection);

/* Tries one change to a refined model of at most k boxes, and keeps it if it gains. */
bool sm_swap_box(sm_selection *selection, int32_t k, uint64_t number);

/* The same, where the change is to add a dense part of one box. Cheap unless it finds one. */
bool sm_split_box(sm_selection *selection, int32_t k, int32_t place, uint64_t state);

#endif
