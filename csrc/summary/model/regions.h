/* Counting cells, absent ones too, by the set of chosen boxes that hold them.
 *
 * Labels with the same mask are interchangeable, so the cost follows the number of distinct
 * overlaps, never the number of cells.
 */
#ifndef PT_SUMMARY_REGIONS_H
#define PT_SUMMARY_REGIONS_H

#include "summary/model/model.h"

/* Distinct masks, in order of arrival, each with a number of cells. Start with n_words alone. */
typedef struct {
    int32_t n_words;
    int64_t n, capacity;
    uint64_t *masks;
    double *counts;
    int64_t *slots; /* a hash table of places plus one, of twice the capacity */
} sm_regions;

/* Adds cells to the region of the boxes in both masks, and returns its place; SM_NONE if there
 * are no such boxes. Memory comes from the worker's arena. */
int64_t sm_count_region(pt_worker *worker, sm_regions *regions, const uint64_t *a,
                        const uint64_t *b, double count);

/* Splits the product of the box's sets by the boxes of `among` that hold it, leaving out what none
 * holds, self-loops, and the dimensions whose bits are in `skipped`. Labels count by weight. */
sm_regions sm_regions_of(pt_worker *worker, const sm_model *model, const sm_box *box,
                         uint32_t skipped, const uint64_t *among);

#endif
