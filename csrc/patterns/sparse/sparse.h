/* The top of the search, on sparse cells, which are just the listed ones: memory and time follow
 * the rows, not the shape. */
#ifndef PT_SPARSE_H
#define PT_SPARSE_H

#include "patterns/search/walker.h"
#include "runtime/isa.h"

/* ---- passes.isa.c ---- */

/* Which cells to keep. With a `least_degree`, those that reach it and are no self-loops between the
 * two dimensions. Without, those whose elements in both are live. Both may be the same one. */
typedef struct {
    int32_t least_degree;
    int dims[2];
    const uint8_t *live[2]; /* a flag for each element */
} pt_cell_filter;

typedef struct {
    /* Copies the cells from `start` up to `end` that pass, to `place` and on. Returns their end.
     * Any `marks` are one more column, which moves in place. `from` and `to` may be the same. */
    int64_t (*filter)(const pt_cell_filter *filter, const pt_sparse *from, int64_t start,
                      int64_t end, const pt_sparse *to, int64_t place, uint32_t *marks);
    /* Adds the degrees from `start` up to `end` to the sums of their elements in one dimension. */
    void (*sum_slices)(const pt_sparse *sparse, int d, int64_t start, int64_t end, int64_t *sums);
    void (*renumber)(int32_t *elements, int64_t n, const int32_t *numbers);
} pt_cell_passes;

PT_ISA_DECLARE(extern const pt_cell_passes, pt_cell_passes);

static inline const pt_cell_passes *pt_passes(void) {
    return PT_ISA_CHOOSE(pt_cell_passes);
}

/* ---- cells.c ---- */

pt_sparse pt_new_sparse(pt_arena *arena, pt_node *node, int n_dims, int64_t capacity);
/* Writes a flag for each element of a dimension. */
void pt_flag_live(pt_walker *walker, const pt_node *node, int d, uint8_t *live);
/* Copies the cells whose elements are all live in `to`, which may be `from`. */
void pt_copy_live_cells(pt_walker *walker, const pt_sparse *from, pt_sparse *to);
/* A node of the parent's space, with a copy of the cells of its live elements, listed both ways. */
pt_sparse pt_with_cells(pt_walker *walker, pt_arena *arena, const pt_sparse *parent, pt_node *node);
/* Moves the tensor to a space of its live elements. */
void pt_compact_sparse(pt_walker *walker, pt_sparse *sparse);

/* ---- peel.c ---- */

/* A lower bound on the sum of degrees of a slice of d, in any pattern of the node. Unless `part` is
 * -1, it is for the cells of the slice that are in that dimension's chosen elements. */
int64_t pt_needed_by_part(const pt_pattern_query *query, const pt_node *node, int d, int part);
/* That bound for the listed cells of a fibre along d. */
int64_t pt_needed_by_fibre(const pt_pattern_query *query, const pt_node *node, int d);
/* That bound for what any two slices of dimension d share. */
int64_t pt_needed_overlap(const pt_pattern_query *query, const pt_node *node, int d);
/* Drops the elements that have too little data, and their cells, and leaves the tensor compact.
 * False if no pattern is left. Unless `least_degree` is 0, the cells under it and self-loops go
 * first. */
bool pt_peel(pt_walker *walker, pt_sparse *sparse, int32_t least_degree);

/* ---- truss.isa.c ---- */

/* Drops the links of a compact graph that no pattern can hold. True if so many went that peeling
 * again should pay. */
typedef bool pt_link_peeler(pt_walker *walker, pt_sparse *sparse);

/* ---- plan.c ---- */

/* What to do with a sparse node. */
typedef struct {
    pt_solver *solver; /* hand it to this solver, or if NULL */
    int dim;           /* branch on the elements of this dimension, */
    int32_t cut;       /* or if positive, cut its series before this element */
} pt_plan;

/* The representation that suits the node as it is, without peeling, or NULL. Its elements must all
 * be live. */
pt_solver *pt_direct_solver(const pt_patterns *problem, const pt_sparse *sparse);
/* The node must be compact. */
pt_plan pt_plan_for(pt_walker *walker, const pt_sparse *sparse);

/* ---- index.c ---- */

typedef struct {
    int32_t rank, degree;
} pt_fibre_cell;

/* A cell of a slice. Among its fibre's members it is at `own`, and those of higher ranks follow. */
typedef struct {
    int32_t fibre, degree, own, end;
} pt_slice_cell;

/* The cells between the twin that lists it and another: from the first to the other, and back. In a
 * tensor it has just one of them, whose fibre it names. A degree of 0 is no cell. */
typedef struct {
    int32_t fibre, degrees[2];
} pt_link;

/* The cells by slice and by fibre, for branching on each element of one dimension.
 *
 * Its elements are *ranked*: the excluded ones, the open ones in the order of their children, then
 * the chosen ones. A child excludes the lower ranks. */
struct pt_sparse_index {
    int32_t dim, n_ranks;
    int32_t first_open, first_chosen; /* ranks */
    int32_t *elements, *ranks;
    int32_t *slice_starts; /* by rank */
    pt_slice_cell *slice_cells;
    int32_t n_fibres, n_cells;    /* less those of fibres that are too short for any pattern */
    int32_t *places[PT_MAX_DIMS]; /* each fibre's elements in the others; a twin's by rank */
    int32_t *fibre_starts;
    pt_fibre_cell *members; /* NULL if children do not need them */
    /* NULL unless the dimension is a twin. A cell is listed by its twin of lower rank, so a hub has
     * few links. But if `members` hold all that a child needs of the others, it is listed by its
     * element in the other dimension. */
    int32_t *link_starts, *linked_ranks;
    pt_link *links;
};

static inline bool pt_is_for_cliques(const pt_patterns *problem) {
    return problem->n_dims == 2 && problem->query->twin[0] && problem->no_absent_cells;
}

/* The node must be compact. */
pt_sparse_index *pt_new_sparse_index(pt_walker *walker, pt_arena *arena, const pt_sparse *sparse,
                                     int d);

/* ---- children.c ---- */

typedef struct pt_child_builder pt_child_builder;

/* Scratch space for making the children of an indexed node. */
pt_child_builder *pt_new_child_builder(pt_walker *walker, const pt_node *parent,
                                       const pt_sparse_index *index);
/* The child that chooses the element of this rank, at a cost that follows the child's size. Its
 * node is NULL if it is plainly empty. */
pt_sparse pt_make_child(pt_child_builder *builder, int32_t rank);

/* ---- search.c ---- */

/* Searches a node, and uses up its cells. If its elements are `all_live`, it may go to another
 * representation without being peeled first. */
void pt_search_sparse(pt_walker *walker, pt_sparse *sparse, bool all_live);
void pt_search_task(pt_walker *walker, pt_task task);

/* ---- warm_start.c ---- */

bool pt_can_warm_start(const pt_patterns *problem);
/* Raises the problem's threshold, and drops from the root what then plainly falls short. How far
 * may depend on the instruction set and the threads. */
void pt_warm_start(pt_walker *walker);

/* ---- validate.c ---- */

bool pt_sparse_is_valid(const pt_sparse *sparse);
bool pt_sparse_index_is_valid(const pt_sparse_index *index, const pt_sparse *sparse);

#endif
