/* Making, copying and renumbering nodes. */
#include "patterns/search/node.h"

pt_space *pt_new_space(pt_arena *arena, int n_dims, const int32_t *twin, const int32_t *sizes) {
    pt_space *space = PT_TAKE(arena, pt_space, 1);
    space->n_dims = n_dims;
    space->n_words = 0;
    for (int d = 0; d < n_dims; d++) {
        bool leads = twin[d] >= d;
        space->twin[d] = twin[d];
        space->size[d] = space->n_rows[d] = sizes[leads ? d : twin[d]];
        space->first_word[d] = leads ? space->n_words : space->first_word[twin[d]];
        space->ids[d] = leads ? PT_TAKE(arena, int32_t, sizes[d]) : space->ids[twin[d]];
        space->n_words += leads ? (int32_t)pt_words_for((size_t)sizes[d]) : 0;
    }
    return space;
}

static void place_words(pt_node *node, uint64_t *words) {
    node->chosen = words;
    node->open = words + node->space->n_words;
    node->excluded = words + 2 * (size_t)node->space->n_words;
}

pt_node *pt_new_node(pt_arena *arena, const pt_space *space, const int32_t *least) {
    pt_node *node = PT_TAKE(arena, pt_node, 1);
    *node = (pt_node){.space = space};
    memcpy(node->least, least, sizeof node->least);
    place_words(node, PT_ZEROS(arena, uint64_t, 3 * (size_t)space->n_words));
    return node;
}

pt_node *pt_root_node(pt_arena *arena, const pt_cells *cells, const pt_pattern_query *query) {
    pt_space *space = pt_new_space(arena, cells->n_dims, query->twin, cells->sizes);
    pt_node *node = pt_new_node(arena, space, query->min_size);
    for (int d = 0; d < space->n_dims; d++) {
        int32_t size = space->size[d];
        for (int32_t e = 0; e < size; e++)
            space->ids[d][e] = e;
        pt_set_bits(pt_side_of(node, d).open, 0, size);
        node->n_open[d] = size;
    }
    return node;
}

pt_node *pt_copy_node(pt_arena *arena, const pt_node *node) {
    size_t n_words = 3 * (size_t)node->space->n_words;
    pt_node *copy = PT_TAKE(arena, pt_node, 1);
    *copy = *node;
    copy->required = NULL;
    place_words(copy, PT_TAKE(arena, uint64_t, n_words));
    memcpy(copy->chosen, node->chosen, n_words * sizeof(uint64_t));
    return copy;
}

void pt_copy_role(pt_node *node, int d, int32_t to, const pt_node *source, int32_t from) {
    int32_t w = node->space->first_word[d] + (to >> 6);
    int32_t source_w = source->space->first_word[d] + (from >> 6);
    node->chosen[w] |= (source->chosen[source_w] >> (from & 63) & 1) << (to & 63);
    node->open[w] |= (source->open[source_w] >> (from & 63) & 1) << (to & 63);
    node->excluded[w] |= (source->excluded[source_w] >> (from & 63) & 1) << (to & 63);
}

static void sort_roughly(uint64_t *keys, int32_t count) {
    for (uint64_t seed = 0; count > INSERTION_SORT_LENGTH;) {
        seed = pt_mix(seed, (uint32_t)count); /* so that no order of the ids is slow */
        uint64_t pivot = keys[(seed >> 32) * (uint64_t)count >> 32];
        int32_t n_below = 0;
        for (int32_t i = 0; i < count; i++) {
            uint64_t key = keys[i];
            keys[i] = keys[n_below];
            keys[n_below] = key;
            n_below += key < pivot;
        }
        sort_roughly(keys, n_below);
        keys += n_below;
        count -= n_below;
    }
}

static uint64_t sort_key(int32_t element, const int32_t *key_of) {
    return (uint64_t)(key_of ? key_of[element] : 0) << 32 | (uint32_t)element;
}

void pt_sort_by_key(pt_arena *arena, int32_t *elements, int32_t count, const int32_t *key_of) {
    int32_t n_ordered = 1;
    while (n_ordered < count &&
           sort_key(elements[n_ordered - 1], key_of) < sort_key(elements[n_ordered], key_of))
        n_ordered++;
    if (n_ordered >= count)
        return;
    pt_mark mark = pt_arena_mark(arena);
    uint64_t *keys = PT_TAKE(arena, uint64_t, count);
    for (int32_t i = 0; i < count; i++)
        keys[i] = sort_key(elements[i], key_of);
    sort_roughly(keys, count);
    for (int32_t i = 1, at; i < count; i++) {
        uint64_t key = keys[i];
        for (at = i; at && keys[at - 1] > key; at--)
            keys[at] = keys[at - 1];
        keys[at] = key;
    }
    for (int32_t i = 0; i < count; i++)
        elements[i] = (int32_t)(keys[i] & INT32_MAX);
    pt_arena_release(arena, mark);
}

pt_node *pt_compact_node(pt_arena *arena, const pt_node *node, int32_t **origins, bool mixed) {
    const pt_space *old = node->space;
    int32_t sizes[PT_MAX_DIMS];
    for (int d = 0; d < old->n_dims; d++)
        sizes[d] = pt_count_live(node, d);
    pt_space *space = pt_new_space(arena, old->n_dims, old->twin, sizes);
    pt_node *compact = PT_TAKE(arena, pt_node, 1);
    *compact = *node;
    compact->space = space;
    place_words(compact, PT_ZEROS(arena, uint64_t, 3 * (size_t)space->n_words));
    for (int d = 0; d < old->n_dims; d++) {
        space->n_rows[d] = mixed ? sizes[d] : pt_span_size(node, d);
        if (!pt_owns_sets(old, d)) {
            origins[d] = origins[old->twin[d]];
            continue;
        }
        pt_side side = pt_side_of(node, d);
        int32_t *next = origins[d] = PT_TAKE(arena, int32_t, sizes[d]);
        PT_FOR_BITS (e, w, side.n_words, pt_span_word(side, w))
            *next++ = e;
        PT_FOR_BITS (e, w, side.n_words, side.excluded[w])
            *next++ = e;
        pt_sort_by_key(arena, origins[d], space->n_rows[d], side.ids);
        for (int32_t e = 0; e < sizes[d]; e++) {
            space->ids[d][e] = side.ids[origins[d][e]];
            pt_copy_role(compact, d, e, node, origins[d][e]);
        }
    }
    if (node->required) {
        int d = node->required_dim;
        compact->required = PT_ZEROS(arena, uint64_t, pt_words_for((size_t)sizes[d]));
        for (int32_t e = 0; e < sizes[d]; e++)
            if (pt_has_bit(node->required, (size_t)origins[d][e]))
                pt_set_bit(compact->required, (size_t)e);
    }
    return compact;
}

static bool side_is_valid(const pt_node *node, int d) {
    const pt_space *space = node->space;
    pt_side side = pt_side_of(node, d);
    int32_t n_chosen = 0, n_open = 0, twin = space->twin[d];
    bool valid = space->twin[twin] == d && space->first_word[twin] == space->first_word[d] &&
                 node->least[d] > 0 && node->least[d] == node->least[twin];
    for (int32_t w = 0; w < side.n_words; w++) {
        valid &= !(side.chosen[w] & side.open[w]) && !(pt_span_word(side, w) & side.excluded[w]);
        n_chosen += pt_count_bits(side.chosen[w]);
        n_open += pt_count_bits(side.open[w]);
    }
    PT_FOR_BITS (e, w, side.n_words, pt_live_word(side, w))
        valid &= e < (pt_in_span(side, e) ? space->n_rows[d] : space->size[d]) && side.ids[e] >= 0;
    return valid && n_chosen == node->n_chosen[d] && n_open == node->n_open[d];
}

bool pt_node_is_valid(const pt_node *node) {
    bool valid =
        !node->required || (node->required_dim >= 0 && node->required_dim < node->space->n_dims);
    for (int d = 0; d < node->space->n_dims; d++)
        valid &= side_is_valid(node, d);
    return valid;
}
