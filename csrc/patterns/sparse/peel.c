/* Peeling: dropping elements whose slices hold too little data for the smallest wanted pattern.
 *
 * Any part of a connected pattern is connected. So a pattern, or its extension by an excluded
 * element, holds a connected box of exactly the least sizes around each of its elements, and that
 * box's cells are among the slice's.
 */
#include "patterns/search/goal.h"
#include "patterns/sparse/sparse.h"
#include "runtime/isa.h"
#include "runtime/parallel.h"

PT_ISA_DECLARE(pt_link_peeler, pt_peel_links);

enum { EXCLUDED_SHIFT = PT_MAX_DIMS };

/* Each part of the cells shrinks in place. They are joined only at the end. */
typedef struct {
    int64_t start, end;
    int64_t *sums;
} cell_range;

typedef struct {
    pt_walker *walker;
    pt_sparse *sparse;
    /* For each cell, a bit for each dimension where it is chosen, then for each where it is
     * excluded. NULL if all elements are open. */
    uint32_t *marks;
    int32_t n_ranges;
    cell_range *ranges;
    /* The next pass applies the filter, unless that is empty. It then sums as in pt_needed_by_part,
     * unless `summed_dim` is -1. */
    pt_cell_filter filter;
    uint8_t *live;
    int summed_dim, part;
} peeler;

/* A lower bound on the sum of degrees of a box within a connected pattern, less this many
 * self-loops for each cell of the other dimensions. With `shared_dim`, of size 1 in `sizes`, the
 * box has two slices there, and each fibre counts for the lower of its two degrees. */
static int64_t needed_by_box(const pt_pattern_query *query, int n_dims, const int32_t *sizes,
                             int32_t n_loops, int shared_dim) {
    int64_t n_cells = 1, noise = INT64_MAX, n_absent = INT64_MAX;
    for (int d = 0; d < n_dims; d++) {
        int twin = query->twin[d];
        if (twin >= d)
            n_cells = pt_saturated_product(
                n_cells, twin == d ? sizes[d] : (int64_t)sizes[d] * sizes[twin] - n_loops);
        if (query->epsilon[d] == INT64_MAX)
            continue;
        /* The slices of any one dimension cover the box, and each has its own limit. */
        int64_t n_slices = d == shared_dim ? 2 : sizes[d];
        int64_t most = pt_saturated_product(n_slices, query->epsilon[d]);
        noise = most < noise ? most : noise;
        most = pt_saturated_product(n_slices, query->epsilon[d] / PT_FULL_DEGREE);
        n_absent = most < n_absent ? most : n_absent;
    }
    int64_t needed = pt_saturated_product(n_cells, PT_FULL_DEGREE) - noise;
    return needed > 0 ? needed : n_cells > n_absent;
}

int64_t pt_needed_by_part(const pt_pattern_query *query, const pt_node *node, int d, int part) {
    const pt_space *space = node->space;
    int32_t sizes[PT_MAX_DIMS], n_loops = 0;
    for (int j = 0; j < space->n_dims; j++)
        sizes[j] = j == d      ? 1
                   : j == part ? node->n_chosen[j]
                               : pt_least(node, j) - (j == space->twin[d]);
    for (int j = 0; j < space->n_dims; j++)
        if (space->twin[j] > j && space->twin[d] == d)
            n_loops = sizes[j] < sizes[space->twin[j]] ? sizes[j] : sizes[space->twin[j]];
    return needed_by_box(query, space->n_dims, sizes, n_loops, -1);
}

int64_t pt_needed_at_root(const pt_pattern_query *query, int32_t n_dims, int32_t d) {
    pt_space space = {.n_dims = n_dims};
    pt_node root = {.space = &space};
    memcpy(space.twin, query->twin, sizeof space.twin);
    memcpy(root.least, query->min_size, sizeof root.least);
    return pt_needed_by_part(query, &root, d, -1);
}

int64_t pt_needed_by_fibre(const pt_pattern_query *query, const pt_node *node, int d) {
    int32_t sizes[PT_MAX_DIMS];
    for (int j = 0; j < node->space->n_dims; j++)
        sizes[j] = j == d ? pt_least(node, d) - (node->space->twin[d] != d) : 1;
    return needed_by_box(query, node->space->n_dims, sizes, 0, -1);
}

/* Two slices of a pattern cover the same fibres, and 1 - min(x, y) <= (1 - x) + (1 - y). For twins
 * in a tensor, the fibres of the first slice's self-loops are left out. */
int64_t pt_needed_overlap(const pt_pattern_query *query, const pt_node *node, int d) {
    const pt_space *space = node->space;
    int32_t sizes[PT_MAX_DIMS], n_loops = 0;
    for (int j = 0; j < space->n_dims; j++) {
        sizes[j] = j == d ? 1 : pt_least(node, j) - (j == space->twin[d] && space->n_dims > 2);
        if (space->twin[j] != j && space->twin[d] == d)
            n_loops = sizes[j];
    }
    return needed_by_box(query, space->n_dims, sizes, n_loops, d);
}

static bool must_filter(const peeler *p) {
    return p->filter.least_degree || p->filter.live[0];
}

static void sum_block(const peeler *p, int64_t start, int64_t end, int64_t *sums) {
    const int32_t *at = p->sparse->at[p->summed_dim], *degrees = p->sparse->degrees;
    const uint32_t *marks = p->marks;
    uint32_t wanted = p->part < 0 ? 0 : 1u << p->part;
    uint32_t tested = wanted | ~(1u << p->summed_dim) << EXCLUDED_SHIFT;
    if (!marks)
        pt_passes()->sum_slices(p->sparse, p->summed_dim, start, end, sums);
    for (int64_t c = start; marks && c < end; c++)
        sums[at[c]] += degrees[c] & -((marks[c] & tested) == wanted);
}

static void pass_over_range(pt_worker *worker, void *context, int32_t item) {
    const peeler *p = context;
    cell_range *range = &p->ranges[item];
    bool filters = must_filter(p);
    if (p->summed_dim >= 0)
        memset(range->sums, 0,
               (size_t)p->sparse->node->space->size[p->summed_dim] * sizeof *range->sums);
    int64_t kept_end = range->start;
    for (int64_t start = range->start; start < range->end; start += PEEL_BLOCK) {
        int64_t end = start + PEEL_BLOCK < range->end ? start + PEEL_BLOCK : range->end,
                first = kept_end;
        kept_end = filters ? pt_passes()->filter(&p->filter, p->sparse, start, end, p->sparse,
                                                 first, p->marks)
                           : end;
        if (p->summed_dim >= 0)
            sum_block(p, first, kept_end, range->sums);
        pt_tick(worker, (2 + 3 * filters) * (end - start));
    }
    range->end = kept_end;
}

/* Reads the cells once, to drop those that have gone and to sum the rest. Returns the sums. */
static const int64_t *pass(peeler *p, int summed_dim, int part) {
    p->summed_dim = summed_dim, p->part = part;
    p->walker->work += 3 * p->sparse->n_cells;
    pt_for_each(p->walker->worker, pass_over_range, p, p->n_ranges);
    p->filter = (pt_cell_filter){0};
    p->sparse->n_cells = 0;
    for (int32_t r = 0; r < p->n_ranges; r++) {
        p->sparse->n_cells += p->ranges[r].end - p->ranges[r].start;
        if (r && summed_dim >= 0)
            PT_FOR_CELLS (e, p->walker, p->sparse->node->space->size[summed_dim], 1)
                p->ranges[0].sums[e] += p->ranges[r].sums[e];
    }
    return p->ranges[0].sums;
}

static void join_ranges(const peeler *p) {
    int n_dims = p->sparse->node->space->n_dims;
    for (int j = 0; j <= n_dims; j++) {
        int32_t *column = j < n_dims ? p->sparse->at[j] : p->sparse->degrees;
        for (int64_t r = 1, end = p->ranges[0].end; r < p->n_ranges; r++) {
            int64_t start = p->ranges[r].start, count = p->ranges[r].end - start;
            PT_FOR_CELLS (c, p->walker, start > end ? count : 0, 1)
                column[end + c] = column[start + c];
            end += count;
        }
    }
}

static bool peel_dimension(peeler *p, int d) {
    pt_node *node = p->sparse->node;
    pt_side side = pt_side_of(node, d);
    const int64_t *epsilon = p->walker->query->epsilon;
    int twin = node->space->twin[d];
    if (p->sparse->one_way && twin < d && epsilon[twin] <= epsilon[d])
        return true; /* its twin has the same sums, and needs as much */
    for (int part = node->space->n_dims - 1; part >= -1; part--) {
        if (part == d || (part >= 0 && !node->n_chosen[part]))
            continue;
        int64_t needed = pt_needed_by_part(p->walker->query, node, d, part);
        if (!needed)
            continue;
        const int64_t *sums = pass(p, d, part);
        uint64_t any_dropped = 0;
        for (int32_t w = 0; w < side.n_words; w++) {
            int32_t n = node->space->size[d] - 64 * w < 64 ? node->space->size[d] - 64 * w : 64;
            uint64_t poor = 0;
            for (int32_t i = 0; i < n; i++)
                poor |= (uint64_t)(sums[64 * w + i] < needed) << i;
            /* A chosen twin's part holds its own self-loop, which `needed` did not allow for. */
            if (poor & side.chosen[w] && part != twin)
                return false;
            any_dropped |= poor & (side.open[w] | side.excluded[w]);
            side.open[w] &= ~poor;
            side.excluded[w] &= ~poor;
        }
        if (!any_dropped)
            continue;
        pt_recount(node, d);
        if (pt_span_size(node, d) < node->least[d])
            return false;
        pt_flag_live(p->walker, node, d, p->live);
        p->filter = (pt_cell_filter){0, {d, twin}, {p->live, p->live}};
    }
    return true;
}

static uint32_t *mark_cells(pt_walker *walker, const pt_sparse *sparse) {
    const pt_node *node = sparse->node;
    uint64_t any = 0;
    for (int32_t w = 0; w < node->space->n_words; w++)
        any |= node->chosen[w] | node->excluded[w];
    if (!any)
        return NULL;
    uint32_t *marks = PT_ZEROS(walker->arena, uint32_t, sparse->n_cells);
    for (int d = 0; d < node->space->n_dims; d++) {
        pt_side side = pt_side_of(node, d);
        PT_FOR_CELLS (c, walker, sparse->n_cells, 1) {
            size_t e = (size_t)sparse->at[d][c];
            marks[c] |= ((uint32_t)pt_has_bit(side.chosen, e) |
                         (uint32_t)pt_has_bit(side.excluded, e) << EXCLUDED_SHIFT)
                        << d;
        }
    }
    return marks;
}

static bool peel_elements(pt_walker *walker, pt_sparse *sparse, int32_t least_degree) {
    const pt_space *space = sparse->node->space;
    int longest = 0; /* has the thinnest slices, so it goes first */
    int looped = 0;  /* a twin, if there are any */
    for (int d = 0; d < space->n_dims; d++) {
        if (pt_span_size(sparse->node, d) < sparse->node->least[d])
            return false;
        longest = space->size[d] > space->size[longest] ? d : longest;
        looped = space->twin[d] != d ? d : looped;
    }
    pt_mark mark = pt_arena_mark(walker->arena);
    int64_t n_cells = sparse->n_cells, size = space->size[longest];
    int64_t n_ranges = 1 + n_cells / (CELLS_PER_THREAD + CELLS_PER_SUM * size);
    n_ranges = n_ranges < pt_n_workers(walker->worker) ? n_ranges : pt_n_workers(walker->worker);
    peeler p = {walker,
                sparse,
                mark_cells(walker, sparse),
                (int32_t)n_ranges,
                PT_TAKE(walker->arena, cell_range, n_ranges),
                {least_degree, {looped, space->twin[looped]}, {NULL}},
                .live = PT_TAKE(walker->arena, uint8_t, size)};
    for (int64_t r = 0; r < n_ranges; r++)
        p.ranges[r] = (cell_range){n_cells * r / n_ranges, n_cells * (r + 1) / n_ranges,
                                   PT_TAKE(walker->arena, int64_t, size)};
    bool alive = true;
    for (int64_t before = INT64_MAX; alive && sparse->n_cells < before - before / WORTH_A_PASS;) {
        before = sparse->n_cells;
        for (int i = 0; i < space->n_dims && alive; i++)
            alive = peel_dimension(&p, (longest + i) % space->n_dims);
        if (alive && must_filter(&p))
            pass(&p, -1, -1);
    }
    if (alive)
        join_ranges(&p);
    pt_arena_release(walker->arena, mark);
    return alive;
}

bool pt_peel(pt_walker *walker, pt_sparse *sparse, int32_t least_degree) {
    pt_link_peeler *peel_links = PT_ISA_CHOOSE(pt_peel_links);
    for (; peel_elements(walker, sparse, least_degree); least_degree = 0) {
        pt_compact_sparse(walker, sparse);
        if (!peel_links(walker, sparse))
            return true;
    }
    return false;
}
