/* The search of a dense tensor. A large node recomputes its bounds each time that it is refined. A
 * small one goes on with counters, in small.lanes.c or packed.lanes.c. */
#include "patterns/dense/dense.h"

/* Also adds each element's load to its priority. */
static bool examine_span(pt_walker *walker, const pt_dense *dense, pt_node *node,
                         float *priorities) {
    pt_mark mark = pt_arena_mark(walker->arena);
    int32_t *spans[PT_MAX_DIMS];
    vec *loads[PT_MAX_DIMS];
    for (int d = 0; d < dense->n_dims; d++) {
        spans[d] = PT_TAKE(walker->arena, int32_t, pt_span_size(node, d));
        loads[d] = PT_TAKE(walker->arena, vec, blocks_for(node->space->size[d]));
        pt_list_span(node, d, spans[d]);
    }
    bool alive = pt_examine_span(walker, dense, node, spans, loads, true);
    for (int d = 0; d < dense->n_dims && alive; d++)
        for (int32_t i = 0; i < pt_span_size(node, d); i++)
            priorities[64 * (size_t)node->space->first_word[d] + (size_t)spans[d][i]] +=
                (float)((lane *)loads[d])[spans[d][i]];
    pt_arena_release(walker->arena, mark);
    return alive;
}

/* Counters beat looking ahead when there are few elements, and few ways to meet the deficits. */
static bool is_small(const pt_patterns *problem, const pt_node *node) {
    int64_t n_live = 0;
    float log_ways = 0;
    for (int d = 0; d < node->space->n_dims; d++) {
        int32_t count = pt_count_live(node, d);
        n_live += count;
        if (pt_owns_sets(node->space, d))
            log_ways += pt_log_ways(problem, node->n_open[d], pt_deficit(node, d));
    }
    return !node->required && !(problem->forced_paths & PT_STAY_LARGE) &&
           n_live <= SMALL_ELEMENTS &&
           log_ways <= (node->space->n_dims < 4 ? SMALL_LOG_WAYS : SMALL_LOG_WAYS_DEEP);
}

static bool can_pack(const pt_space *space) {
    for (int d = 0; d < space->n_dims; d++)
        if (space->twin[d] != d)
            return false;
    return space->n_dims <= 3;
}

/* True if a slice of the span has too many cells for packed counters, which must not. */
static bool could_saturate(const pt_dense *dense, const pt_node *node) {
    int64_t volume = 1, shortest = INT32_MAX;
    for (int d = 0; d < dense->n_dims; d++) {
        volume *= pt_span_size(node, d);
        shortest = pt_span_size(node, d) < shortest ? pt_span_size(node, d) : shortest;
    }
    return volume * dense->full > pt_saturated_product(shortest, CAP);
}

static bool has_spare_blocks(const pt_node *node) {
    for (int d = 0; d < node->space->n_dims; d++)
        if (blocks_for(pt_count_live(node, d)) < blocks_for(node->space->size[d]))
            return true;
    return false;
}

static bool refine(pt_walker *walker, pt_visit *visit) {
    pt_level *level = &visit->level;
    const pt_dense *dense = visit->tensor;
    if (!level->priorities)
        level->priorities = PT_TAKE(walker->arena, float, 64 * (size_t)level->node->space->n_words);
    if (!pt_propagate(walker, level->node) ||
        !pt_apply_bounds(walker, dense, level->node, visit->branched_dim, level->priorities) ||
        !pt_apply_limits(walker, level->node) ||
        !examine_span(walker, dense, level->node, level->priorities) ||
        !pt_apply_limits(walker, level->node))
        return false;
    bool packs = can_pack(level->node->space);
    if (is_small(walker->problem, level->node) && !(packs && could_saturate(dense, level->node))) {
        if (packs) {
            pt_search_packed(walker, dense, level->node);
            return false;
        }
        if (has_spare_blocks(level->node))
            pt_compact_dense(walker, visit);
        pt_search_small(walker, visit->tensor, level->node);
        return false;
    }
    double n_vectors = pt_compact_vectors(level->node);
    if (DENSE_LEAST_SHRINK * n_vectors <= (double)dense->n_vectors &&
        (double)(walker->work - visit->entered_at) > DENSE_WORK_PER_COPY * n_vectors)
        pt_compact_dense(walker, visit);
    return true;
}

void PT_ISA_NAME(pt_search_dense)(pt_walker *walker, const pt_sparse *sparse) {
    const pt_dense *dense = pt_densify(walker, sparse);
    pt_explore(walker, refine, (pt_visit){{.node = sparse->node}, dense, -1, walker->work});
}
