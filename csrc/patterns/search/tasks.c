/* Subtrees as tasks, for other threads or processes.
 *
 * A task names a node by ids, so it does not depend on the heuristics that reached it. Its words
 * are the dimension of the required elements or REQUIRES_NOTHING; then the chosen, open and
 * excluded ids of each dimension but a second twin; then any required ids. Each list starts with
 * its length.
 *
 * The root of a sparse search has too many elements for that. Its tasks are RANGE, a start and an
 * end among the ranks of its index, counted from the highest.
 */
#include "patterns/search/walker.h"

#include <stdlib.h>

enum { REQUIRES_NOTHING = -1, RANGE = -2 };

static int32_t *write_ids(int32_t *out, pt_side side, const uint64_t *bits, const uint64_t *mask) {
    int32_t *length = out++;
    PT_FOR_BITS (e, w, side.n_words, bits[w] & mask[w])
        *out++ = side.ids[e];
    *length = (int32_t)(out - length - 1);
    return out;
}

void pt_give_node(pt_walker *walker, pt_node *node) {
    const pt_space *space = node->space;
    assert(pt_node_is_valid(node));
    if (walker->warm_start_until)
        return;
    pt_mark mark = pt_arena_mark(walker->arena);
    int32_t *words =
        PT_TAKE(walker->arena, int32_t, 128 * (size_t)space->n_words + 4 * PT_MAX_DIMS);
    int32_t *out = words;
    *out++ = node->required ? node->required_dim : REQUIRES_NOTHING;
    for (int d = 0; d < space->n_dims; d++) {
        pt_side side = pt_side_of(node, d);
        const uint64_t *roles[] = {side.chosen, side.open, side.excluded};
        for (int r = 0; r < 3 && pt_owns_sets(space, d); r++)
            out = write_ids(out, side, roles[r], roles[r]);
    }
    if (node->required) {
        pt_side side = pt_side_of(node, node->required_dim);
        out = write_ids(out, side, node->required, side.open);
    }
    pt_give(walker->worker, (pt_task){words, out - words, node->share});
    node->share = 0;
    pt_arena_release(walker->arena, mark);
}

static void give_range(pt_walker *walker, pt_level *level, int32_t start) {
    double share = level->node->share * (level->end - start) / (level->end - level->next);
    pt_give(walker->worker, (pt_task){(int32_t[]){RANGE, start, level->end}, 3, share});
    level->node->share -= share;
    level->end = start;
    level->given = start == level->next;
}

static void give_level(pt_walker *walker, pt_level *level) {
    if (level->next < level->end) {
        give_range(walker, level, level->next);
    } else if (!level->end) {
        pt_mark mark = pt_arena_mark(walker->arena);
        pt_node *node = level->make_node ? level->make_node(walker, level) : level->node;
        if (pt_apply_limits(walker, node))
            pt_give_node(walker, node);
        pt_arena_release(walker->arena, mark);
    }
    level->given = true;
}

static int compare_descending(const void *a, const void *b) {
    float left = *(const float *)a, right = *(const float *)b;
    return (left < right) - (left > right);
}

/* Keeps the children that would come first, by requiring one of their elements, and gives away the
 * node that excludes those. */
static bool halve_level(pt_walker *walker, pt_level *level) {
    pt_node *node = level->node;
    int d = level->dim;
    pt_side side = pt_side_of(node, d);
    const float *priorities = level->priorities + 64 * (size_t)node->space->first_word[d];
    const uint64_t *left = node->required ? node->required : side.open;
    pt_mark mark = pt_arena_mark(walker->arena);
    float *sorted = PT_TAKE(walker->arena, float, node->n_open[d]);
    int32_t count = 0;
    PT_FOR_BITS (e, w, side.n_words, side.open[w] & left[w])
        sorted[count++] = priorities[e];
    /* Children that leave too few elements for the deficit are empty. */
    int32_t n_useful = node->n_open[d] - pt_deficit(node, d) + 1;
    int32_t n_kept = (count < n_useful ? count : n_useful) / 2;
    if (2 * n_kept >= LEAST_TO_HALVE) {
        qsort(sorted, (size_t)count, sizeof *sorted, compare_descending);
        float last = sorted[n_kept - 1];
        int32_t n_ties = 0;
        for (int32_t i = 0; i < n_kept; i++)
            n_ties += sorted[i] == last;
        pt_node *rest = pt_copy_node(walker->arena, node);
        rest->required = node->required;
        rest->share = node->share /= 2;
        PT_FOR_BITS (e, w, side.n_words, side.open[w] & left[w])
            if (priorities[e] > last || (priorities[e] == last && n_ties-- > 0))
                pt_exclude(rest, d, e);
        pt_give_node(walker, rest);
        for (int32_t w = 0; w < side.n_words; w++)
            level->spare[w] = side.open[w] & ~pt_side_of(rest, d).open[w];
        node->required = level->spare;
        node->required_dim = d;
    }
    pt_arena_release(walker->arena, mark);
    return 2 * n_kept >= LEAST_TO_HALVE;
}

void pt_share_work(pt_walker *walker) {
    for (int32_t i = 0; i < walker->depth; i++) {
        pt_level *level = walker->levels[i];
        while (!level->given) {
            if (!pt_should_share(walker))
                return;
            if (level->end - level->next >= LEAST_TO_HALVE)
                give_range(walker, level, level->next + (level->end - level->next) / 2);
            else if (walker->warm_start_until ||
                     !(level->priorities ? halve_level(walker, level)
                                         : level->halve && level->halve(walker, level)))
                give_level(walker, level);
        }
    }
}

void pt_give_all(pt_walker *walker, pt_node *node) {
    for (int32_t i = 0; i < walker->depth; i++)
        if (!walker->levels[i]->given)
            give_level(walker, walker->levels[i]);
    pt_give_node(walker, node);
}

/* Tasks may come from a file, so each word is checked. */
static void require(pt_walker *walker, bool condition) {
    if (!condition)
        pt_fail(walker->worker, PT_PAST_LIMIT, PT_BAD_TASK);
}

static int32_t read_word(pt_walker *walker, pt_task *task, int32_t lowest, int32_t highest) {
    require(walker, task->n_words > 0 && *task->words >= lowest && *task->words <= highest);
    task->n_words--;
    return *task->words++;
}

static void read_ids(pt_walker *walker, pt_task *task, int32_t size, uint64_t *bits) {
    for (int32_t left = read_word(walker, task, 0, size); left > 0; left--)
        pt_set_bit(bits, (size_t)read_word(walker, task, 0, size - 1));
}

pt_node *pt_read_task(pt_walker *walker, pt_task task) {
    const pt_node *root = walker->problem->root.node;
    const pt_space *space = root->space;
    pt_node *node = task.n_words ? pt_new_node(walker->arena, space, root->least)
                                 : pt_copy_node(walker->arena, root);
    node->share = task.share;
    if (!task.n_words)
        return node;
    node->required_dim = read_word(walker, &task, REQUIRES_NOTHING, space->n_dims - 1);
    for (int d = 0; d < space->n_dims; d++) {
        pt_side side = pt_side_of(node, d);
        uint64_t *roles[] = {side.chosen, side.open, side.excluded};
        for (int r = 0; r < 3 && pt_owns_sets(space, d); r++)
            read_ids(walker, &task, space->size[d], roles[r]);
        for (int32_t w = 0; w < side.n_words; w++)
            require(walker, !(side.chosen[w] & side.open[w]) &&
                                !(pt_span_word(side, w) & side.excluded[w]));
        pt_recount(node, d);
    }
    if (node->required_dim != REQUIRES_NOTHING) {
        node->required =
            PT_ZEROS(walker->arena, uint64_t, pt_side_of(node, node->required_dim).n_words);
        read_ids(walker, &task, space->size[node->required_dim], node->required);
    }
    require(walker, !task.n_words);
    return node;
}

bool pt_read_range(pt_walker *walker, pt_task task, int32_t n_ranks, int32_t *start, int32_t *end) {
    if (task.n_words && task.words[0] != RANGE)
        return false;
    *start = 0;
    *end = n_ranks;
    if (task.n_words) {
        read_word(walker, &task, RANGE, RANGE);
        *start = read_word(walker, &task, 0, *end);
        *end = read_word(walker, &task, *start, *end);
    }
    return true;
}
