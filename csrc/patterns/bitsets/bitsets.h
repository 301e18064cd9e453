/* Which nodes the bitsets can hold. */
#ifndef PT_BITSETS_H
#define PT_BITSETS_H

#include "patterns/search/walker.h"

/* The long dimension, or -1 if there is none: noise is allowed, or there are only twins. */
static inline int pt_bitset_dimension(const pt_patterns *problem, const pt_node *node) {
    int best = -1;
    for (int d = 0; d < node->space->n_dims && problem->noiseless; d++)
        if (node->space->twin[d] == d && (best < 0 || node->n_open[d] > node->n_open[best]))
            best = d;
    return best;
}

/* The first frame can require elements of the long dimension alone. */
static inline bool pt_bitsets_fit(const pt_patterns *problem, const pt_node *node) {
    int d = pt_bitset_dimension(problem, node);
    return d >= 0 && (!node->required || node->required_dim == d);
}

#endif
