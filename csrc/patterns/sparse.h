/* The top of the search, on lists of cells: memory and time follow the rows, not the shape. */
#ifndef PT_SPARSE_H
#define PT_SPARSE_H

#include "patterns/walker.h"

/* Loops over cells report their work in runs of this many. */
enum { PT_CELL_RUN = 1 << 16 };

static inline void pt_spend_on_cell(pt_walker *walker, int64_t cell, int64_t work) {
    if (cell % PT_CELL_RUN == PT_CELL_RUN - 1)
        pt_spend(walker, work * PT_CELL_RUN);
}

/* Reports what pt_spend_on_cell has not, after a loop over this many cells. */
static inline void pt_spend_on_rest(pt_walker *walker, int64_t n_cells, int64_t work) {
    pt_spend(walker, 20 + work * (n_cells % PT_CELL_RUN));
}

/* ---- peel.c ---- */

/* A lower bound on the sum of degrees of a box within a connected pattern, less this many
 * self-loops for each cell of the other dimensions. With `shared_dim`, of size 1 in `sizes`, the
 * box has two slices there, and each fibre counts for the lower of its two degrees. */
int64_t pt_needed_degree(const pt_pattern_query *query, int n_dims, const int32_t *sizes,
                         int32_t n_loops, int shared_dim);
/* That bound for one slice of any pattern of the node. */
int64_t pt_needed_by_slice(const pt_pattern_query *query, const pt_node *node, int d);
/* Drops elements that have too little data, and their cells. False if no pattern is left. */
bool pt_peel(pt_walker *walker, pt_sparse *sparse);
/* Moves the tensor to a space of its live elements. origins[d] gets the old number of each. */
void pt_compact_sparse(pt_walker *walker, pt_sparse *sparse, int32_t **origins);

/* ---- index.c ---- */

typedef struct {
    int32_t element, degree, cell;
} pt_member;

/* A cell's degree, and its fibre as a range of members. */
typedef struct {
    int32_t degree, start, end;
} pt_crossing;

/* The cells by slice and by fibre, for branching on each element of one dimension. */
struct pt_index {
    int32_t dim;
    int32_t *slice_starts, *slice_cells;
    /* These are NULL if slices need share nothing. */
    pt_crossing *crossings; /* beside slice_cells */
    pt_member *members;
    int32_t n_ordered, *order; /* the open elements, those with the fewest cells first */
};

/* What any two slices of dimension d must share, as pt_needed_degree counts it. */
int64_t pt_needed_overlap(const pt_pattern_query *query, const pt_node *node, int d);
/* The dimension in which to branch on sparse cells, or -1 if a dense tensor is better. */
int pt_sparse_dimension(pt_walker *walker, const pt_sparse *sparse);
pt_index *pt_new_index(pt_walker *walker, pt_arena *arena, const pt_sparse *sparse, int d);

/* ---- children.c ---- */

typedef struct pt_nursery pt_nursery;

/* Scratch space for making the children of an indexed tensor. */
pt_nursery *pt_new_nursery(pt_walker *walker, const pt_sparse *parent, const pt_index *index);
/* The child that chooses this element, at a cost that follows the child's size. Its node is NULL if
 * it is plainly empty. */
pt_sparse pt_make_child(pt_nursery *nursery, int32_t element);

/* ---- sparse.c ---- */

/* The dimension to hold as bitsets, or -1 if the node is not for the Boolean kernel. */
int pt_bitset_dimension(const pt_patterns *problem, const pt_node *node);
pt_sparse pt_new_sparse(pt_arena *arena, pt_node *node, int n_dims, int64_t capacity);
void pt_search_task(pt_walker *walker, pt_task task);

#endif
