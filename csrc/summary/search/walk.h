/* The part of a pass that reads rows: those in the box's fibres along one dimension. */
#ifndef PT_SUMMARY_WALK_H
#define PT_SUMMARY_WALK_H

#include "summary/search/climber.h"

/* What a cell adds to its slice because a box of the model is the densest to hold it. */
typedef struct {
    double closed, covered; /* 1 or 0 */
    sm_effect credit;
} sm_cover;

typedef struct {
    sm_climber *climber;
    const sm_tree *tree;
    int along, last_level;
    sm_cover *covers;  /* by place, from SM_NONE, so that the loops over cells need no branch */
    uint64_t *holders; /* for each level, the boxes that hold the path down to it */
} sm_walk;

/* Until a pass is finished, the sums of open and of uncovered degrees hold only what they lack of
 * all.
 */
static inline void sm_cover_cells(sm_slice *slice, const sm_cover *first, double size) {
    slice->size -= first->closed * size;
    slice->uncovered_size -= first->covered * size;
    slice->credit += first->credit.per_size * size;
}

static inline bool sm_is_empty(const sm_slice *slice) {
    return slice->all_sum == 0 && slice->all_size == 0;
}

/* Adds each row to its label's slice, and lists the labels met. Degrees that are all known go to
 * the climber's `sums`. */
void sm_add_rows(const sm_walk *w);

#endif
