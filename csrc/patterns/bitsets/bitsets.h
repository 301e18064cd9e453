/* Which nodes the bitsets can hold. */
#ifndef PT_BITSETS_H
#define PT_BITSETS_H

#include "patterns/search/walker.h"

/* The dimension to hold as bits, or -1 if there is none that may be. */
static inline int pt_bitset_dimension(const pt_patterns *problem, const pt_node *node) {
    const pt_space *space = node->space;
    int best = -1;
    for (int d = 0; d < space->n_dims && problem->noiseless; d++)
        if (space->twin[d] == d && !problem->query->reach[d] &&
            !(node->required && node->required_dim == d) &&
            (best < 0 || node->n_open[d] > node->n_open[best]))
            best = d;
    return best;
}

#endif
