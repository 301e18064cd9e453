/* What is expected of observations: a level for each label, and the spread around them. */
#ifndef PT_SUMMARY_LEVELS_H
#define PT_SUMMARY_LEVELS_H

#include "summary/slices.h"

/* Levels add up for normal values, and multiply for counts and for odds. */
typedef struct {
    const pt_observations *observations;
    sm_tensor *tensor;
    double *of[PT_MAX_DIMS];    /* by label; NULL if the expected values are given */
    double *first[PT_MAX_DIMS]; /* as they were fitted to all cells */
} sm_levels;

/* Puts the observations at the leaves, fits the levels to them, and sets the price's spread, which
 * is infinite if there are too few observations to tell. The model must be empty. */
void sm_fit(pt_worker *leader, sm_levels *levels);

/* A box pulls up the levels of its labels, and then the cells that share none with it look high
 * too. This moves the levels toward those of the cells in no box, and returns whether there are
 * any. */
bool sm_refit(pt_worker *leader, sm_levels *levels);

/* A box of counts multiplies the errors of levels fitted around it, and its parts then look uneven.
 * This lets its own cells speak too, at its effect, which must be up to date. */
void sm_level_within(pt_worker *leader, sm_levels *levels);

/* Goes back to the levels of `sm_fit`. */
void sm_unfit(pt_worker *leader, sm_levels *levels);

/* The sum, size and trials of a leaf of the first tree. All are 0 if it was not observed. */
static inline sm_slice sm_observation(const sm_tensor *tensor, int32_t leaf) {
    const sm_tree *tree = &tensor->along[0];
    sm_slice cell = {.sum = tree->observed[leaf], .size = 1, .trials = 1};
    if (!tensor->complete) {
        cell.size = tree->expected[leaf];
        cell.trials = tree->trials ? tree->trials[leaf] : 1;
    } else if (tree->trials && tree->trials[leaf] < 0) {
        cell = (sm_slice){0};
    } else {
        for (int d = 0; d < tensor->cells->n_dims; d++)
            cell.size *= tensor->weights[d][tensor->ids[d][leaf]];
    }
    return cell;
}

#endif
