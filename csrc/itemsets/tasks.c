/* Subtrees as tasks, for other threads or processes.
 *
 * A task has four words for each level down to a node: the number of branches, the one taken, the
 * code of the element that it adds, and the least count of the candidates that it was opened with.
 * Then come the end, the first and the stride of the branches to visit there. Branches are ordered
 * by the data alone, so any process can follow the path, whatever the order of its rows.
 */
#include "itemsets/tree.h"

enum { LEVEL_WORDS = 4, RANGE_WORDS = 3 };

/* Unlike an id, this does not change when items too rare to matter are left out of the input. */
static int32_t code_of(const pt_itemset_walker *walker, const pt_itemset_node *node,
                       int32_t branch) {
    if (!node->parent)
        return branch;
    const pt_element *element = node->candidates[branch].element;
    return element->rank * walker->index->n_places + walker->index->centre + element->place;
}

/* Gives away the node's unvisited branches, or every other one of them. */
static void give(pt_itemset_walker *walker, const pt_itemset_node *top, pt_itemset_node *node,
                 int32_t depth, bool half) {
    pt_mark mark = pt_arena_mark(walker->arena);
    int32_t *words = PT_TAKE(walker->arena, int32_t, LEVEL_WORDS *(size_t)depth + RANGE_WORDS);
    int64_t n = 0;
    for (; top != node; top = top->child) {
        words[n++] = top->n_branches;
        words[n++] = top->child->branch;
        words[n++] = code_of(walker, top, top->child->branch);
        words[n++] = top->child->min_count;
    }
    int64_t before = pt_branches_left(node), stride = half ? 2 * node->stride : node->stride;
    words[n++] = node->n_branches;
    words[n++] = (int32_t)node->next;
    words[n++] = (int32_t)(stride < node->end ? stride : node->end);
    node->next = half ? node->next + node->stride : node->end;
    node->stride = stride;
    double share = node->branch_share * (double)(before - pt_branches_left(node));
    pt_give(walker->worker, (pt_task){words, n, share});
    pt_arena_release(walker->arena, mark);
}

/* Neighbouring branches are of like size, so alternate ones make an even split. That keeps the
 * tasks few, which matters since each has to follow its path again. The branches of a node that is
 * not sorted have no names, but they are leaves, and soon done. */
void pt_share_branches(pt_itemset_walker *walker, pt_itemset_node *top,
                       const pt_itemset_node *bottom) {
    pt_itemset_node *node = top;
    for (int32_t depth = 0; node->is_sorted && pt_wanted(walker->worker); depth++) {
        if (pt_branches_left(node) > 1)
            give(walker, top, node, depth, true);
        if (pt_branches_left(node) && pt_wanted(walker->worker))
            give(walker, top, node, depth, false);
        if (node == bottom)
            return;
        node = node->child;
    }
}

/* Tasks may come from a file, so each word is checked. */
static int32_t read_word(pt_itemset_walker *walker, pt_task *task, int32_t lowest,
                         int32_t highest) {
    if (task->n_words <= 0 || *task->words < lowest || *task->words > highest)
        pt_fail(walker->worker, PT_PAST_LIMIT, PT_BAD_ITEMSET_TASK);
    task->n_words--;
    return *task->words++;
}

static int32_t read_branch(pt_itemset_walker *walker, pt_task *task, const pt_itemset_node *node) {
    int32_t n_named = node->is_sorted ? node->n_branches : 0;
    return read_word(walker, task, 0, read_word(walker, task, n_named, n_named) - 1);
}

pt_itemset_node *pt_follow_task(pt_itemset_walker *walker, pt_itemset_node *top, pt_task task) {
    pt_itemset_node *node = top;
    if (!task.n_words) {
        pt_plan_branches(node, 0, node->n_branches, 1, task.share);
        return node;
    }
    while (task.n_words > RANGE_WORDS) {
        int32_t branch = read_branch(walker, &task, node);
        int32_t code = code_of(walker, node, branch);
        read_word(walker, &task, code, code);
        int32_t most = walker->top_k.k ? pt_branch_count(walker, node, branch) : node->min_count;
        pt_plan_branches(node, 0, 0, 1, 0);
        node = pt_descend(walker, node, branch, read_word(walker, &task, node->min_count, most));
    }
    int32_t next = read_branch(walker, &task, node), end = node->n_branches;
    pt_plan_branches(node, next, end, read_word(walker, &task, 1, end), task.share);
    return node;
}
