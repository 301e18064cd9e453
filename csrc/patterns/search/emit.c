/* From a closed pattern to a row of the result. */
#include "patterns/search/goal.h"
#include "patterns/search/packing.h"

uint32_t *pt_start_row(pt_walker *walker, const pt_node *node, const int32_t *sizes,
                       double density) {
    static const uint32_t no_lengths[PT_MAX_DIMS];
    const pt_pattern_query *query = walker->query;
    int64_t numbers[PT_PATTERN_MEASURES + PT_MAX_MEASURES], n_cells = 1, n_ids = 0;
    for (int d = 0; d < walker->problem->n_dims; d++) {
        assert(sizes[d] >= query->min_size[d]);
        if (sizes[d] > query->max_size[d])
            return NULL;
        n_ids += sizes[d];
        n_cells = pt_saturated_product(n_cells, sizes[d]);
    }
    if (n_cells < query->min_cells || n_cells > query->max_cells)
        return NULL;
    if (n_cells == INT64_MAX)
        pt_fail(walker->worker, PT_PAST_LIMIT, PT_TOO_MANY_CELLS);
    numbers[PT_PATTERN_CELLS] = n_cells;
    memcpy(&numbers[PT_PATTERN_DENSITY], &density, sizeof density);
    pt_node only_sizes;
    if (!node && query->goal.n_instructions) {
        only_sizes = (pt_node){.space = NULL};
        memcpy(only_sizes.n_chosen, sizes, (size_t)walker->problem->n_dims * sizeof *sizes);
        node = &only_sizes;
    }
    if ((walker->goal_state && !pt_accept(walker, node, numbers)) || walker->warm_start_until)
        return NULL;
    pt_spend(walker, 30 + n_ids);
    if (pt_lists_wanted(walker->worker))
        return pt_emit(walker->worker, numbers, (const uint32_t *)sizes);
    pt_emit(walker->worker, numbers, no_lengths);
    return NULL;
}

void pt_emit_span(pt_walker *walker, const pt_node *node, double density) {
    int32_t n_dims = node->space->n_dims, sizes[PT_MAX_DIMS];
    for (int d = 0; d < n_dims; d++)
        sizes[d] = pt_span_size(node, d);
    pt_mark mark = pt_arena_mark(walker->arena);
    uint64_t *span = PT_TAKE(walker->arena, uint64_t, node->space->n_words);
    uint32_t *out = pt_start_row(walker, node, sizes, density);
    for (int d = 0; out && d < n_dims; d++) {
        pt_side side = pt_side_of(node, d);
        for (int32_t w = 0; w < side.n_words; w++)
            span[w] = pt_span_word(side, w);
        out = pt_write_list(walker, d, side.ids, span, side.n_words, out);
    }
    pt_arena_release(walker->arena, mark);
}
