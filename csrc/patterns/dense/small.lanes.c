/* The search near the leaves, where nodes are many and tiny: counters in place of looking ahead.
 *
 * A frame keeps, over the chosen elements alone, each lane's noise, each chosen element's *slack*
 * (what is left of its epsilon), and the noise that each lane would add to each chosen element. An
 * element is dropped exactly when it would make the chosen set unconnected. Choosing an element
 * writes new counters, so nothing is undone.
 */
#include "patterns/dense/dense.h"

typedef struct {
    pt_level level;
    pt_node node;
    vec *own;     /* by block, numbered across the dimensions */
    vec **added;  /* by block, then dimension: a row for each of its chosen elements */
    lane **slack; /* by dimension, for each of its chosen elements */
    /* Counters that a choice leaves alone stay with the parent. The others are written here. */
    vec *row_store;
    lane *slack_store;
    void *deeper; /* the frame that this one's children use */
} small_frame;

typedef struct {
    pt_walker *walker;
    const pt_dense *dense;
    const pt_space *space;
    int32_t first_block[PT_MAX_DIMS + 1], first_row[PT_MAX_DIMS + 1];
    int32_t *spans[PT_MAX_DIMS]; /* chosen elements in the order of their counters, then scratch */
    vec *loads[PT_MAX_DIMS];
} small_search;

static small_frame *new_frame(const small_search *c) {
    pt_arena *arena = c->walker->arena;
    int n_dims = c->space->n_dims, n_blocks = c->first_block[n_dims], n_words = c->space->n_words;
    small_frame *f = PT_TAKE(arena, small_frame, 1);
    f->node.space = c->space;
    f->node.required = NULL;
    f->node.chosen = PT_TAKE(arena, uint64_t, 3 * n_words);
    f->node.open = f->node.chosen + n_words;
    f->node.excluded = f->node.open + n_words;
    f->level = (pt_level){.node = &f->node};
    f->own = PT_TAKE(arena, vec, n_blocks);
    f->added = PT_TAKE(arena, vec *, n_blocks * n_dims);
    f->slack = PT_TAKE(arena, lane *, n_dims);
    f->row_store = PT_TAKE(arena, vec, n_blocks * c->first_row[n_dims]);
    f->slack_store = PT_TAKE(arena, lane, c->first_row[n_dims]);
    f->deeper = NULL;
    return f;
}

PT_INLINE small_frame *deeper_frame(const small_search *c, small_frame *f) {
    return f->deeper ? f->deeper : (f->deeper = new_frame(c));
}

PT_INLINE void copy_node(pt_node *to, const pt_node *from) {
    for (int32_t w = 0; w < 3 * from->space->n_words; w++)
        to->chosen[w] = from->chosen[w];
    memcpy(to->n_chosen, from->n_chosen, sizeof to->n_chosen);
    memcpy(to->n_open, from->n_open, sizeof to->n_open);
    memcpy(to->least, from->least, sizeof to->least);
}

/* Loops over the blocks that have any of these bits. */
#define FOR_BLOCKS(block, bits)                                                                    \
    for (uint64_t left = (bits), block = 0;                                                        \
         left && (block = (uint64_t)pt_lowest_bit(left) / LANES, 1);                               \
         left &= ~((uint64_t)ALL_LANES << block * LANES))

PT_INLINE void list_chosen_axes(const small_search *c, const int32_t *n_chosen, int n_dims, int l,
                                int d, int j, axis *axes) {
    for (int m = 0; m < n_dims; m++)
        if (m != l && m != d && m != j)
            *axes++ = (axis){c->spans[m], n_chosen[m], c->dense->strides[l][m]};
}

/* Updates one block of dimension l for the choice of element v in another dimension d. Returns the
 * lanes that no longer fit: OR-ing margins keeps the sign bit of any that is negative. */
PT_INLINE lane_mask update_block(const small_search *c, const small_frame *parent,
                                 small_frame *child, int n_dims, int d, int32_t v, int l,
                                 int32_t block) {
    const pt_dense *dense = c->dense;
    const int32_t *n_chosen = parent->node.n_chosen;
    int32_t b = c->first_block[l] + block;
    const vec *slice = block_of(dense, l, block) + v * dense->strides[l][d];
    vec *store = child->row_store + b * c->first_row[n_dims];
    vec with_v = *slice, margins = {0}; /* that is all there is to it in two dimensions */
    for (int j = 0; j < n_dims && n_dims > 2; j++) {
        if (j == l || j == d)
            continue;
        axis axes[PT_MAX_DIMS];
        if (n_dims > 3)
            list_chosen_axes(c, n_chosen, n_dims, l, d, j, axes);
        const vec *old = parent->added[b * n_dims + j];
        vec *rows = child->added[b * n_dims + j] = store + c->first_row[j];
        const lane *slack = child->slack[j];
        const int32_t *elements = c->spans[j];
        ptrdiff_t stride = dense->strides[l][j];
        with_v = (vec){0}; /* any one dimension's rows sum to it */
        for (int32_t i = 0, n = n_chosen[j]; i < n; i++) {
            vec more = sum_box(slice + elements[i] * stride, axes, n_dims - 3);
            vec row = rows[i] = add(old[i], more);
            with_v = add(with_v, more);
            margins |= slack[i] - row;
        }
    }
    /* Siblings overwrite this row, which lies past those that the parent reads. */
    vec *rows = child->added[b * n_dims + d] = parent->added[b * n_dims + d];
    rows[n_chosen[d]] = with_v;
    child->own[b] = add(parent->own[b], with_v);
    margins |= (child->slack[d][n_chosen[d]] - with_v) | (dense->epsilon[l] - child->own[b]);
    return above((vec){0}, margins);
}

/* In the dimension of the choice, lanes add what they did, but there is less slack to take it. */
PT_INLINE lane_mask recheck_block(const small_search *c, const small_frame *parent,
                                  small_frame *child, int n_dims, int d, int32_t block) {
    int32_t b = c->first_block[d] + block;
    vec margins = {0};
    child->own[b] = parent->own[b];
    for (int j = 0; j < n_dims; j++) {
        if (j == d)
            continue;
        const vec *rows = child->added[b * n_dims + j] = parent->added[b * n_dims + j];
        const lane *slack = child->slack[j];
        for (int32_t i = 0, n = parent->node.n_chosen[j]; i < n; i++)
            margins |= slack[i] - rows[i];
    }
    return above((vec){0}, margins);
}

/* Counts v in dimension d, and clears the lanes that no longer fit from `fitting`, by word. */
PT_INLINE void count_choice(const small_search *c, const small_frame *parent, small_frame *child,
                            int n_dims, int d, int32_t v, const uint64_t *needed,
                            uint64_t *fitting) {
    const pt_dense *dense = c->dense;
    const int32_t *n_chosen = parent->node.n_chosen;
    int32_t b = c->first_block[d] + v / LANES, at = v % LANES;
    for (int j = 0; j < n_dims; j++) {
        child->slack[j] = parent->slack[j];
        if (j == d || dense->epsilon[j] == CAP)
            continue;
        const vec *rows = parent->added[b * n_dims + j];
        lane *slack = child->slack[j] = child->slack_store + c->first_row[j];
        for (int32_t i = 0, n = n_chosen[j]; i < n; i++)
            slack[i] = parent->slack[j][i] - rows[i][at];
    }
    child->slack[d][n_chosen[d]] =
        dense->epsilon[d] - (dense->epsilon[d] < CAP ? parent->own[b][at] : 0);
    c->spans[d][n_chosen[d]] = v;
    for (int l = 0; l < n_dims; l++) {
        uint64_t *word = &fitting[c->space->first_word[l]];
        FOR_BLOCKS (block, needed[c->space->first_word[l]])
            *word &= ~(
                (uint64_t)(l == d ? recheck_block(c, parent, child, n_dims, d, (int32_t)block)
                                  : update_block(c, parent, child, n_dims, d, v, l, (int32_t)block))
                << block * LANES);
    }
}

/* Twins join together, so in any other dimension their noises add up. */
static void check_twins(const small_search *c, const small_frame *f, uint64_t *fitting) {
    int n_dims = c->space->n_dims;
    for (int d = 0; d < n_dims; d++) {
        int twin = c->space->twin[d];
        uint64_t *word = &fitting[c->space->first_word[d]];
        FOR_BLOCKS (block, twin > d ? *word : 0) {
            vec *const *first = f->added + (c->first_block[d] + (int32_t)block) * n_dims;
            vec *const *second = f->added + (c->first_block[twin] + (int32_t)block) * n_dims;
            vec margins = {0};
            for (int j = 0; j < n_dims; j++)
                for (int32_t i = 0; j != d && j != twin && i < f->node.n_chosen[j]; i++)
                    margins |= f->slack[j][i] - add(first[j][i], second[j][i]);
            *word &= ~((uint64_t)above((vec){0}, margins) << block * LANES);
        }
    }
}

/* False if too few elements are left. */
PT_INLINE bool keep_fitting(pt_node *node, int n_dims, const uint64_t *fitting) {
    bool enough = true;
    for (int d = 0; d < n_dims; d++) {
        int32_t w = node->space->first_word[d];
        node->excluded[w] &= fitting[w];
        node->n_open[d] = pt_count_bits(node->open[w] &= fitting[w]);
        enough &= pt_span_size(node, d) >= node->least[d];
    }
    return enough;
}

/* The frame of the child that chooses v, or NULL if it has no pattern. */
PT_INLINE small_frame *choose(const small_search *c, small_frame *parent, int n_dims, int d,
                              int32_t v, bool has_twins) {
    const pt_space *space = c->space;
    uint64_t needed[PT_MAX_DIMS], fitting[PT_MAX_DIMS], bit = (uint64_t)1 << v;
    for (int32_t w = 0; w < space->n_words; w++)
        needed[w] = fitting[w] = parent->node.open[w] | parent->node.excluded[w];
    small_frame *child = deeper_frame(c, parent);
    int32_t w = space->first_word[d];
    bool is_twin = has_twins && space->twin[d] != d;
    for (int step = !is_twin; step < 2; step++) {
        /* The lanes of v's twin are still needed after the first of its two steps. */
        needed[w] &= step ? ~bit : UINT64_MAX;
        copy_node(&child->node, &parent->node);
        count_choice(c, parent, child, n_dims, d, v, needed, fitting);
        child->node.n_chosen[d]++;
        if (!step) {
            parent = child;
            child = deeper_frame(c, child);
            d = space->twin[d];
        }
    }
    child->node.chosen[w] |= bit;
    fitting[w] &= ~bit;
    if (has_twins)
        check_twins(c, child, fitting);
    return keep_fitting(&child->node, n_dims, fitting) ? child : NULL;
}

static void emit_chosen(const small_search *c, const small_frame *f) {
    int d = c->dense->measured_dim;
    int64_t noise = 0;
    for (int32_t i = 0; i < f->node.n_chosen[d]; i++)
        noise += c->dense->epsilon[d] - f->slack[d][i];
    pt_emit_span(c->walker, &f->node, density_of(c->dense, &f->node, noise));
}

PT_INLINE bool examine_span(const small_search *c, pt_node *node, int n_dims) {
    for (int d = 0; d < n_dims; d++) {
        int32_t *next = c->spans[d] + node->n_chosen[d];
        for (uint64_t bits = node->open[c->space->first_word[d]]; bits; bits &= bits - 1)
            *next++ = pt_lowest_bit(bits);
    }
    return pt_examine_span(c->walker, c->dense, node, c->spans, c->loads, false);
}

/* The noisiest element is the likeliest to split the patterns. */
PT_INLINE int32_t pick_element(const small_search *c, const small_frame *f, int n_dims,
                               bool has_loads, int *dim) {
    uint64_t best = 0;
    for (int d = 0; d < n_dims; d++) {
        const lane *noise = (const lane *)(has_loads ? c->loads[d] : f->own + c->first_block[d]);
        PT_FOR_BITS (e, w, 1, f->node.open[c->space->first_word[d]]) {
            uint64_t key = (uint64_t)noise[e] << 10 | (uint64_t)(d << 6 | e);
            best = key > best ? key : best;
        }
    }
    *dim = best >> 6 & 15;
    return best & 63;
}

typedef void small_searcher(const small_search *c, small_frame *f);

PT_INLINE void search(const small_search *c, small_frame *f, int n_dims, bool has_twins,
                      small_searcher *recurse) {
    pt_walker *walker = c->walker;
    const pt_patterns *problem = walker->problem;
    pt_node *node = &f->node;
    f->level.given = false;
    while (!f->level.given && (!problem->has_limits || pt_apply_limits(walker, node))) {
        int32_t n_open = 0;
        uint64_t any_excluded = 0;
        for (int d = 0; d < n_dims; d++) {
            n_open += node->n_open[d];
            any_excluded |= node->excluded[c->space->first_word[d]];
        }
        if (!n_open && !problem->has_gaps) { /* every excluded element that is left extends it */
            if (!any_excluded)
                emit_chosen(c, f);
            break;
        }
        bool examined = !n_open || n_open >= SMALL_OPEN_TO_EXAMINE;
        if (examined && !examine_span(c, node, n_dims))
            break;
        int d;
        int32_t v = pick_element(c, f, n_dims, examined, &d);
        small_frame *child = choose(c, f, n_dims, d, v, has_twins);
        pt_exclude(node, d, v);
        pt_spend(walker, 20 * n_dims);
        if (child) {
            child->node.share = node->share /= 2;
            pt_push_level(walker, &f->level);
            recurse(c, child);
            walker->depth--;
        }
        if (pt_span_size(node, d) < node->least[d] || (n_open == 1 && !problem->has_gaps))
            break;
    }
    pt_advance(walker->worker, node->share);
}

/* Constants let the compiler unroll the common cases. */
#define SEARCHER(name, n_dims, has_twins)                                                          \
    static void name(const small_search *c, small_frame *f) {                                      \
        search(c, f, n_dims, has_twins, name);                                                     \
    }

SEARCHER(search_4, 4, false)
SEARCHER(search_twins_3, 3, true)
SEARCHER(search_any, c->space->n_dims, true)

/* Computes the counters from nothing. False if the node has no pattern. */
static bool count_all(const small_search *c, small_frame *f) {
    const pt_dense *dense = c->dense;
    pt_node *node = &f->node;
    int n_dims = dense->n_dims;
    uint64_t fitting[PT_MAX_DIMS];
    for (int l = 0; l < n_dims; l++) {
        int32_t w = c->space->first_word[l];
        fitting[w] = node->open[w] | node->excluded[w];
        FOR_BLOCKS (block, fitting[w] | node->chosen[w]) {
            int32_t b = c->first_block[l] + (int32_t)block;
            for (int j = 0; j < n_dims; j++) {
                if (j == l)
                    continue;
                axis axes[PT_MAX_DIMS];
                list_chosen_axes(c, node->n_chosen, n_dims, l, j, j, axes);
                vec *rows = f->added[b * n_dims + j] =
                    f->row_store + b * c->first_row[n_dims] + c->first_row[j];
                const vec *cells = block_of(dense, l, (int32_t)block);
                f->own[b] = (vec){0};
                for (int32_t i = 0; i < node->n_chosen[j]; i++) {
                    rows[i] =
                        sum_box(cells + c->spans[j][i] * dense->strides[l][j], axes, n_dims - 2);
                    f->own[b] = add(f->own[b], rows[i]);
                }
            }
        }
        const lane *own = (const lane *)(f->own + c->first_block[l]);
        f->slack[l] = f->slack_store + c->first_row[l];
        for (int32_t i = 0; i < node->n_chosen[l]; i++) {
            f->slack[l][i] =
                dense->epsilon[l] - (dense->epsilon[l] < CAP ? own[c->spans[l][i]] : 0);
            if (f->slack[l][i] < 0)
                return false;
        }
    }
    for (int l = 0; l < n_dims; l++) {
        uint64_t *word = &fitting[c->space->first_word[l]];
        FOR_BLOCKS (block, *word) {
            lane_mask over =
                recheck_block(c, f, f, n_dims, l, (int32_t)block) |
                above(f->own[c->first_block[l] + (int32_t)block], splat(dense->epsilon[l]));
            *word &= ~((uint64_t)over << block * LANES);
        }
    }
    check_twins(c, f, fitting);
    return keep_fitting(node, n_dims, fitting);
}

void pt_search_small(pt_walker *walker, const pt_dense *dense, pt_node *node) {
    const pt_space *space = node->space;
    int n_dims = space->n_dims;
    small_search c;
    c.walker = walker, c.dense = dense, c.space = space;
    c.first_block[0] = c.first_row[0] = 0;
    for (int d = 0; d < n_dims; d++) {
        c.first_block[d + 1] = c.first_block[d] + blocks_for(space->size[d]);
        c.first_row[d + 1] = c.first_row[d] + pt_span_size(node, d);
        c.spans[d] = PT_TAKE(walker->arena, int32_t, pt_span_size(node, d));
        c.loads[d] = PT_TAKE(walker->arena, vec, blocks_for(space->size[d]));
        pt_list_span(node, d, c.spans[d]);
    }
    small_frame *f = new_frame(&c);
    copy_node(&f->node, node);
    pt_spend(walker, 100 * n_dims);
    if (!count_all(&c, f))
        return;
    f->node.share = node->share;
    node->share = 0;
    bool has_twins = space->n_words < n_dims; /* which share a word */
    (n_dims == 3 ? search_twins_3 : n_dims == 4 && !has_twins ? search_4 : search_any)(&c, f);
}
