/* Choosing one dimension's labels from the slices of the last pass.
 *
 * The pass fixed which cells are open, so a choice rests on estimates once the box's density passes
 * another's. Each function returns whether the set changed, and leaves its estimate as the total.
 */
#ifndef PT_SUMMARY_CHOICE_H
#define PT_SUMMARY_CHOICE_H

#include "summary/search/slices.h"
#include "summary/tuning.h"

/* Counts of cells stay exact up to here. */
#define SM_MAX_CELLS 0x1p53

/* The gain of a box of degrees with this total. Where a box is of no use, its gain is negative in
 * such a way as to lead a climb back. */
static inline double sm_score_degrees(const sm_climber *climber, const sm_slice *total) {
    const sm_objective *objective = &climber->tensor->objective;
    if (total->all_size < 1 || total->all_size > SM_MAX_CELLS)
        return -INFINITY;
    if (objective->min_density > 0 && sm_shortfall(objective, total) > 0)
        return -objective->error * (1 + sm_shortfall(objective, total));
    /* No denser than the background: the two means are compared without dividing. */
    if ((total->all_sum - objective->mean * total->all_size) * climber->uncovered.size <
        climber->uncovered.excess * total->all_size)
        return total->all_sum / total->all_size - sm_background(objective, climber->uncovered);
    return sm_error_removed(objective, total, climber->uncovered);
}

/* The same for any box, if it had this total and `n` labels in the dimension of the terms. */
static inline double sm_score(const sm_climber *climber, const sm_slice *total,
                              const sm_terms *terms, int32_t n) {
    const sm_objective *objective = &climber->tensor->objective;
    if (objective->law == PT_DEGREES)
        return sm_score_degrees(climber, total);
    double ratio = sm_box_log_ratio(objective, terms, total);
    bool agrees = climber->sign * (total->sum - total->size) > 0;
    return (agrees ? ratio : -ratio) - terms->code_length - objective->code_lengths[terms->dim][n];
}

/* For degrees, these are not used. */
sm_terms sm_terms_along(const sm_climber *climber, int dim);

/* The score of the box as it stands, whatever the outline. */
static inline double sm_own_score(const sm_climber *climber) {
    int dim = climber->summed_dim;
    sm_terms terms = sm_terms_along(climber, dim);
    return sm_score(climber, &climber->box.total, &terms, climber->box.sizes[dim]);
}

/* True if the box's set has a size and gaps that the outline allows. */
bool sm_obeys(const sm_climber *climber, int dim);

/* If a box of observations lacks some labels and may hold all, sets the total that it would have
 * then, taking the cells of unlisted labels for open. */
bool sm_may_hold_all(sm_climber *climber, int dim, sm_slice *total);

/* Chooses among the first `n_tried` of the listed labels, which include the box's own. A set that
 * breaks the outline gives way to one that obeys it, if there is one. */
bool sm_choose(sm_climber *climber, int dim, int32_t n_tried);

/* Takes the labels of highest priority, whether or not they gain: about `size`, if so many do. */
bool sm_choose_top(sm_climber *climber, int dim, int32_t size);

/* Adds or removes the one label that gains most. For twins, only this estimate is exact. */
bool sm_choose_one(sm_climber *climber, int dim);

/* These move labels to the front of the list, and return how many: the box's own; and those with
 * the `room` other labels of highest priority, which is at most SM_MAX_ROOM. */
int32_t sm_list_own(sm_climber *climber, int dim);
int32_t sm_shortlist(sm_climber *climber, int dim, int32_t room);

#endif
