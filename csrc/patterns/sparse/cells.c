/* Copying and compacting listed cells. */
#include "patterns/sparse/sparse.h"
#include "runtime/parallel.h"

pt_sparse pt_new_sparse(pt_arena *arena, pt_node *node, int n_dims, int64_t capacity) {
    pt_sparse sparse = {node, .degrees = PT_TAKE(arena, int32_t, capacity)};
    for (int d = 0; d < n_dims; d++)
        sparse.at[d] = PT_TAKE(arena, int32_t, capacity);
    return sparse;
}

void pt_flag_live(pt_walker *walker, const pt_node *node, int d, uint8_t *live) {
    pt_side side = pt_side_of(node, d);
    memset(live, 0, (size_t)node->space->size[d]);
    PT_FOR_BITS (e, w, side.n_words, pt_live_word(side, w))
        live[e] = 1;
    pt_spend(walker, side.n_words + pt_span_size(node, d));
}

void pt_copy_live_cells(pt_walker *walker, const pt_sparse *from, pt_sparse *to) {
    const pt_space *space = to->node->space;
    pt_mark mark = pt_arena_mark(walker->arena);
    for (int d = 0; d < space->n_dims; d += 2) { /* a pass tests two dimensions */
        pt_cell_filter filter = {0, {d, d + 1 < space->n_dims ? d + 1 : d}, {NULL}};
        bool all_live = true;
        for (int i = 0; i < 2; i++)
            all_live &= pt_count_live(to->node, filter.dims[i]) == space->size[filter.dims[i]];
        if (all_live && from == to)
            continue;
        for (int i = 0; i < 2; i++) {
            uint8_t *live = PT_TAKE(walker->arena, uint8_t, space->size[filter.dims[i]]);
            pt_flag_live(walker, to->node, filter.dims[i], live);
            filter.live[i] = live;
        }
        int64_t n_kept = 0;
        for (int64_t start = 0, end; start < from->n_cells; start = end) {
            end = pt_report_cells(walker, start, from->n_cells, 2);
            n_kept = pt_passes()->filter(&filter, from, start, end, to, n_kept, NULL);
        }
        to->n_cells = n_kept;
        from = to;
    }
    pt_arena_release(walker->arena, mark);
}

pt_sparse pt_with_cells(pt_walker *walker, pt_arena *arena, const pt_sparse *parent,
                        pt_node *node) {
    int n_dims = node->space->n_dims;
    pt_sparse child = pt_new_sparse(arena, node, n_dims, parent->n_cells << parent->one_way);
    pt_copy_live_cells(walker, parent, &child);
    for (int d = 0; d <= n_dims && parent->one_way; d++) {
        int32_t *reversed = (d < n_dims ? child.at[d] : child.degrees) + child.n_cells;
        const int32_t *listed = d < n_dims ? child.at[node->space->twin[d]] : child.degrees;
        PT_FOR_CELLS (c, walker, child.n_cells, 1)
            reversed[c] = listed[c];
    }
    child.n_cells <<= parent->one_way;
    return child;
}

typedef struct {
    int32_t *elements;
    const int32_t *numbers;
} renumbering;

static void renumber(pt_worker *worker, void *context, int64_t start, int64_t end) {
    renumbering r = *(const renumbering *)context;
    pt_passes()->renumber(r.elements + start, end - start, r.numbers);
    pt_tick(worker, end - start);
}

void pt_compact_sparse(pt_walker *walker, pt_sparse *sparse) {
    int32_t *origins[PT_MAX_DIMS];
    const pt_space *old = sparse->node->space;
    sparse->node = pt_compact_node(walker->arena, sparse->node, origins, false);
    for (int d = 0; d < old->n_dims; d++) {
        pt_mark mark = pt_arena_mark(walker->arena);
        int32_t *numbers = PT_TAKE(walker->arena, int32_t, old->size[d]), moved = 0;
        for (int32_t e = 0; e < sparse->node->space->size[d]; e++) {
            numbers[origins[d][e]] = e;
            moved |= origins[d][e] ^ e;
        }
        if (moved)
            pt_for_ranges(walker->worker, renumber, &(renumbering){sparse->at[d], numbers},
                          sparse->n_cells, CELLS_PER_THREAD);
        pt_arena_release(walker->arena, mark);
    }
}
