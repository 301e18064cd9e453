/* The range of each measure over a node's patterns, which lie between its chosen set and its span.
 */
#include "patterns/search/goal.h"

enum { OUTSIDE, OPEN, CHOSEN };

static void mark_roles(const pt_node *node, int d, uint8_t *roles, uint8_t chosen, uint8_t open) {
    pt_side side = pt_side_of(node, d);
    PT_FOR_BITS (e, w, side.n_words, pt_span_word(side, w))
        roles[side.ids[e]] = pt_has_bit(side.chosen, (size_t)e) ? chosen : open;
}

/* A cell of chosen elements is in every pattern. Any other cell of the span may be left out. */
static pt_range total_range(pt_walker *walker, const pt_node *node, const pt_measure *measure,
                            bool whole, uint8_t *const *roles) {
    for (int i = 1; i < measure->n_dims; i++)
        mark_roles(node, measure->dims[i], roles[measure->dims[i]], CHOSEN, OPEN);
    pt_side side = pt_side_of(node, measure->dims[0]);
    pt_range range = {0, 0};
    PT_FOR_BITS (e, w, side.n_words, pt_span_word(side, w)) {
        const int64_t *starts = measure->starts + side.ids[e];
        for (int64_t c = starts[0]; c < starts[1]; c++) {
            uint8_t role = pt_has_bit(side.chosen, (size_t)e) ? CHOSEN : OPEN;
            for (int i = 1; i < measure->n_dims; i++) {
                uint8_t other = roles[measure->dims[i]][measure->ids[i][c]];
                role = other < role ? other : role;
            }
            int64_t weight = role == OUTSIDE ? 0 : measure->weights[c];
            range.low += whole || role == CHOSEN || weight < 0 ? weight : 0;
            range.high += whole || role == CHOSEN || weight > 0 ? weight : 0;
        }
        pt_spend(walker, 2 + 2 * (starts[1] - starts[0]));
    }
    for (int i = 1; i < measure->n_dims; i++)
        mark_roles(node, measure->dims[i], roles[measure->dims[i]], OUTSIDE, OUTSIDE);
    return range;
}

static pt_range id_range(pt_side side, const uint64_t *bits, const uint64_t *more_bits) {
    int32_t first = 0, last = side.n_words - 1;
    while (!(bits[first] | more_bits[first]))
        first++;
    while (!(bits[last] | more_bits[last]))
        last--;
    return (pt_range){side.ids[64 * first + pt_lowest_bit(bits[first] | more_bits[first])],
                      side.ids[64 * last + 63 - pt_leading_zeros(bits[last] | more_bits[last])]};
}

static pt_range end_range(const pt_node *node, const pt_measure *measure, bool whole) {
    pt_side side = pt_side_of(node, measure->dims[0]);
    pt_range outer = id_range(side, side.chosen, side.open), inner = outer;
    if (!whole)
        inner = node->n_chosen[measure->dims[0]] ? id_range(side, side.chosen, side.chosen)
                                                 : (pt_range){outer.high, outer.low};
    return measure->kind == PT_LOWEST ? (pt_range){outer.low, inner.low}
                                      : (pt_range){inner.high, outer.high};
}

void pt_measure_node(pt_walker *walker, const pt_node *node, bool whole, uint8_t *const *roles,
                     pt_range *ranges) {
    const pt_goal *goal = &walker->query->goal;
    for (int32_t m = 0; m < goal->n_measures; m++) {
        const pt_measure *measure = &goal->measures[m];
        int32_t d = measure->dims[0], most = pt_most(walker->query, node, d);
        if (measure->kind == PT_SIZE)
            ranges[m] = (pt_range){whole ? most : pt_least(node, d), most};
        else if (measure->kind == PT_TOTAL)
            ranges[m] = total_range(walker, node, measure, whole, roles);
        else
            ranges[m] = end_range(node, measure, whole);
    }
}

bool pt_assume(const pt_pattern_query *query, int d, int32_t id, bool held, pt_range *ranges) {
    bool changed = false;
    for (int32_t m = 0; m < query->goal.n_measures; m++) {
        const pt_measure *measure = &query->goal.measures[m];
        if (measure->n_dims > 1 || (measure->dims[0] != d && measure->dims[0] != query->twin[d]))
            continue;
        pt_range range = ranges[m];
        if (measure->kind == PT_TOTAL && measure->starts[id] < measure->starts[id + 1]) {
            int64_t weight = measure->weights[measure->starts[id]], step = held ? weight : -weight;
            *(step > 0 ? &ranges[m].low : &ranges[m].high) += step;
        } else if (measure->kind == PT_LOWEST && held && id < range.high) {
            ranges[m].high = id;
        } else if (measure->kind == PT_HIGHEST && held && id > range.low) {
            ranges[m].low = id;
        }
        changed |= ranges[m].low != range.low || ranges[m].high != range.high;
    }
    return changed;
}
