/* The binary search of a dense tensor, which is the same for any width of lanes. */
#ifndef PT_BRANCH_H
#define PT_BRANCH_H

#include "patterns/search/branching.h"

/* A node on its way down, with the tensor that it is numbered for. */
typedef struct {
    pt_level level;
    const void *tensor;
    int32_t branched_dim; /* where an element was just chosen, or -1 */
    int64_t entered_at;   /* the walker's work */
} pt_visit;

/* Prunes a visit's node and sets its priorities, perhaps moving it to a smaller tensor. False if
 * nothing of the node is left to do, as must be so when nothing is left to branch on. */
typedef bool pt_refiner(pt_walker *walker, pt_visit *visit);

void pt_explore(pt_walker *walker, pt_refiner *refine, pt_visit visit);

#endif
