/* Refining a large node: each one recomputes its bounds, and keeps no counters. */
#include "patterns/dense.h"

#include <stdlib.h>
static double knob(const char *name, double otherwise) {
    const char *s = getenv(name);
    return s ? atof(s) : otherwise;
}
static double K_LIVE, K_WAYS3, K_WAYS4, K_SHRINK, K_COMPACT;

static bool examine_span(pt_walker *walker, const pt_dense *dense, pt_node *node) {
    pt_mark mark = pt_arena_mark(walker->arena);
    int32_t *spans[PT_MAX_DIMS];
    vec *loads[PT_MAX_DIMS];
    for (int d = 0; d < dense->n_dims; d++) {
        spans[d] = PT_TAKE(walker->arena, int32_t, pt_span_size(node, d));
        loads[d] = PT_TAKE(walker->arena, vec, blocks_for(node->space->size[d]));
        pt_list_span(node, d, spans[d]);
    }
    bool alive = pt_examine_span(walker, dense, node, spans, loads, true);
    pt_arena_release(walker->arena, mark);
    return alive;
}

/* Counters beat looking ahead when there are few elements, and few ways to meet the deficits. */
static bool is_small(const pt_patterns *problem, const pt_node *node) {
    int32_t n_live = 0;
    float log_ways = 0;
    for (int d = 0; d < node->space->n_dims; d++) {
        int32_t count = pt_count_live(node, d);
        if (count > 64)
            return false;
        n_live += count;
        if (pt_leads(node->space, d))
            log_ways += pt_log_ways(problem, node->n_open[d], pt_deficit(node, d));
    }
    return !node->owed && !(problem->forced_paths & PT_STAY_LARGE) && n_live <= K_LIVE &&
           log_ways <= (node->space->n_dims < 4 ? K_WAYS3 : K_WAYS4);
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
    if (!pt_deduce(walker, level->node) ||
        !pt_apply_bounds(walker, dense, level->node, visit->branched_dim, level->priorities) ||
        !pt_admits(walker, level->node) || !examine_span(walker, dense, level->node) ||
        !pt_admits(walker, level->node))
        return false;
    if (is_small(walker->problem, level->node)) {
        if (has_spare_blocks(level->node))
            pt_compact_dense(walker, visit);
        pt_search_small(walker, visit->tensor, level->node);
        return false;
    }
    double n_vectors = pt_compact_vectors(level->node);
    if (K_SHRINK * n_vectors <= (double)dense->n_vectors &&
        (double)(walker->work - visit->entered_at) > K_COMPACT * n_vectors)
        pt_compact_dense(walker, visit);
    return true;
}

void PT_ISA_NAME(pt_search_dense)(pt_walker *walker, const pt_sparse *sparse) {
    if (!K_LIVE)
        K_LIVE = knob("K_LIVE", 48), K_WAYS3 = knob("K_WAYS3", 11), K_WAYS4 = knob("K_WAYS4", 7),
        K_SHRINK = knob("K_SHRINK", 1.3), K_COMPACT = knob("K_COMPACT", 3);
    const pt_dense *dense = pt_densify(walker, sparse);
    pt_explore(walker, refine, (pt_visit){{.node = sparse->node}, dense, -1, -1, walker->work});
}
