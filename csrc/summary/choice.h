/* Choosing one dimension's labels from the slices of the last tally.
 *
 * The tally fixed which cells are open, so a choice rests on estimates once the box's height passes
 * another's. Each function returns whether the set changed, and leaves its estimate as the total.
 */
#ifndef PT_SUMMARY_CHOICE_H
#define PT_SUMMARY_CHOICE_H

#include "summary/slices.h"

enum { SM_FEW_LABELS = 64 }; /* a dimension of no more is cheap to try as a whole */

/* Counts of cells stay exact up to here. */
#define SM_MAX_CELLS 0x1p53

/* The gain of a box of degrees with this total. Where a box is of no use, its gain is negative in
 * such a way as to lead a climb back. */
static inline double sm_score_degrees(const sm_climber *climber, const sm_slice *total) {
    const sm_price *price = &climber->tensor->price;
    if (total->all_size < 1 || total->all_size > SM_MAX_CELLS)
        return -INFINITY;
    if (price->min_density > 0 && sm_shortfall(price, total) > 0)
        return -price->error * (1 + sm_shortfall(price, total));
    /* No denser than the rest: the two means are compared without dividing. */
    if ((total->all_sum - price->mean * total->all_size) * climber->rest.size <
        climber->rest.excess * total->all_size)
        return total->all_sum / total->all_size - sm_background(price, climber->rest);
    return sm_error_removed(price, total, climber->rest);
}

/* The same for any box, if it had this total and `n` labels in the dimension of the terms. */
static inline double sm_score(const sm_climber *climber, const sm_slice *total,
                              const sm_terms *terms, int32_t n) {
    const sm_price *price = &climber->tensor->price;
    if (price->law == PT_DEGREES)
        return sm_score_degrees(climber, total);
    double ratio = sm_log_ratio(price->law, total->sum, total->size, total->trials);
    bool agrees = climber->sign * (total->sum - total->size) > 0;
    return sm_evidence(terms, agrees ? ratio - total->credit : -ratio - fabs(total->credit), n);
}

/* A member's levels were fitted without it, and so took up none of its variance. */
static inline sm_terms sm_terms_along(const sm_climber *climber, int dim) {
    return sm_terms_of(&climber->tensor->price, climber->tensor->cells, climber->box.sizes, dim,
                       climber->ignored == SM_NONE);
}

/* The score of the box as it stands, whatever the outline. */
static inline double sm_own_score(const sm_climber *climber) {
    sm_terms terms = sm_terms_along(climber, 0);
    return sm_score(climber, &climber->box.total, &terms, climber->box.sizes[0]);
}

/* True if the box's set has a size and gaps that the outline allows. */
bool sm_obeys(const sm_climber *climber, int dim);

/* If a box of observations lacks some labels and may hold all, sets the total that it would have
 * then, taking the cells of unlisted labels for open. */
bool sm_may_hold_all(sm_climber *climber, int dim, sm_slice *total);

/* Chooses among the first `n_tried` of the listed labels, which include the box's own. A set that
 * breaks the outline gives way to one that obeys it, if there is one. */
bool sm_choose(sm_climber *climber, int dim, int32_t n_tried);

/* Takes the labels that promise most, whether or not they gain: about `size`, if so many do. */
bool sm_choose_top(sm_climber *climber, int dim, int32_t size);

/* Adds or removes the one label that gains most. For twins, only this estimate is exact. */
bool sm_choose_one(sm_climber *climber, int dim);

/* These move labels to the front of the list, and return how many: the box's own; and those with
 * the `room` outsiders that promise most, which is at most SM_MAX_ROOM. */
enum { SM_MAX_ROOM = 16 };
int32_t sm_list_own(sm_climber *climber, int dim);
int32_t sm_shortlist(sm_climber *climber, int dim, int32_t room);

#endif
