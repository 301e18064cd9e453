/* The non-zero cells, once per dimension, as a tree whose leaves are the fibres along it. */
#ifndef PT_SUMMARY_FIBRES_H
#define PT_SUMMARY_FIBRES_H

#include "runtime/parallel.h"
#include "summary/api.h"

typedef struct {
    int32_t dim;
    int32_t n_nodes;
    int32_t *labels;   /* of each node; the top level has a node for every label, and no array */
    int32_t *children; /* node i has those from children[i] up to children[i + 1] */
} sm_level;

typedef struct {
    sm_level levels[PT_MAX_DIMS];
    int32_t *degrees; /* of the last level's nodes */
    int32_t *rows;    /* the same nodes as input rows: an order that the input's does not affect */
} sm_tree;

typedef struct {
    const pt_cells *cells;
    int32_t n_rows; /* that are not 0 */
    double mean;    /* over all cells, absent ones too */
    double error;   /* the squared error of the mean */
    sm_tree along[PT_MAX_DIMS];
} sm_tensor;

/* Builds all but `cells`, in the problem's arena. */
void sm_index(pt_worker *leader, pt_team *team, sm_tensor *tensor);

#endif
