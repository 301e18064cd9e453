/* Which nodes the tiles can hold. */
#ifndef PT_TILES_H
#define PT_TILES_H

#include "patterns/search/walker.h"

/* The dimension whose elements would be the items. The other's must all be open. -1 if neither's
 * are. */
static inline int pt_item_dimension(const pt_node *node) {
    bool open[2] = {node->n_open[0] == node->space->size[0],
                    node->n_open[1] == node->space->size[1]};
    return open[0] && open[1] ? node->n_open[1] <= node->n_open[0] : open[0] ? 1 : open[1] ? 0 : -1;
}

#endif
