/* The main loop: choose an element, recurse, exclude it, repeat. */
#include "patterns/dense/branch.h"

/* The dimension that the node requires, or else the cheapest; -1 if none has an open element. */
static int pick_dimension(const pt_patterns *problem, const pt_visit *visit) {
    const pt_node *node = visit->level.node;
    if (node->required)
        return node->required_dim;
    int best = -1;
    float best_cost = INFINITY;
    for (int d = 0; d < node->space->n_dims; d++) {
        if (!node->n_open[d])
            continue;
        float cost = pt_branching_cost(problem, node, d);
        if (cost < best_cost)
            best = d, best_cost = cost;
    }
    return best;
}

static int32_t pick_element(pt_walker *walker, const pt_level *level) {
    const pt_node *node = level->node;
    pt_side side = pt_side_of(node, level->dim);
    const uint64_t *allowed = node->required ? node->required : side.open;
    if (!node->required && node->n_chosen[level->dim] && walker->query->reach[level->dim]) {
        uint64_t *near = PT_TAKE(walker->arena, uint64_t, side.n_words);
        memcpy(near, side.open, (size_t)side.n_words * sizeof *near);
        pt_keep_near(walker->query, node, level->dim, near);
        allowed = near;
    }
    /* To start a run of k, take the k-th: once that is excluded, those before it are too few. */
    int32_t n_before = pt_deficit(node, level->dim);
    bool starts_run =
        !node->n_chosen[level->dim] && pt_is_run_like(walker->problem, node, level->dim);
    const float *priorities = level->priorities + 64 * (size_t)node->space->first_word[level->dim];
    int32_t best = -1;
    PT_FOR_BITS (e, w, side.n_words, side.open[w] & allowed[w])
        if (starts_run ? n_before-- > 0 : best < 0 || priorities[e] > priorities[best])
            best = e;
    pt_spend(walker, 50 + node->n_open[level->dim] + node->space->n_words);
    return best;
}

static void visit_child(pt_walker *walker, pt_refiner *refine, pt_visit *visit) {
    pt_level *level = &visit->level;
    pt_node *node = level->node;
    pt_mark mark = pt_arena_mark(walker->arena);
    int32_t d = level->dim, element = pick_element(walker, level);
    pt_node *child = pt_copy_node(walker->arena, node);
    /* Early children have more left open, but start from noisier elements, which about evens out.
     */
    child->share /= node->n_open[d] - pt_deficit(node, d) + 1;
    node->share -= child->share;
    pt_choose(child, d, element);
    pt_exclude(node, d, element);
    pt_push_level(walker, level);
    if (walker->depth < PT_MAX_DEPTH)
        pt_explore(walker, refine, (pt_visit){{.node = child}, visit->tensor, d, walker->work});
    else
        pt_give_all(walker, child);
    walker->depth--;
    pt_arena_release(walker->arena, mark);
}

void pt_explore(pt_walker *walker, pt_refiner *refine, pt_visit visit) {
    pt_level *level = &visit.level;
    int64_t refine_at = walker->work;
    level->spare = PT_TAKE(walker->arena, uint64_t, level->node->space->n_words);
    while (!level->given) {
        assert(pt_node_is_valid(level->node));
        if (walker->work >= refine_at || !level->node->n_open[level->dim] ||
            (!level->node->required && pick_dimension(walker->problem, &visit) != level->dim)) {
            int64_t before = walker->work;
            if (!refine(walker, &visit))
                break;
            refine_at = walker->work + WORK_PER_REFINEMENT * (walker->work - before);
            visit.branched_dim = -1;
            if (!pt_apply_limits(walker, level->node))
                break;
            level->dim = pick_dimension(walker->problem, &visit);
            if (level->dim < 0) { /* the limits took what was left to branch on */
                level->dim = 0;
                refine_at = walker->work;
                continue;
            }
        }
        visit_child(walker, refine, &visit);
        if (!pt_apply_limits(walker, level->node))
            break;
    }
    pt_advance(walker->worker, level->node->share);
}
