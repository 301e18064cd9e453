/* Which representation suits a sparse node, and where to branch if it stays sparse. */
#include "patterns/judge.h"
#include "patterns/sparse.h"

#include <math.h>

/* A dense tensor is better than lists when it is tiny, or takes few bytes for each listed cell.
 * Lanes may take far more than bitsets, since their bounds prune what lists would search. */
static const double TINY_BYTES = 1 << 20, GOOD_BYTES_PER_CELL = 2000;
static const double TINY_BITSET_BYTES = 1 << 14, GOOD_BITSET_BYTES_PER_CELL = 16;
/* Past both of these it is never made while there is an element to branch on. */
static const double HUGE_BYTES = 1 << 28, MOST_BYTES_PER_CELL = 64;

/* Indexing a cell, and making children from it, takes about as long as reading this many words of
 * bits or lanes of noise. Meeting it again in a fibre takes a quarter of that. */
static const double READS_PER_CELL = 100, READS_PER_MEETING = 25;
/* Making an index at all costs as much as this many cells. */
static const double CELLS_PER_INDEX = 100;
/* Up to here, a pass of the graph kernel costs less than making one child from lists. */
enum { FEW_VERTICES = 256 };

/* The lanes look ahead exactly over this deficit at most. That beats counting absent cells on a
 * matrix that has more vertices than one word holds, and lists one cell in so many. */
enum { SMALL_DEFICIT = 6, ONE_WORD = 64, SPARSEST_FOR_LANES = 16 };

/* So many absent cells in a slice leave the graph kernel next to no bound. */
enum { LARGE_EPSILON = 16 };

/* With fewer elements than this, each child of a dimension keeps much of its parent. */
static const double FEW_ELEMENTS = 1000;

/* A kernel's steps each take time for the whole of a series, so a longer one is cut. */
enum { LONG_SERIES = 256 };

int pt_item_dimension(const pt_node *node) {
    bool open[2] = {node->n_open[0] == node->space->size[0],
                    node->n_open[1] == node->space->size[1]};
    return open[0] && open[1] ? node->n_open[1] <= node->n_open[0] : open[0] ? 1 : open[1] ? 0 : -1;
}

int pt_bitset_dimension(const pt_patterns *problem, const pt_node *node) {
    const pt_space *space = node->space;
    int best = -1;
    for (int d = 0; d < space->n_dims && problem->noiseless; d++)
        if (space->twin[d] == d && !problem->query->reach[d] &&
            !(node->owed && node->owed_dim == d) &&
            (best < 0 || node->n_open[d] > node->n_open[best]))
            best = d;
    return best;
}

static bool is_plain_matrix(const pt_patterns *problem) {
    return problem->n_dims == 2 && !problem->has_gaps && !problem->wide &&
           !(problem->forced_paths & PT_STAY_LARGE);
}

/* The kernel of tiles cannot choose or exclude a column, as a goal that measures its label would.
 */
static bool has_tiles(const pt_patterns *problem, const pt_node *node) {
    if (!is_plain_matrix(problem) || !problem->noiseless || node->space->twin[0])
        return false;
    int items = pt_item_dimension(node);
    return items >= 0 && !pt_is_probed(problem->query, !items);
}

static bool must_stay_sparse(const pt_patterns *problem, const pt_node *node) {
    int32_t n_chosen = 0;
    for (int d = 0; d < problem->n_dims; d++)
        n_chosen |= node->n_chosen[d];
    return problem->forced_paths & PT_STAY_SPARSE ||
           (problem->forced_paths & PT_START_SPARSE && !n_chosen);
}

/* With rows of bits, each open item meets each live one. With lists, it meets those that share its
 * columns. */
static bool tiles_pay(const pt_sparse *sparse) {
    const pt_node *node = sparse->node;
    int d = pt_item_dimension(node);
    double n_cells = (double)sparse->n_cells, n_items = node->space->size[d];
    double n_words = n_items * ceil(node->n_open[!d] / 64.0);
    double n_met = n_cells * n_cells / node->n_open[!d] * node->n_open[d] / n_items;
    return (2.0 + node->n_open[d]) * n_words <=
               READS_PER_CELL * (CELLS_PER_INDEX + n_cells) + READS_PER_MEETING * n_met &&
           (8 * n_words <= HUGE_BYTES || 8 * n_words <= MOST_BYTES_PER_CELL * n_cells);
}

static bool graph_fits(const pt_patterns *problem, const pt_node *node) {
    int64_t n_vertices = pt_count_vertices(node); /* twice its loads must fit in a lane */
    return n_vertices <= PT_MOST_VERTICES &&
           2 * n_vertices * (PT_FULL_DEGREE / problem->unit) <= PT_NARROW_CAP;
}

/* The graph kernel's bounds count absent cells against a small epsilon. Where many cells are
 * listed, the lanes' bounds are far stronger if degrees decide instead and there is a small deficit
 * to look ahead to, or if an epsilon is large. But around one element of a pattern that has no
 * absent cell, too little is left for them to pay. */
static bool looking_ahead_pays(const pt_patterns *problem, const pt_sparse *sparse) {
    const pt_node *node = sparse->node;
    const int64_t *epsilon = problem->query->epsilon;
    bool twins = node->space->twin[0], by_degrees = problem->unit < PT_FULL_DEGREE;
    if (problem->noiseless || (problem->solid && (twins || node->n_chosen[0] || node->n_chosen[1])))
        return false;
    bool pays = false;
    for (int d = 0; d < 2; d++)
        pays |= (by_degrees && pt_deficit(node, d) <= SMALL_DEFICIT) ||
                (!twins && epsilon[d] / PT_FULL_DEGREE > LARGE_EPSILON);
    return pays && pt_count_vertices(node) > ONE_WORD &&
           (int64_t)node->space->size[0] * node->space->size[1] <=
               SPARSEST_FOR_LANES * sparse->n_cells;
}

static bool graph_pays(const pt_patterns *problem, const pt_sparse *sparse) {
    const pt_node *node = sparse->node;
    double n_vertices = (double)pt_count_vertices(node);
    double n_rows = pt_span_size(node, 0) + (node->space->twin[0] ? 0 : pt_span_size(node, 1));
    if (looking_ahead_pays(problem, sparse))
        return false;
    if (n_vertices <= FEW_VERTICES)
        return true;
    if (!node->n_chosen[0] && !node->n_chosen[1])
        return !pt_needed_overlap(problem->query, node, 0) &&
               !pt_needed_overlap(problem->query, node, 1);
    return problem->unit == PT_FULL_DEGREE ||
           n_rows * n_vertices <= READS_PER_CELL * (double)sparse->n_cells;
}

pt_solver *pt_matrix_solver(const pt_patterns *problem, const pt_sparse *sparse) {
    const pt_node *node = sparse->node;
    bool forced = problem->forced_paths & (PT_GO_DENSE | PT_START_SPARSE);
    if (!is_plain_matrix(problem) || node->owed || must_stay_sparse(problem, node))
        return NULL;
    if (problem->noiseless && !node->space->twin[0])
        return has_tiles(problem, node) && (forced || tiles_pay(sparse)) ? problem->search_tiles
                                                                         : NULL;
    return graph_fits(problem, node) && (forced || graph_pays(problem, sparse))
               ? problem->search_plexes
               : NULL;
}

static double dense_bytes(const pt_patterns *problem, const pt_node *node) {
    const pt_space *space = node->space;
    int bitset_dim = pt_bitset_dimension(problem, node);
    double bytes = 0;
    for (int d = 0; d < space->n_dims; d++) {
        double rows = 1;
        for (int j = 0; j < space->n_dims; j++)
            rows *= j == d ? 1 : bitset_dim < 0 ? space->n_rows[j] : space->size[j];
        if (d == bitset_dim)
            return rows * 8 * ceil(space->size[d] / 64.0);
        bytes += rows * 64 * ceil(space->size[d] / (problem->wide ? 8.0 : 16.0));
    }
    return bytes;
}

bool pt_bitsets_pay(const pt_patterns *problem, const pt_sparse *sparse) {
    const pt_node *node = sparse->node;
    return problem->n_dims > 2 && !problem->has_gaps && !node->owed &&
           !must_stay_sparse(problem, node) && pt_bitset_dimension(problem, node) >= 0 &&
           dense_bytes(problem, node) <= GOOD_BITSET_BYTES_PER_CELL * (double)sparse->n_cells;
}

/* The chance that two cells have the same element in this dimension. */
static double collision_rate(pt_walker *walker, const pt_sparse *sparse, int d) {
    pt_mark mark = pt_arena_mark(walker->arena);
    int32_t *counts = PT_ZEROS(walker->arena, int32_t, sparse->node->space->size[d]);
    int64_t pairs = 0;
    PT_FOR_CELLS (c, walker, sparse->n_cells, 2)
        pairs += counts[sparse->at[d][c]]++;
    pt_arena_release(walker->arena, mark);
    return (2 * (double)pairs + 1) / ((double)sparse->n_cells * (double)sparse->n_cells + 1);
}

/* Finding an element's partners costs the lengths of its fibres. A dimension with few elements
 * makes large children, whatever its fibres. */
static int cheapest_by_overlap(pt_walker *walker, const pt_sparse *sparse, double *work) {
    const pt_node *node = sparse->node;
    int n_dims = node->space->n_dims, best = -1;
    double rates[PT_MAX_DIMS], best_cost = INFINITY;
    for (int d = 0; d < n_dims; d++)
        rates[d] = collision_rate(walker, sparse, d);
    for (int d = 0; d < n_dims; d++) {
        if (!node->n_open[d] || !pt_leads(node->space, d) ||
            !pt_needed_overlap(walker->query, node, d))
            continue;
        double fibre_length = (double)sparse->n_cells;
        for (int j = 0; j < n_dims; j++)
            fibre_length *= j == d ? 1 : rates[j];
        double cost =
            (1 + fibre_length) * (1 + FEW_ELEMENTS / node->n_open[d]) * (1 + node->n_chosen[d]);
        if (cost < best_cost)
            best = d, best_cost = cost, *work = fibre_length * (double)sparse->n_cells;
    }
    return best;
}

/* The dimension in which to branch on sparse cells, or -1 if a dense tensor is better. */
static int sparse_dimension(pt_walker *walker, const pt_sparse *sparse) {
    const pt_patterns *problem = walker->problem;
    const pt_node *node = sparse->node;
    double bytes = dense_bytes(problem, node);
    double per_cell = bytes / ((double)sparse->n_cells + 1);
    bool bitsets = pt_bitset_dimension(problem, node) >= 0;
    bool huge =
        (bytes > HUGE_BYTES && per_cell > MOST_BYTES_PER_CELL) || must_stay_sparse(problem, node);
    bool good = bitsets ? bytes <= TINY_BITSET_BYTES || per_cell <= GOOD_BITSET_BYTES_PER_CELL
                        : bytes <= TINY_BYTES || per_cell <= GOOD_BYTES_PER_CELL;
    /* The children of a matrix may have a kernel of their own. */
    bool matrix = is_plain_matrix(problem) && !looking_ahead_pays(problem, sparse);
    if (node->owed && (huge || matrix))
        return node->owed_dim;
    if (!huge && (problem->forced_paths & (PT_GO_DENSE | PT_START_SPARSE) || (good && !matrix)))
        return -1;
    int items = has_tiles(problem, node) ? pt_item_dimension(node) : -1;
    if (items >= 0 && node->n_open[items] && node->n_open[items] < node->space->size[items])
        return items;
    double work = INFINITY;
    int best = cheapest_by_overlap(walker, sparse, &work);
    if (!huge)
        return (matrix || work < bytes) && (!node->owed || best == node->owed_dim) ? best : -1;
    if (best >= 0)
        return best;
    /* Nothing prunes yet, so grow the smallest pattern until something does. */
    for (int d = 0; d < node->space->n_dims; d++)
        if (node->n_open[d] && (best < 0 || node->n_chosen[d] < node->n_chosen[best]))
            best = d;
    return best;
}

/* In the middle half of a long series, the element after the place that fewest labels can bridge.
 * Returns 0 if the series is not worth cutting. */
static int32_t find_cut(const pt_patterns *problem, const pt_node *node, int d) {
    const int32_t *reach = problem->query->reach[d], *ids = node->space->ids[d];
    int32_t n = node->n_open[d], best = 0;
    if (!reach || node->n_chosen[d] || node->owed ||
        n < (problem->forced_paths & PT_START_SPARSE ? 2 : LONG_SERIES))
        return 0;
    int64_t best_cost = INT64_MAX;
    for (int32_t e = (n + 3) / 4, end = e; e <= n - (n + 3) / 4; e++) {
        for (end = end < e ? e : end; end < n && ids[end] <= reach[ids[e - 1]];)
            end++;
        int64_t cost = (int64_t)(end - e) * n + abs(e - n / 2);
        if (cost < best_cost && end - e <= (n + 3) / 4)
            best = e, best_cost = cost;
    }
    return best;
}

pt_plan pt_plan_for(pt_walker *walker, const pt_sparse *sparse) {
    const pt_patterns *problem = walker->problem;
    pt_plan plan = {pt_matrix_solver(problem, sparse), -1, 0};
    if (plan.solver)
        return plan;
    plan.dim = sparse_dimension(walker, sparse);
    for (int d = 0; d < problem->n_dims; d++)
        if ((plan.dim < 0 || plan.dim == d) && (plan.cut = find_cut(problem, sparse->node, d)))
            return (pt_plan){NULL, d, plan.cut};
    if (plan.dim < 0)
        plan.solver = pt_bitset_dimension(problem, sparse->node) >= 0 ? problem->search_boolean
                                                                      : problem->search_lanes;
    return plan;
}
