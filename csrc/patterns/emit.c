/* From a node to a row of the result. */
#include "patterns/judge.h"

static void write_bitmap(const pt_walker *walker, const pt_node *node, int d, uint32_t *bitmap,
                         int32_t n_words) {
    pt_side side = pt_side_of(node, d);
    if (node->space->n_rows[d] == walker->problem->cells->sizes[d]) { /* elements are their ids */
        for (int32_t w = 0; w < n_words; w++)
            bitmap[w] = (uint32_t)(pt_span_word(side, w / 2) >> w % 2 * 32);
        return;
    }
    int32_t filled = 0;
    uint32_t bits = 0;
    PT_FOR_BITS (e, w, side.n_words, pt_span_word(side, w)) {
        for (; filled < side.ids[e] >> 5; bits = 0)
            bitmap[filled++] = bits;
        bits |= (uint32_t)1 << (side.ids[e] & 31);
    }
    for (; filled < n_words; bits = 0)
        bitmap[filled++] = bits;
}

void pt_emit_span(pt_walker *walker, const pt_node *node, double density) {
    const pt_pattern_query *query = walker->query;
    const pt_layout *layout = &walker->problem->base.layout;
    int64_t numbers[PT_PATTERN_MEASURES + PT_MAX_MEASURES], n_cells = 1, n_ids = 0;
    uint32_t lengths[PT_MAX_DIMS];
    for (int d = 0; d < layout->n_lists; d++) {
        if (pt_span_size(node, d) > query->max_size[d])
            return;
        n_ids += lengths[d] = (uint32_t)pt_span_size(node, d);
        n_cells = pt_saturated_product(n_cells, lengths[d]);
    }
    if (n_cells < query->min_cells || n_cells > query->max_cells)
        return;
    if (n_cells == INT64_MAX)
        pt_fail(walker->worker, PT_PAST_LIMIT, PT_TOO_MANY_CELLS);
    numbers[PT_PATTERN_CELLS] = n_cells;
    memcpy(&numbers[PT_PATTERN_DENSITY], &density, sizeof density);
    if (walker->judge && !pt_accept(walker, node, numbers))
        return;
    uint32_t *out = pt_emit(walker->worker, numbers, lengths);
    for (int d = 0; d < layout->n_lists; d++) {
        pt_side side = pt_side_of(node, d);
        if (layout->bitmap_words[d]) {
            write_bitmap(walker, node, d, out, layout->bitmap_words[d]);
            out += layout->bitmap_words[d];
        } else {
            PT_FOR_BITS (e, w, side.n_words, pt_span_word(side, w))
                *out++ = (uint32_t)side.ids[e];
        }
    }
    pt_spend(walker, 30 + n_ids);
}
