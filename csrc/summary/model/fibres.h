/* The rows that count, once per dimension, as a tree whose leaves are the fibres along it. */
#ifndef PT_SUMMARY_FIBRES_H
#define PT_SUMMARY_FIBRES_H

#include "runtime/parallel.h"
#include "summary/model/objective.h"

enum { SM_NONE = -1 };

typedef struct {
    int32_t dim;
    int32_t n_nodes;
    int32_t *labels;   /* of each node; the top level has a node for every label, and no array */
    int32_t *children; /* node i has those from children[i] up to children[i + 1] */
} sm_level;

typedef struct {
    sm_level levels[PT_MAX_DIMS];
    int32_t *rows; /* the leaves as input rows: an order that the input's does not affect */
    /* By leaf: degrees, or else observations as in pt_observations. */
    int32_t *degrees;
    double *observed, *expected, *trials;
} sm_tree;

typedef struct {
    const pt_cells *cells;
    const pt_outline *outline;
    sm_objective objective;
    int32_t n_rows;   /* that are neither of degree 0 nor self-loops */
    int twin;         /* the first of two dimensions that hold the same set, or SM_NONE */
    bool has_unknown; /* some degree is PT_UNKNOWN_DEGREE */
    /* If so, cells with no row count too, each with a size: the product of its labels' weights. */
    bool complete;
    const double *weights[PT_MAX_DIMS]; /* NULL for 1 */
    double weight_sums[PT_MAX_DIMS];
    sm_tree along[PT_MAX_DIMS];
    /* The labels of the first tree's leaves. Going by their input rows would miss the cache. */
    int32_t *ids[PT_MAX_DIMS];
} sm_tensor;

static inline double sm_weight(const sm_tensor *tensor, int dim, int32_t label) {
    return tensor->weights[dim] ? tensor->weights[dim][label] : 1;
}

static inline bool sm_has_twin(const sm_tensor *tensor, int dim) {
    return tensor->outline->twin[dim] != dim;
}

/* The number of cells, less self-loops. */
static inline double sm_volume(const sm_tensor *tensor) {
    double volume = 1;
    for (int d = 0; d < tensor->cells->n_dims; d++)
        volume *= tensor->cells->sizes[d] - (d == tensor->twin);
    return volume;
}

/* Builds the trees, in the problem's arena, with no values at their leaves. */
void sm_index(pt_worker *leader, sm_tensor *tensor);

#endif
