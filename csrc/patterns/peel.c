/* Peeling: dropping elements whose slices hold too little data for the smallest wanted pattern.
 *
 * Any part of a connected pattern is connected. So a pattern, or its extension by an excluded
 * element, holds a connected box of exactly the least sizes around each of its elements, and that
 * box's cells are among the slice's.
 */
#include "patterns/judge.h"
#include "patterns/sparse.h"

enum { EXCLUDED_SHIFT = PT_MAX_DIMS };

/* Passes go on while each removes one cell in this many, so their total cost is linear. */
enum { WORTH_A_PASS = 16 };

typedef struct {
    pt_walker *walker;
    pt_sparse *sparse;
    /* For each cell, a bit for each dimension where it is chosen, then for each where it is
     * excluded. NULL if all elements are open. */
    uint32_t *marks;
    int64_t *sums;
} peeler;

int64_t pt_needed_degree(const pt_pattern_query *query, int n_dims, const int32_t *sizes,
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
    return pt_needed_degree(query, space->n_dims, sizes, n_loops, -1);
}

int64_t pt_needed_at_root(const pt_pattern_query *query, int32_t n_dims, int32_t d) {
    pt_space space = {.n_dims = n_dims};
    pt_node root = {.space = &space};
    memcpy(space.twin, query->twin, sizeof space.twin);
    memcpy(root.least, query->min_size, sizeof root.least);
    return pt_needed_by_part(query, &root, d, -1);
}

/* Two slices of a pattern cover the same fibres, and 1 - min(x, y) <= (1 - x) + (1 - y). For twins,
 * the first slice's self-loop is left out. */
int64_t pt_needed_overlap(const pt_pattern_query *query, const pt_node *node, int d) {
    const pt_space *space = node->space;
    int32_t sizes[PT_MAX_DIMS], n_loops = 0;
    for (int j = 0; j < space->n_dims; j++) {
        sizes[j] = j == d ? 1 : pt_least(node, j) - (j == space->twin[d]);
        if (space->twin[j] != j && space->twin[d] == d)
            n_loops = sizes[j];
    }
    return pt_needed_degree(query, space->n_dims, sizes, n_loops, d);
}

static void sum_slices(const peeler *p, int d, int part) {
    const pt_sparse *sparse = p->sparse;
    const int32_t *at = sparse->at[d], *degrees = sparse->degrees;
    int64_t *sums = p->sums, n_cells = sparse->n_cells;
    memset(sums, 0, (size_t)sparse->node->space->size[d] * sizeof *sums);
    uint32_t wanted = part < 0 ? 0 : 1u << part;
    uint32_t tested = wanted | (0xffffu ^ 1u << d) << EXCLUDED_SHIFT;
    PT_FOR_CELLS (c, p->walker, n_cells, 2)
        sums[at[c]] += !p->marks || (p->marks[c] & tested) == wanted ? degrees[c] : 0;
}

static void keep_live_cells(peeler *p, int d) {
    enum { BLOCK = 1024 }; /* cells, whose columns then stay in the nearest cache */
    pt_sparse *sparse = p->sparse;
    pt_side side = pt_side_of(sparse->node, d);
    int n_dims = sparse->node->space->n_dims;
    int64_t n_kept = 0;
    for (int64_t start = 0; start < sparse->n_cells; start += BLOCK) {
        int32_t kept[BLOCK], n = 0;
        int64_t end = start + BLOCK < sparse->n_cells ? start + BLOCK : sparse->n_cells;
        for (int64_t c = start; c < end; c++) {
            kept[n] = (int32_t)c;
            n += pt_is_live(side, sparse->at[d][c]);
        }
        for (int j = 0; j < n_dims + 1 + !!p->marks; j++) {
            int32_t *column = j < n_dims    ? sparse->at[j]
                              : j == n_dims ? sparse->degrees
                                            : (int32_t *)p->marks;
            for (int32_t i = 0; i < n; i++)
                column[n_kept + i] = column[kept[i]];
        }
        n_kept += n;
        pt_spend(p->walker, 2 * (end - start) + n * n_dims);
    }
    sparse->n_cells = n_kept;
}

static bool peel_dimension(peeler *p, int d) {
    pt_node *node = p->sparse->node;
    pt_side side = pt_side_of(node, d);
    for (int part = node->space->n_dims - 1; part >= -1; part--) {
        if (part == d || (part >= 0 && !node->n_chosen[part]))
            continue;
        int64_t needed = pt_needed_by_part(p->walker->query, node, d, part);
        if (!needed)
            continue;
        sum_slices(p, d, part);
        uint64_t any_dropped = 0;
        for (int32_t w = 0; w < side.n_words; w++) {
            int32_t n = node->space->size[d] - 64 * w < 64 ? node->space->size[d] - 64 * w : 64;
            uint64_t poor = 0;
            for (int32_t i = 0; i < n; i++)
                poor |= (uint64_t)(p->sums[64 * w + i] < needed) << i;
            /* A chosen twin's part holds its own self-loop, which `needed` did not allow for. */
            if (poor & side.chosen[w] && part != node->space->twin[d])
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
        keep_live_cells(p, d);
        if (node->space->twin[d] != d)
            keep_live_cells(p, node->space->twin[d]);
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

bool pt_peel(pt_walker *walker, pt_sparse *sparse) {
    const pt_space *space = sparse->node->space;
    int longest = 0; /* has the thinnest slices, so it goes first */
    for (int d = 0; d < space->n_dims; d++) {
        if (pt_span_size(sparse->node, d) < sparse->node->least[d])
            return false;
        longest = space->size[d] > space->size[longest] ? d : longest;
    }
    pt_mark mark = pt_arena_mark(walker->arena);
    peeler p = {walker, sparse, mark_cells(walker, sparse),
                PT_TAKE(walker->arena, int64_t, space->size[longest])};
    bool alive = true;
    for (int64_t before = INT64_MAX; alive && sparse->n_cells < before - before / WORTH_A_PASS;) {
        before = sparse->n_cells;
        for (int i = 0; i < space->n_dims && alive; i++)
            alive = peel_dimension(&p, (longest + i) % space->n_dims);
    }
    pt_arena_release(walker->arena, mark);
    return alive;
}

void pt_compact_sparse(pt_walker *walker, pt_sparse *sparse, int32_t **origins) {
    const pt_space *old = sparse->node->space;
    sparse->node = pt_compact_node(walker->arena, sparse->node, origins);
    for (int d = 0; d < old->n_dims; d++) {
        pt_mark mark = pt_arena_mark(walker->arena);
        int32_t *numbers = PT_TAKE(walker->arena, int32_t, old->size[d]), *at = sparse->at[d];
        for (int32_t e = 0; e < sparse->node->space->size[d]; e++)
            numbers[origins[d][e]] = e;
        PT_FOR_CELLS (c, walker, sparse->n_cells, 1)
            at[c] = numbers[at[c]];
        pt_arena_release(walker->arena, mark);
    }
}
