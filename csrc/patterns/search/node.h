/* A node of the search: the patterns that hold every *chosen* element and any of the *open* ones.
 *
 * Chosen and open elements together are the node's *span*. *Excluded* elements are in none of its
 * patterns, but might extend one, which would then not be closed. An element that can neither join
 * nor extend a wanted pattern is *dropped*: it has no role at all. All others are *live*.
 *
 * An *element* is a label of one dimension. Its *slice* is the cells that have it, and a *fibre* is
 * a line of cells along one dimension. A cell's *noise* is 1 less its degree. A pattern is
 * *connected* if each of its slices has at most epsilon of noise, and *closed* if no larger one is.
 * *Twins* are the two dimensions of `symmetric`, which hold the same set.
 */
#ifndef PT_NODE_H
#define PT_NODE_H

#include "patterns/api.h"
#include "patterns/tuning.h"
#include "runtime/bits.h"
#include "runtime/miner.h"

/* A numbering of some of the labels, from 0 in each dimension. */
typedef struct {
    int32_t n_dims, n_words;
    int32_t twin[PT_MAX_DIMS];
    int32_t size[PT_MAX_DIMS];
    /* Elements from here on are never in a span. Those before are in the order of their ids, except
     * in a sparse tensor that has not been peeled yet. */
    int32_t n_rows[PT_MAX_DIMS];
    int32_t first_word[PT_MAX_DIMS]; /* twins share their words, and so move together */
    int32_t *ids[PT_MAX_DIMS];
} pt_space;

typedef struct {
    const pt_space *space;
    uint64_t *chosen, *open, *excluded;
    /* If not NULL, the node stands only for the patterns that hold at least one of these elements
     * of `required_dim`. The others belong to another task. */
    uint64_t *required;
    int32_t required_dim;
    double share; /* of the whole search, for the progress bar */
    int32_t n_chosen[PT_MAX_DIMS], n_open[PT_MAX_DIMS];
    int32_t least[PT_MAX_DIMS]; /* no wanted pattern here is smaller */
} pt_node;

/* One dimension of a node: its three sets of bits, and the id of the label behind each bit. */
typedef struct {
    uint64_t *chosen, *open, *excluded;
    int32_t n_words;
    const int32_t *ids;
} pt_side;

/* Loops over the elements `e` whose bits are set in `word`, an expression in the index `w`. */
#define PT_FOR_BITS(e, w, n_words, word)                                                           \
    for (int32_t w = 0, e = 0; w < (n_words); w++)                                                 \
        for (uint64_t e##_bits = (word); e##_bits && (e = 64 * w + pt_lowest_bit(e##_bits), 1);    \
             e##_bits &= e##_bits - 1)

static inline pt_side pt_side_of(const pt_node *node, int d) {
    int32_t first = node->space->first_word[d];
    return (pt_side){node->chosen + first, node->open + first, node->excluded + first,
                     (int32_t)pt_words_for((size_t)node->space->size[d]), node->space->ids[d]};
}

static inline uint64_t pt_span_word(pt_side side, int32_t w) {
    return side.chosen[w] | side.open[w];
}

static inline uint64_t pt_live_word(pt_side side, int32_t w) {
    return side.chosen[w] | side.open[w] | side.excluded[w];
}

static inline bool pt_in_span(pt_side side, int32_t e) {
    return pt_span_word(side, e >> 6) >> (e & 63) & 1;
}

static inline bool pt_is_live(pt_side side, int32_t e) {
    return pt_live_word(side, e >> 6) >> (e & 63) & 1;
}

/* False for the second of two twins, which loops over sets skip. */
static inline bool pt_owns_sets(const pt_space *space, int d) {
    return space->twin[d] >= d;
}

static inline int pt_owner_of(const pt_space *space, int d) {
    return pt_owns_sets(space, d) ? d : space->twin[d];
}

static inline int32_t pt_span_size(const pt_node *node, int d) {
    return node->n_chosen[d] + node->n_open[d];
}

/* How many open elements any wanted pattern takes. */
static inline int32_t pt_deficit(const pt_node *node, int d) {
    return node->least[d] > node->n_chosen[d] ? node->least[d] - node->n_chosen[d] : 0;
}

static inline void pt_set_counts(pt_node *node, int d, int32_t n_chosen, int32_t n_open) {
    int twin = node->space->twin[d];
    node->n_chosen[d] = node->n_chosen[twin] = n_chosen;
    node->n_open[d] = node->n_open[twin] = n_open;
}

/* Call after changing a side's words. */
static inline void pt_recount(pt_node *node, int d) {
    pt_side side = pt_side_of(node, d);
    int32_t n_chosen = 0, n_open = 0;
    for (int32_t w = 0; w < side.n_words; w++) {
        n_chosen += pt_count_bits(side.chosen[w]);
        n_open += pt_count_bits(side.open[w]);
    }
    pt_set_counts(node, d, n_chosen, n_open);
}

static inline void pt_choose(pt_node *node, int d, int32_t e) {
    pt_side side = pt_side_of(node, d);
    side.open[e >> 6] ^= (uint64_t)1 << (e & 63);
    side.chosen[e >> 6] |= (uint64_t)1 << (e & 63);
    pt_set_counts(node, d, node->n_chosen[d] + 1, node->n_open[d] - 1);
}

static inline void pt_exclude(pt_node *node, int d, int32_t e) {
    pt_side side = pt_side_of(node, d);
    side.open[e >> 6] ^= (uint64_t)1 << (e & 63);
    side.excluded[e >> 6] |= (uint64_t)1 << (e & 63);
    pt_set_counts(node, d, node->n_chosen[d], node->n_open[d] - 1);
}

/* Of the bits from `start` up to `end`, those in the word of `start`. */
static inline uint64_t pt_range_word(int64_t start, int64_t end) {
    uint64_t past = end - (start & ~63) < 64 ? UINT64_MAX << (end & 63) : 0;
    return UINT64_MAX << (start & 63) & ~past;
}

static inline void pt_set_bits(uint64_t *bits, int32_t start, int32_t end) {
    for (int64_t e = start; e < end; e = (e | 63) + 1)
        bits[e >> 6] |= pt_range_word(e, end);
}

static inline void pt_clear_bit(uint64_t *bits, int32_t e) {
    bits[e >> 6] &= ~((uint64_t)1 << (e & 63));
}

static inline void pt_clear_bits(uint64_t *bits, int32_t start, int32_t end) {
    for (int64_t e = start; e < end; e = (e | 63) + 1)
        bits[e >> 6] &= ~pt_range_word(e, end);
}

/* Lists the chosen elements, then the open ones. */
static inline void pt_list_span(const pt_node *node, int d, int32_t *elements) {
    pt_side side = pt_side_of(node, d);
    PT_FOR_BITS (e, w, side.n_words, side.chosen[w])
        *elements++ = e;
    PT_FOR_BITS (e, w, side.n_words, side.open[w])
        *elements++ = e;
}

static inline int32_t pt_count_live(const pt_node *node, int d) {
    pt_side side = pt_side_of(node, d);
    int32_t count = pt_span_size(node, d);
    for (int32_t w = 0; w < side.n_words; w++)
        count += pt_count_bits(side.excluded[w]);
    return count;
}

/* The live elements of a matrix, with each pair of twins counted once. */
static inline int64_t pt_count_vertices(const pt_node *node) {
    return (int64_t)pt_count_live(node, 0) + (node->space->twin[0] ? 0 : pt_count_live(node, 1));
}

/* A space with room for ids, which the caller fills. */
pt_space *pt_new_space(pt_arena *arena, int n_dims, const int32_t *twin, const int32_t *sizes);
/* A node in which no element has a role yet. */
pt_node *pt_new_node(pt_arena *arena, const pt_space *space, const int32_t *least);
/* A node with every label open, in a space that numbers them by their ids. */
pt_node *pt_root_node(pt_arena *arena, const pt_cells *cells, const pt_pattern_query *query);
/* The copy has no `required` elements. */
pt_node *pt_copy_node(pt_arena *arena, const pt_node *node);
/* The invariants of a node, for asserts. */
bool pt_node_is_valid(const pt_node *node);
/* Gives element `to` of a node the role that element `from` has in another, without counting. */
void pt_copy_role(pt_node *node, int d, int32_t to, const pt_node *source, int32_t from);
/* Sorts distinct elements by their keys, if any, and then by themselves. None is negative. */
void pt_sort_by_key(pt_arena *arena, int32_t *elements, int32_t count, const int32_t *key_of);
/* The same node in a space of its live elements: the span in id order, then the excluded ones, or
 * if `mixed` all in id order. origins[d] gets the old number of each. */
pt_node *pt_compact_node(pt_arena *arena, const pt_node *node, int32_t **origins, bool mixed);

#endif
