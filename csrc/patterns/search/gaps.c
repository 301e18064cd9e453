/* The shape that max_gap sets: no two consecutive labels of a pattern are too far apart. */
#include "patterns/search/walker.h"

typedef struct {
    int32_t lowest, highest;
} id_range;

static id_range chosen_range(pt_side side) {
    int32_t first = 0, last = side.n_words - 1;
    while (!side.chosen[first])
        first++;
    while (!side.chosen[last])
        last--;
    return (id_range){side.ids[64 * first + pt_lowest_bit(side.chosen[first])],
                      side.ids[64 * last + 63 - pt_leading_zeros(side.chosen[last])]};
}

static void keep_within_reach(const int32_t *reach, pt_side side, id_range range, uint64_t *bits) {
    PT_FOR_BITS (e, w, side.n_words, bits[w])
        if (side.ids[e] > reach[range.highest] || reach[side.ids[e]] < range.lowest)
            bits[w] ^= (uint64_t)1 << (e & 63);
}

/* With nothing chosen yet, a pattern may lie in any unbroken run of the open elements, but not in
 * one shorter than the least size. That run's elements are out of every other run's reach, so they
 * cannot extend a pattern either. */
static void drop_short_runs(const int32_t *reach, pt_node *node, int d) {
    pt_side side = pt_side_of(node, d);
    int32_t first = 0, length = 0, limit = -1;
    PT_FOR_BITS (e, w, side.n_words, side.open[w]) {
        if (side.ids[e] > limit) {
            if (length < node->least[d])
                pt_clear_bits(side.open, first, e);
            first = e, length = 0;
        }
        length++;
        limit = reach[side.ids[e]];
    }
    if (length < node->least[d])
        pt_clear_bits(side.open, first, 64 * side.n_words);
    pt_recount(node, d);
}

/* A pattern lies within one unbroken run of the span: that of the chosen elements. What is out of
 * that run's reach is out of the pattern's reach too, so it can neither join nor extend it. */
bool pt_apply_gaps(const pt_pattern_query *query, pt_node *node, int d) {
    const int32_t *reach = query->reach[d];
    if (!reach)
        return true;
    if (!node->n_chosen[d]) {
        if (node->least[d] > 1)
            drop_short_runs(reach, node, d);
        return true;
    }
    pt_side side = pt_side_of(node, d);
    id_range chosen = chosen_range(side), run = {-1, -1};
    PT_FOR_BITS (e, w, side.n_words, pt_span_word(side, w)) {
        int32_t id = side.ids[e];
        if (run.highest >= 0 && id <= reach[run.highest])
            run.highest = id;
        else if (id <= chosen.lowest)
            run = (id_range){id, id};
    }
    if (run.highest < chosen.highest)
        return false;
    keep_within_reach(reach, side, run, side.open);
    keep_within_reach(reach, side, run, side.excluded);
    pt_recount(node, d);
    return true;
}

bool pt_span_has_shape(const pt_pattern_query *query, const pt_node *node) {
    for (int d = 0; d < node->space->n_dims; d++) {
        pt_side side = pt_side_of(node, d);
        int32_t limit = INT32_MAX;
        PT_FOR_BITS (e, w, query->reach[d] ? side.n_words : 0, pt_span_word(side, w)) {
            if (side.ids[e] > limit)
                return false;
            limit = query->reach[d][side.ids[e]];
        }
    }
    return true;
}

/* A label between a pattern's ends, or within the gap of one, keeps its shape. Each pattern of the
 * node stretches at least as far as the chosen elements do. */
void pt_keep_near(const pt_pattern_query *query, const pt_node *node, int d, uint64_t *elements) {
    if (!query->reach[d])
        return;
    pt_side side = pt_side_of(node, d);
    if (node->n_chosen[d])
        keep_within_reach(query->reach[d], side, chosen_range(side), elements);
    else
        memset(elements, 0, (size_t)side.n_words * sizeof *elements);
}

void pt_keep_chained(const pt_pattern_query *query, const pt_node *node, int d,
                     uint64_t *elements) {
    const int32_t *reach = query->reach[d];
    if (!reach || !node->n_chosen[d]) {
        pt_keep_near(query, node, d, elements);
        return;
    }
    pt_side side = pt_side_of(node, d);
    id_range range = chosen_range(side), run = {-1, -1};
    PT_FOR_BITS (e, w, side.n_words, elements[w] & side.open[w]) {
        int32_t id = side.ids[e];
        if (id < range.lowest)
            run = (id_range){run.highest >= 0 && id <= reach[run.highest] ? run.lowest : id, id};
        else if (id > range.highest && id <= reach[range.highest])
            range.highest = id;
    }
    if (run.highest >= 0 && range.lowest <= reach[run.highest])
        range.lowest = run.lowest;
    keep_within_reach(reach, side, range, elements);
}

/* The lowest id that reaches this one. */
static int32_t hop_down(const int32_t *reach, int32_t id) {
    int32_t low = 0;
    for (int32_t high = id; low < high;) {
        int32_t middle = low + (high - low) / 2;
        if (reach[middle] < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Of a pattern's open elements, take first those within the chosen range, and then work outward.
 * Each is at most one gap further out, so the first k are within k gaps. */
int32_t pt_list_needed(const pt_pattern_query *query, const pt_node *node, int d,
                       int32_t *elements) {
    const int32_t *reach = query->reach[d];
    pt_side side = pt_side_of(node, d);
    id_range range = {0, INT32_MAX};
    if (reach && node->n_chosen[d]) {
        range = chosen_range(side);
        for (int32_t k = pt_deficit(node, d); k > 0; k--)
            range = (id_range){hop_down(reach, range.lowest), reach[range.highest]};
    }
    int32_t count = 0;
    PT_FOR_BITS (e, w, side.n_words, side.open[w]) {
        if (side.ids[e] > range.highest)
            return count;
        elements[count] = e;
        count += side.ids[e] >= range.lowest;
    }
    return count;
}
