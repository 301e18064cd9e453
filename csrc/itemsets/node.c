/* From a node to its child, and the rules that prune the tree. */
#include "itemsets/tree.h"

/* Candidates are branched on in this order. Priority 0 is for those that a rule needs. */
enum { OUTSIDE_PRIORITY = 1, INSIDE_PRIORITY = 2 };

const pt_offset_box *pt_stretch_box(pt_itemset_walker *walker, const pt_offset_box *box,
                                    const pt_element *element) {
    const pt_item_index *index = walker->index;
    pt_offset_box *wider =
        pt_arena_take(walker->arena, 1, sizeof *box + (size_t)walker->n_axes * sizeof *box->along);
    pt_packed_range inside = {0}, fitting = {0};
    int32_t corner = index->centre;
    for (int d = 0; d < walker->n_axes; d++) {
        int32_t at = element->offsets[d], span = index->events->axes[d].span;
        int32_t low = wider->along[d].low = box && box->along[d].low < at ? box->along[d].low : at;
        int32_t high = wider->along[d].high =
            box && box->along[d].high > at ? box->along[d].high : at;
        inside.low += (uint64_t)(low + span) * index->units[d];
        inside.high += (uint64_t)(high + span) * index->units[d];
        fitting.low += (uint64_t)high * index->units[d];
        fitting.high += (uint64_t)(low + 2 * span) * index->units[d];
        corner += low * index->place_strides[d];
    }
    wider->inside = inside;
    wider->fitting = fitting;
    wider->corner = (uint32_t)corner;
    return wider;
}

static int by_id(const void *a, const void *b) {
    uint32_t x = (*(const pt_element *const *)a)->id, y = (*(const pt_element *const *)b)->id;
    return (x > y) - (x < y);
}

/* Puts the elements in order of id, where the first `n_sorted` are so already. */
PT_INLINE void sort_items(pt_itemset_node *node, int32_t n_sorted) {
    const pt_element **items = node->items;
    if (items && node->length - n_sorted > PT_FEW_TO_SORT) {
        qsort(items, (size_t)node->length, sizeof *items, by_id);
        return;
    }
    for (int32_t i = n_sorted; items && i < node->length; i++) {
        const pt_element *moved = items[i];
        int32_t j = i;
        for (; j > 0 && items[j - 1]->id > moved->id; j--)
            items[j] = items[j - 1];
        items[j] = moved;
    }
}

static bool has_relative_among(const pt_itemset_walker *walker, const pt_element *element,
                               const pt_candidate *candidates, int32_t n) {
    if (!pt_has_relatives(walker, element))
        return false;
    pt_tick(walker->worker, 3 * (int64_t)n);
    for (int32_t i = 0; i < n; i++)
        if (pt_are_relatives(walker->index, element, candidates[i].element))
            return true;
    return false;
}

/* Copies the candidates that are no relatives of an element, and returns their number. `out` may
 * be `in`. */
static int32_t drop_relatives(const pt_itemset_walker *walker, const pt_element *element,
                              const pt_candidate *in, int32_t n, pt_candidate *out) {
    int32_t n_kept = 0;
    for (int32_t i = 0; i < n; i++)
        if (!pt_are_relatives(walker->index, element, in[i].element))
            out[n_kept++] = in[i];
    pt_tick(walker->worker, 3 * (int64_t)n);
    return n_kept;
}

/* No itemset below is closed or maximal without a perfect candidate. So an open one joins at once,
 * and an excluded one ends the subtree, for which this returns false. */
static bool absorb_perfect(const pt_itemset_walker *walker, pt_itemset_node *node) {
    pt_candidate *candidates = node->candidates, *excluded = candidates + node->n_open;
    int32_t n_open = node->n_open, n_excluded = node->n_candidates - n_open, n_kept = 0;
    for (pt_candidate *c = candidates; walker->has_hierarchy && c < excluded + n_excluded; c++)
        c->has_open_relative =
            c->count == node->count && has_relative_among(walker, c->element, candidates, n_open);
    if (!pt_has_perfect(node, 0))
        return true;
    if (pt_has_perfect(node, n_open))
        return false;
    for (int32_t i = 0; i < n_open; i++) {
        const pt_element *element = candidates[i].element;
        if (!pt_is_perfect(node, &candidates[i])) {
            candidates[n_kept++] = candidates[i];
            continue;
        }
        pt_add_item(node, element);
        if (pt_has_relatives(walker, element))
            n_excluded = drop_relatives(walker, element, excluded, n_excluded, excluded);
    }
    sort_items(node, node->length - (n_open - n_kept));
    memmove(candidates + n_kept, excluded, (size_t)n_excluded * sizeof *excluded);
    node->n_open = n_kept;
    node->n_candidates = n_kept + n_excluded;
    return true;
}

/* Counts only fall as an itemset grows, so if any superset has the same count, or is frequent, so
 * is one with a single element more. */
static bool has_no_better_superset(const pt_itemset_walker *walker, const pt_itemset_node *node) {
    if (walker->kind == PT_MAXIMAL)
        return !node->n_candidates;
    for (int32_t i = 0; (walker->n_axes || walker->has_hierarchy) && i < node->n_candidates; i++)
        if (node->candidates[i].count == node->count)
            return false;
    return true;
}

/* Is one of the others present at all of the node's anchors that hold the candidate? Only those
 * count that fit every descendant. Most are ruled out by one word. */
static bool is_dominated(const pt_itemset_walker *walker, pt_anchors anchors,
                         const pt_candidate *candidate, const pt_candidate *others, int32_t n) {
    const uint64_t *own = candidate->column;
    size_t first = 0;
    while (!(anchors.bits[first] & own[first]))
        first++;
    uint64_t word = anchors.bits[first] & own[first];
    pt_tick(walker->worker, n);
    for (const pt_candidate *other = others; other < others + n; other++) {
        if (word & ~other->column[first])
            continue;
        size_t w = first + 1;
        while (w < anchors.n_words && !(anchors.bits[w] & own[w] & ~other->column[w]))
            w++;
        if (w == anchors.n_words && other->inside && !pt_has_relatives(walker, other->element))
            return true;
    }
    return false;
}

/* Whatever holds a candidate that an excluded one dominates can take that one too, at the same
 * count, and so is neither closed nor maximal. Nor is such a candidate needed to rule an itemset
 * out, since the one that dominates it does so too. */
static void drop_dominated(const pt_itemset_walker *walker, pt_itemset_node *node) {
    pt_candidate *candidates = node->candidates, *excluded = candidates + node->n_open;
    int32_t n_open = 0, n_excluded = 0;
    /* An excluded candidate is compared with few others, so that they cost no more than the open.
     */
    for (const pt_candidate *c = excluded; c < candidates + node->n_candidates; c++)
        if (!is_dominated(walker, node->anchors, c, excluded,
                          n_excluded < node->n_open ? n_excluded : node->n_open))
            excluded[n_excluded++] = *c;
    for (const pt_candidate *c = candidates; c < excluded; c++)
        if (!is_dominated(walker, node->anchors, c, excluded, n_excluded))
            candidates[n_open++] = *c;
    memmove(candidates + n_open, excluded, (size_t)n_excluded * sizeof *excluded);
    node->n_open = n_open;
    node->n_candidates = n_open + n_excluded;
}

static void drop_without_rules(const pt_itemset_walker *walker, pt_itemset_node *node) {
    int32_t n_kept = 0;
    for (int32_t i = 0; i < node->n_open; i++)
        if (pt_may_split(walker, node, node->candidates[i].element))
            node->candidates[n_kept++] = node->candidates[i];
    node->n_open = node->n_candidates = n_kept;
}

/* Shell sort: candidates are usually few, and come nearly in order from the parent. */
static void sort_candidates(pt_worker *worker, pt_candidate *candidates, int32_t n) {
    int32_t gap = 1;
    while (gap < n / PT_FEW_TO_SORT)
        gap = 3 * gap + 1;
    for (; gap > 0; gap /= 3) {
        for (int32_t i = gap; i < n; i++) {
            pt_candidate moved = candidates[i];
            int32_t j = i;
            for (; j >= gap && pt_comes_before(&moved, &candidates[j - gap]); j -= gap)
                candidates[j] = candidates[j - gap];
            candidates[j] = moved;
        }
        pt_tick(worker, 8 * (int64_t)n);
    }
}

bool pt_prune_and_order(pt_itemset_walker *walker, pt_itemset_node *node) {
    if (walker->kind != PT_ALL) {
        node->is_answer = absorb_perfect(walker, node) && node->length <= walker->max_length;
        if (!node->is_answer)
            return false;
        node->is_answer =
            node->length >= walker->min_length && has_no_better_superset(walker, node);
    }
    int32_t room = walker->max_length - node->length;
    if (!room || !node->n_open)
        return false;
    if (node->anchors.bits && pt_is_wide(walker, node))
        drop_dominated(walker, node);
    if (walker->problem->has_constraints && room == 1)
        pt_drop_unconfident(walker, node);
    else if (walker->problem->has_constraints)
        drop_without_rules(walker, node);

    /* Rare candidates first keeps subtrees small. So does stretching the box first, which also
     * leaves for the end candidates that all fit together. */
    for (int32_t i = 0; i < node->n_open; i++)
        node->candidates[i].priority =
            node->candidates[i].inside ? INSIDE_PRIORITY : OUTSIDE_PRIORITY;
    node->n_branches =
        walker->problem->has_constraints ? pt_mark_needed(walker, node) : node->n_open;
    bool deep = room > 1 || walker->kind != PT_ALL;
    if ((node->is_sorted = deep || node->n_branches < node->n_open))
        sort_candidates(walker->worker, node->candidates, node->n_open);

    /* Later branches have too few candidates left to reach the least length. */
    int64_t long_enough = (int64_t)node->n_open + node->length - walker->min_length + 1;
    if (long_enough < node->n_branches)
        node->n_branches = long_enough > 0 ? (int32_t)long_enough : 0;
    return deep && node->n_branches && (node->n_open > 1 || walker->kind != PT_ALL);
}

uint64_t *pt_new_columns(pt_itemset_walker *walker, pt_itemset_node *node) {
    size_t n_words = pt_words_for((size_t)node->count), used = n_words;
    if (n_words > PT_WIDEST_WORDS / 2) /* whole vectors */
        n_words = (n_words + PT_WIDEST_WORDS - 1) / PT_WIDEST_WORDS * PT_WIDEST_WORDS;
    uint64_t *all =
        PT_TAKE(walker->arena, uint64_t, ((size_t)node->n_candidates + 1) * n_words + 1);
    for (size_t w = 0; w < n_words; w++)
        all[w] = w < used ? UINT64_MAX : 0;
    all[used - 1] >>= 64 * used - (size_t)node->count;
    node->anchors = (pt_anchors){all, n_words, node->count, NULL};
    return all + n_words;
}

void pt_pack_columns(pt_itemset_walker *walker, pt_itemset_node *node, bool shifted) {
    pt_anchors wide = node->anchors;
    uint64_t *packed = pt_new_columns(walker, node);
    pt_shifted *columns = PT_TAKE(walker->arena, pt_shifted, node->n_candidates);
    for (int32_t i = 0; i < node->n_candidates; i++) {
        pt_candidate *candidate = &node->candidates[i];
        columns[i] = (pt_shifted){candidate->column, shifted ? candidate->element->shift : 0};
        candidate->column = packed + (size_t)i * node->anchors.n_words;
    }
    walker->index->loops->pack(walker->worker, wide, columns, node->n_candidates, packed,
                               node->anchors.n_words);
}

/* The look-ahead of Max-Miner (Bayardo). If the last candidates are frequent all together, only
 * their union can be maximal among the itemsets of their branches, so one branch stands for them
 * all. */
static void look_ahead(pt_itemset_walker *walker, pt_itemset_node *node) {
    const pt_bitset_loops *loops = walker->index->loops;
    pt_anchors common = node->anchors;
    uint64_t *bits = PT_TAKE(walker->arena, uint64_t, common.n_words);
    int32_t first = node->n_open;
    while (first > 0 && node->candidates[first - 1].inside &&
           !has_relative_among(walker, node->candidates[first - 1].element,
                               node->candidates + first, node->n_open - first) &&
           loops->count(&common, node->candidates[first - 1].column) >= node->min_count) {
        loops->intersect(bits, &common, node->candidates[--first].column);
        common.bits = bits;
        pt_tick(walker->worker, 4 + (int64_t)common.n_words / 2);
    }
    if (first < node->n_open) {
        node->n_branches = first + 1;
        node->last_takes_all = true;
    }
}

static bool merging_pays(const pt_itemset_walker *walker, const pt_itemset_node *node) {
    double share = 0, count = node->count;
    for (int32_t i = 0; i < node->n_open; i++)
        share += node->candidates[i].count / count / node->n_open;
    return pt_merging_pays(node->n_branches, walker->max_length - node->length, share,
                           node->min_count / count);
}

/* Anchors that hold the same open candidates stay together in every descendant, so they may be
 * merged. A closed search asks of an excluded candidate only if all of a descendant's anchors hold
 * it, for which it is enough to know if all that were merged do. A maximal search needs the counts
 * of excluded candidates too, so there the anchors must agree on those as well. */
static void merge_anchors(pt_itemset_walker *walker, pt_itemset_node *node) {
    int32_t n_compared = walker->kind == PT_MAXIMAL ? node->n_candidates : node->n_open;
    if (node->anchors.n_words < PT_MERGE_FROM_WORDS || node->n_candidates > PT_MOST_MERGED_ITEMS ||
        n_compared > node->merge_from || !merging_pays(walker, node))
        return;
    node->merge_from = n_compared - PT_MERGE_AGAIN_AFTER;
    pt_anchors *anchors = &node->anchors;
    pt_merge merge = {anchors->bits,      anchors->n_words, anchors->log_weights,
                      node->n_candidates, n_compared,       {NULL}};
    for (int32_t c = 0; c < merge.n_items; c++)
        merge.items[c] = node->candidates[c].column;
    pt_basket_merger *try_merge = PT_ISA_CHOOSE(pt_merge_baskets);
    if (!try_merge(walker->worker, &merge))
        return;
    *anchors = (pt_anchors){merge.baskets, merge.n_words, anchors->count, merge.log_weights};
    for (int32_t c = 0; c < merge.n_items; c++)
        node->candidates[c].column = merge.items[c];
    pt_candidate *excluded = node->candidates + n_compared;
    node->n_candidates =
        n_compared + walker->index->loops->keep_frequent(walker->worker, &node->anchors, excluded,
                                                         merge.n_items - n_compared, -1,
                                                         node->min_count, excluded);
}

void pt_finish_columns(pt_itemset_walker *walker, pt_itemset_node *node) {
    if (walker->kind == PT_MAXIMAL)
        look_ahead(walker, node);
    merge_anchors(walker, node);
}

/* The branch adds the parent's candidates from its own up to this one. */
static int32_t first_left_open(const pt_itemset_node *parent, int32_t branch) {
    return parent->last_takes_all && branch + 1 == parent->n_branches ? parent->n_open : branch + 1;
}

/* Appends those of the parent's candidates from `start` to `end` that are still frequent. */
static void inherit(pt_itemset_walker *walker, pt_itemset_node *node, const pt_itemset_node *parent,
                    int32_t start, int32_t end) {
    const pt_candidate *in = parent->candidates + start;
    pt_candidate *out = node->candidates + node->n_candidates;
    int32_t n = end - start;
    if (node->box != parent->box) {
        const pt_offset_box box = *node->box;
        uint64_t guards = walker->index->guards;
        n = 0;
        for (int32_t i = start; i < end; i++) {
            /* Tested as a copy, so that no turn of the loop waits for the one before. */
            pt_candidate candidate = parent->candidates[i];
            bool fits = pt_fits(&box, guards, &candidate);
            out[n] = parent->candidates[i];
            out[n].inside = candidate.inside;
            n += fits;
        }
        in = out;
    }
    for (int32_t i = node->branch;
         walker->has_hierarchy && i < first_left_open(parent, node->branch); i++) {
        n = drop_relatives(walker, parent->candidates[i].element, in, n, out);
        in = out;
    }
    node->n_candidates += walker->index->loops->keep_frequent(walker->worker, &node->anchors, in, n,
                                                              parent->count, node->min_count, out);
}

/* Is one of the parent's candidates from `start` to `end` perfect for the node? Sets
 * `has_equal_superset` if one is present at all the node's anchors but may not extend every
 * descendant. Most are ruled out by the first word that has an anchor. */
static bool has_perfect_among(pt_itemset_walker *walker, const pt_itemset_node *node,
                              const pt_itemset_node *parent, int32_t start, int32_t end,
                              bool *has_equal_superset) {
    const pt_anchors anchors = node->anchors;
    size_t w = 0;
    while (!anchors.bits[w])
        w++;
    pt_tick(walker->worker, 2 * (end - start));
    for (int32_t i = start; i < end; i++) {
        const pt_candidate *other = &parent->candidates[i];
        if ((other->count < anchors.count) | ((anchors.bits[w] & ~other->column[w]) != 0))
            continue;
        pt_tick(walker->worker, 3 + (int64_t)anchors.n_words / 8);
        pt_candidate candidate = *other;
        if (!pt_is_subset(anchors.bits, candidate.column, anchors.n_words) ||
            !pt_fits(node->box, walker->index->guards, &candidate))
            continue;
        if (candidate.inside &&
            !has_relative_among(walker, other->element, parent->candidates + node->branch,
                                parent->n_open - node->branch))
            return true;
        *has_equal_superset = true;
    }
    return false;
}

static bool has_imperfect(const pt_itemset_node *node) {
    bool any = false;
    for (int32_t i = 0; i < node->n_open; i++)
        any |= !pt_is_perfect(node, &node->candidates[i]);
    return any;
}

/* Packing a column shortens every later count of it. */
static bool packing_pays(const pt_itemset_walker *walker, const pt_itemset_node *node) {
    double saved = 1 - (double)pt_words_for((size_t)node->count) / (double)node->anchors.n_words;
    double n_counts = walker->max_length - node->length > 2 ? PT_COUNTS_PER_DEEP_BRANCH
                                                            : PT_COUNTS_PER_SHALLOW_BRANCH;
    return !node->anchors.log_weights && saved > PT_LEAST_PACKING_SAVES &&
           saved * n_counts * node->n_branches > PT_COUNTS_PER_PACKING;
}

/* Gives a node the anchors that hold its parent's candidates from `branch` up to `end`. */
static void narrow_anchors(pt_itemset_walker *walker, pt_itemset_node *node,
                           const pt_itemset_node *parent, int32_t branch, int32_t end) {
    node->anchors = parent->anchors;
    if (node->count == parent->count && end == branch + 1)
        return;
    uint64_t *bits = PT_TAKE(walker->arena, uint64_t, node->anchors.n_words);
    for (int32_t i = branch; i < end; i++) {
        walker->index->loops->intersect(bits, &node->anchors, parent->candidates[i].column);
        node->anchors.bits = bits;
    }
    if (end > branch + 1)
        node->count = walker->index->loops->count(&node->anchors, bits);
    node->anchors.count = node->count;
}

/* Counts the node's candidates, which are its parent's. Those from `end` on stay open. */
static void branch_from_columns(pt_itemset_walker *walker, pt_itemset_node *node,
                                const pt_itemset_node *parent, int32_t end,
                                bool has_equal_superset) {
    bool all = walker->kind == PT_ALL;
    node->candidates =
        PT_TAKE(walker->arena, pt_candidate, all ? parent->n_open - end : parent->n_candidates);
    inherit(walker, node, parent, end, parent->n_open);
    node->n_open = node->n_candidates;
    /* Excluded candidates are counted only if the node or a child needs them. */
    if (!all && (has_equal_superset || walker->kind == PT_MAXIMAL || walker->has_hierarchy ||
                 has_imperfect(node))) {
        inherit(walker, node, parent, 0, node->branch);
        inherit(walker, node, parent, parent->n_open, parent->n_candidates);
    }
    if (!pt_prune_and_order(walker, node))
        return;
    if (packing_pays(walker, node))
        pt_pack_columns(walker, node, false);
    pt_finish_columns(walker, node);
}

void pt_open_branch(pt_itemset_walker *walker, pt_itemset_node *node, const pt_itemset_node *parent,
                    int32_t branch) {
    assert(branch < parent->n_branches);
    const pt_candidate *added = &parent->candidates[branch];
    bool all = walker->kind == PT_ALL, has_equal_superset = false;
    int32_t end = first_left_open(parent, branch);
    bool is_leaf = all && (parent->length + 1 == walker->max_length || end == parent->n_open);
    node->count = added->count;
    node->box = added->inside ? parent->box : pt_stretch_box(walker, parent->box, added->element);
    if (parent->anchors.bits && !is_leaf)
        narrow_anchors(walker, node, parent, branch, end);
    /* An excluded perfect candidate ends the subtree, so one is sought before any other work. */
    if (!all && parent->anchors.bits &&
        (has_perfect_among(walker, node, parent, 0, branch, &has_equal_superset) ||
         has_perfect_among(walker, node, parent, parent->n_open, parent->n_candidates,
                           &has_equal_superset)))
        return;

    memcpy(node->ids, parent->ids, sizeof node->ids);
    if ((node->items = parent->items)) {
        node->items = PT_TAKE(walker->arena, const pt_element *,
                              parent->length + (all ? 1 : parent->n_open - branch));
        memcpy(node->items, parent->items, (size_t)parent->length * sizeof *node->items);
    }
    node->length = parent->length;
    for (int32_t i = branch; i < end; i++)
        pt_add_item(node, parent->candidates[i].element);
    sort_items(node, parent->length);
    node->is_answer = node->length >= walker->min_length;
    if (!is_leaf && parent->anchors.bits)
        branch_from_columns(walker, node, parent, end, has_equal_superset);
    else if (!is_leaf)
        pt_branch_from_lists(walker, node, parent, branch);
}
