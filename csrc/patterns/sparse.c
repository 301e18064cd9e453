/* Branching on sparse cells, until a subtree is better off in a dense tensor. */
#include "patterns/sparse.h"

/* A path down the tree holds at most this many times the root's cells, or the second figure. */
enum { MOST_HELD = 3, ALWAYS_HELD = 1 << 22 };

static void search(pt_walker *walker, pt_sparse *sparse);

pt_sparse pt_new_sparse(pt_arena *arena, pt_node *node, int n_dims, int64_t capacity) {
    pt_sparse sparse = {node, .degrees = PT_TAKE(arena, int32_t, capacity)};
    for (int d = 0; d < n_dims; d++)
        sparse.at[d] = PT_TAKE(arena, int32_t, capacity);
    return sparse;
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

/* Copies the cells whose elements are all live. `from` and `to` may be the same. */
static void copy_live_cells(pt_walker *walker, const pt_sparse *from, const int32_t *cells,
                            int64_t n_cells, pt_sparse *to) {
    int n_dims = to->node->space->n_dims;
    pt_side sides[PT_MAX_DIMS];
    for (int d = 0; d < n_dims; d++)
        sides[d] = pt_side_of(to->node, d);
    for (int64_t i = 0; i < n_cells; i++) {
        int64_t c = cells ? cells[i] : i;
        bool live = true;
        for (int d = 0; d < n_dims; d++)
            live &= pt_is_live(sides[d], to->at[d][to->n_cells] = from->at[d][c]);
        to->degrees[to->n_cells] = from->degrees[c];
        to->n_cells += live;
        pt_spend_on_cell(walker, i, 5);
    }
    pt_spend_on_rest(walker, n_cells, 5);
}

/* A summary of the node's roles, which any deduction changes. */
static int64_t freedom(const pt_node *node) {
    int64_t count = 0;
    for (int d = 0; d < node->space->n_dims; d++)
        count += (int64_t)pt_count_live(node, d) + node->n_open[d] - node->least[d];
    return count;
}

/* Leaves a compact tensor, in which every element is live. */
static bool settle(pt_walker *walker, pt_sparse *sparse) {
    enum { MOST_ROUNDS = 3 };
    for (int round = 1;; round++) {
        int32_t *origins[PT_MAX_DIMS];
        if (!pt_peel(walker, sparse))
            return false;
        pt_compact_sparse(walker, sparse, origins);
        if (round == MOST_ROUNDS)
            return !sparse->node->owed || pt_can_pay(sparse->node);
        int64_t before = freedom(sparse->node);
        if (!pt_deduce(walker, sparse->node))
            return false;
        if (freedom(sparse->node) == before)
            return true;
        pt_sparse whole = *sparse;
        sparse->n_cells = 0;
        copy_live_cells(walker, &whole, NULL, whole.n_cells, sparse);
    }
}

/* The span's sum of degrees if its slices in this dimension are all within epsilon, or else -1. */
static double sum_if_within(pt_walker *walker, const pt_sparse *sparse, int d, int first_twin) {
    const pt_space *space = sparse->node->space;
    int64_t full = PT_FULL_DEGREE;
    int looped = space->twin[d] != d ? space->twin[d] : first_twin; /* less the self-loops */
    for (int j = 0; j < space->n_dims; j++)
        full = pt_saturated_product(full, j == d ? 1 : space->n_rows[j] - (j == looped));
    if (full - PT_FULL_DEGREE * (sparse->n_cells / space->n_rows[d] + 1) >
        walker->query->epsilon[d])
        return -1;
    pt_mark mark = pt_arena_mark(walker->arena);
    int64_t *sums = PT_ZEROS(walker->arena, int64_t, space->size[d]);
    for (int64_t c = 0; c < sparse->n_cells; c++) {
        bool in_span = true;
        for (int j = 0; j < space->n_dims; j++)
            in_span &= sparse->at[j][c] < space->n_rows[j];
        sums[sparse->at[d][c]] += in_span ? sparse->degrees[c] : 0;
        pt_spend_on_cell(walker, c, 4);
    }
    double sum = 0;
    for (int32_t e = 0; e < space->n_rows[d] && sum >= 0; e++)
        sum = full - sums[e] <= walker->query->epsilon[d] ? sum + (double)sums[e] : -1;
    pt_arena_release(walker->arena, mark);
    return sum;
}

/* The density of a compact node's span if that is a connected pattern, or else -1. */
static double density_if_connected(pt_walker *walker, const pt_sparse *sparse) {
    const pt_space *space = sparse->node->space;
    double n_cells = 1, sum = pt_span_has_shape(walker->query, sparse->node) ? 0 : -1;
    int first_twin = -1;
    for (int d = 0; d < space->n_dims; d++) {
        n_cells *= space->n_rows[d];
        first_twin = space->twin[d] > d ? d : first_twin;
    }
    for (int d = 0; d < space->n_dims && sum >= 0; d++)
        sum = sum_if_within(walker, sparse, d, first_twin);
    double n_loops = first_twin < 0 ? 0 : n_cells / space->n_rows[first_twin];
    return sum < 0 ? -1 : (sum + n_loops * PT_FULL_DEGREE) / (PT_FULL_DEGREE * n_cells);
}

/* A connected span holds all of the node's other patterns, so it is the only one left. True if it
 * has been emitted, which takes that no element is excluded. */
static bool take_connected_span(pt_walker *walker, const pt_sparse *sparse, double density) {
    pt_node *node = sparse->node;
    uint64_t any_excluded = 0;
    for (int32_t w = 0; w < node->space->n_words; w++) {
        node->chosen[w] |= node->open[w];
        node->open[w] = 0;
        any_excluded |= node->excluded[w];
    }
    for (int d = 0; d < node->space->n_dims; d++)
        pt_recount(node, d);
    if (!any_excluded)
        pt_emit_span(walker, node, density);
    return !any_excluded;
}

static void visit_child(pt_walker *walker, pt_level *level, pt_nursery *nursery, int32_t element,
                        int32_t n_left) {
    pt_mark mark = pt_arena_mark(walker->arena);
    pt_sparse child = pt_make_child(nursery, element);
    double share = level->node->share / n_left;
    level->node->share -= share;
    pt_exclude(level->node, level->dim, element);
    pt_push_level(walker, level);
    if (child.node) {
        int64_t n_cells = child.n_cells;
        child.node->share = share;
        walker->held_cells += n_cells;
        if (walker->depth >= PT_MAX_DEPTH ||
            walker->held_cells > MOST_HELD * walker->problem->root.n_cells + ALWAYS_HELD)
            pt_unwind(walker, child.node);
        else
            search(walker, &child);
        walker->held_cells -= n_cells;
    } else {
        pt_advance(walker->worker, share);
    }
    walker->depth--;
    pt_arena_release(walker->arena, mark);
}

/* Visits the children in one dimension. True if the node still stands for the patterns that take
 * none of its open elements there. */
static bool branch(pt_walker *walker, pt_sparse *sparse, int d) {
    pt_node *node = sparse->node;
    pt_side side = pt_side_of(node, d);
    pt_mark mark = pt_arena_mark(walker->arena);
    const pt_index *index = pt_new_index(walker, walker->arena, sparse, d);
    pt_nursery *nursery = pt_new_nursery(walker, sparse, index);
    float *priorities = PT_TAKE(walker->arena, float, 64 * (size_t)node->space->n_words);
    for (int32_t i = 0; i < index->n_ordered; i++)
        priorities[64 * (size_t)node->space->first_word[d] + (size_t)index->order[i]] = (float)-i;
    pt_level level = {node, d, priorities, PT_TAKE(walker->arena, uint64_t, side.n_words),
                      .end = 0};
    for (int32_t i = 0; i < index->n_ordered && !level.given; i++) {
        size_t e = (size_t)index->order[i];
        if (pt_has_bit(side.open, e) && (!node->owed || pt_has_bit(node->owed, e)))
            visit_child(walker, &level, nursery, (int32_t)e, node->n_open[d] + 1);
    }
    pt_arena_release(walker->arena, mark);
    return !level.given && !node->owed;
}

static void search(pt_walker *walker, pt_sparse *sparse) {
    while (settle(walker, sparse)) {
        int d = pt_sparse_dimension(walker, sparse);
        if (d < 0) {
            const pt_patterns *problem = walker->problem;
            if (pt_bitset_dimension(problem, sparse->node) >= 0)
                problem->search_boolean(walker, sparse);
            else
                (problem->wide ? problem->search_wide : problem->search_narrow)(walker, sparse);
            return;
        }
        double density = density_if_connected(walker, sparse);
        if (density >= 0 ? take_connected_span(walker, sparse, density)
                         : !branch(walker, sparse, d))
            break;
    }
    pt_advance(walker->worker, sparse->node->share);
}

static void search_range(pt_walker *walker, int32_t start, int32_t end, double share) {
    const pt_index *index = walker->problem->root_index;
    pt_sparse root = walker->problem->root;
    root.node = pt_copy_node(walker->arena, root.node);
    root.node->share = share;
    double density = start ? -1 : density_if_connected(walker, &root);
    if (density >= 0 && take_connected_span(walker, &root, density))
        return;
    for (int32_t i = 0; i < start; i++)
        pt_exclude(root.node, index->dim, index->order[i]);
    pt_nursery *nursery = pt_new_nursery(walker, &root, index);
    pt_spend(walker, 64 * (int64_t)root.node->space->n_words);
    pt_level level = {root.node, index->dim, .next = start, .end = end};
    while (level.next < level.end) {
        int32_t n_left = level.end - level.next;
        visit_child(walker, &level, nursery, index->order[level.next++], n_left);
    }
}

void pt_search_task(pt_walker *walker, pt_task task) {
    int32_t start, end;
    if (pt_read_range(walker, task, &start, &end)) {
        search_range(walker, start, end, task.share);
        return;
    }
    const pt_sparse *root = &walker->problem->root;
    const pt_index *index = walker->problem->root_index;
    pt_node *node = pt_read_task(walker, task);
    pt_sparse sparse = pt_new_sparse(walker->arena, node, node->space->n_dims, root->n_cells);
    if (index) {
        pt_side side = pt_side_of(node, index->dim);
        PT_FOR_BITS (e, w, side.n_words, pt_live_word(side, w))
            copy_live_cells(walker, root, index->slice_cells + index->slice_starts[e],
                            index->slice_starts[e + 1] - index->slice_starts[e], &sparse);
    } else {
        copy_live_cells(walker, root, NULL, root->n_cells, &sparse);
    }
    search(walker, &sparse);
}
