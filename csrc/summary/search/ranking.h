/* Putting labels in order of priority, freely or along an axis with a gap. */
#ifndef PT_SUMMARY_RANKING_H
#define PT_SUMMARY_RANKING_H

#include "runtime/miner.h"

/* An entry holds a label under a key, such that the label of highest priority has the lowest. */
static inline uint64_t sm_entry(int32_t label, double priority) {
    float rounded = (float)priority;
    uint32_t bits;
    memcpy(&bits, &rounded, sizeof bits);
    return (uint64_t)(bits >> 31 ? bits : bits ^ INT32_MAX) << 32 | (uint32_t)label;
}

/* Sorts by the upper 32 bits, keeping ties in order. Returns the entries or a copy in the arena. */
uint64_t *sm_sort_entries(pt_arena *arena, uint64_t *entries, int32_t n);

/* Consecutive labels from `first` on, of which each may be followed by those up to its reach. */
typedef struct {
    int32_t first, n;
    const double *priorities; /* from `first` on */
    const int32_t *reach;     /* by label */
} sm_axis;

/* Writes a chain of `fewest` to `most` labels with a high sum of priorities, and returns its
 * length; 0 if none is long enough. It is the best there is unless those limits bind. */
int32_t sm_best_chain(pt_worker *worker, sm_axis axis, int32_t fewest, int32_t most,
                      int32_t *chain);

#endif
