/* Making graphs: from sparse cells, and from a larger graph. */
#include "patterns/graph/graph.h"

/* Gives a graph room for its form and rows. Its sides are empty. */
static void lay_out(graph *g) {
    pt_arena *arena = g->walker->arena;
    graph_form m = g->form;
    int32_t n_words = words_of(m);
    g->space.n_words = g->twins ? n_words : 2 * n_words;
    g->space.first_word[1] = g->twins ? 0 : n_words;
    g->space.size[0] = g->space.size[1] = m.n_lanes;
    g->space.n_rows[0] = g->space.n_rows[1] = g->n_rows;
    g->space.ids[0] = g->space.ids[1] = PT_TAKE(arena, int32_t, m.n_lanes);
    g->sides[0] = PT_ZEROS(arena, uint64_t, (2 + g->n_rows * (1 + m.weighted)) * n_words);
    g->sides[1] = g->sides[0] + n_words;
    g->absent = g->sides[1] + n_words;
    g->noisy = g->absent + m.weighted * g->n_rows * n_words;
    if (m.weighted)
        g->noise = PT_TAKE(arena, vec, g->n_rows * m.n_directions * blocks_of(m));
}

/* Completes a graph from the rows of its span: those of `noise`, or if unweighted of `absent`. */
static void complete_graph(graph *g, const uint64_t *span) {
    graph_form m = g->form;
    FOR_WORDS (w)
        if (span[w] & g->sides[0][w])
            g->n_first_rows = 64 * w + 64 - pt_leading_zeros(span[w] & g->sides[0][w]);
    FOR_MEMBERS (v, m.weighted ? span[w] : 0)
        FOR_WORDS (word) {
            const vec *last = noise_of(g, v, m.n_directions - 1, m);
            g->absent[v * words_of(m) + word] = word_above(last, g->full - 1, word, m);
            FOR_DIRECTIONS (direction)
                g->noisy[v * words_of(m) + word] |=
                    word_above(noise_of(g, v, direction, m), 0, word, m);
        }
    pt_spend(g->walker, 50 + 4 * g->n_rows * blocks_of(m));
    if (m.weighted)
        return;
    int32_t n_planes = 2 * (int32_t)pt_words_for((size_t)g->n_rows);
    g->planes = PT_TAKE(g->walker->arena, vec, n_planes * blocks_of(m));
    for (int32_t p = 0; p < n_planes; p++)
        FOR_WORDS (word) {
            vec planes[64 / LANES] = {0};
            for (uint32_t left = (uint32_t)(span[p / 2] >> p % 2 * PLANE_BITS); left;
                 left &= left - 1) {
                uint64_t row = row_of(g->absent, p * PLANE_BITS + pt_lowest_bit(left), m)[word];
                vec bit = splat((lane)(left & -left));
                for (int i = 0; i < 64 / LANES; i++)
                    planes[i] = pick_lanes(mask_of_block(&row, i), planes[i] | bit, planes[i]);
            }
            for (int i = 0; i < 64 / LANES && i < blocks_of(m); i++)
                g->planes[p * blocks_of(m) + word * (64 / LANES) + i] = planes[i];
        }
}

/* ---- From a larger graph ---- */

static void pack_lanes(const vec *values, const uint64_t *live, int32_t n_words, vec *packed,
                       graph_form m) {
    FOR_WORD_BLOCKS (b, words_of(m) - 1)
        packed[b] = (vec){0};
    pt_pack_values((const lane *)values, live, n_words, (lane *)packed);
}

void pt_pack_graph(const graph_frame *f, const uint64_t *live, graph *g, graph_frame *packed) {
    const graph *old = f->graph;
    int32_t n_old = words_of(old->form);
    int32_t n_live = count_both(live, live, old->form);
    *g = *old;
    *packed = *f;
    packed->graph = g;
    g->form.n_lanes = lanes_for(n_live);
    graph_form m = g->form;
    place_frame(packed, g->walker->arena, m);
    pt_pack_bits(f->chosen, live, n_old, packed->chosen, words_of(m));
    pt_pack_bits(f->open, live, n_old, packed->open, words_of(m));
    pt_pack_bits(f->excluded, live, n_old, packed->excluded, words_of(m));
    for (int32_t direction = 0; direction < m.n_directions && !m.exact; direction++)
        pack_lanes(f->slack + direction * blocks_of(old->form), live, n_old,
                   packed->slack + direction * blocks_of(m), m);
    vertex_set span;
    FOR_WORDS (w)
        if ((span[w] = packed->chosen[w] | packed->open[w]))
            g->n_rows = 64 * w + 64 - pt_leading_zeros(span[w]);
    lay_out(g);
    pt_pack_values(old->space.ids[0], live, n_old, g->space.ids[0]);
    for (int d = 0; d < 2; d++)
        pt_pack_bits(old->sides[d], live, n_old, g->sides[d], words_of(m));
    int32_t *origins = PT_TAKE(g->walker->arena, int32_t, n_live), *next = origins;
    PT_FOR_BITS (v, w, n_old, live[w])
        *next++ = v;
    FOR_MEMBERS (v, span[w]) {
        const uint64_t *absent = row_of(old->absent, origins[v], old->form);
        if (m.weighted)
            FOR_DIRECTIONS (direction)
                pack_lanes(noise_of(old, origins[v], direction, old->form), live, n_old,
                           noise_of(g, v, direction, m), m);
        else if (words_of(m) == 1)
            pt_pack_bits(absent, live, n_old, g->absent + v, 1);
        else
            pt_pack_bits(absent, live, n_old, g->absent + v * words_of(m), words_of(m));
    }
    complete_graph(g, span);
}

/* ---- From cells ---- */

/* Numbers the span of each dimension by id, and then the excluded elements. */
static void number_vertices(graph *g, const pt_node *node, int32_t *const *lanes, graph_frame *f) {
    pt_arena *arena = g->walker->arena;
    int32_t *order = PT_TAKE(arena, int32_t, g->form.n_lanes), v = 0;
    memset(f->chosen, 0, 3 * (size_t)words_of(g->form) * sizeof(uint64_t));
    for (int excluded = 0; excluded < 2; excluded++)
        for (int d = 0; d < 2 - g->twins; d++) {
            pt_side side = pt_side_of(node, d);
            int32_t count = 0;
            PT_FOR_BITS (e, w, side.n_words, excluded ? side.excluded[w] : pt_span_word(side, w))
                order[count++] = e;
            pt_sort_by_key(arena, order, excluded ? 0 : count, side.ids);
            pt_set_bits(g->sides[d], v, v + count);
            pt_set_bits(g->sides[node->space->twin[d]], v, v + count);
            pt_set_bits(excluded ? f->excluded : f->open, v, v + count);
            for (int32_t i = 0; i < count; i++, v++)
                g->space.ids[0][lanes[d][order[i]] = v] = side.ids[order[i]];
        }
}

/* The lanes that have a cell with v, listed or not. */
static uint64_t word_across(const graph *g, int32_t v, int32_t w) {
    uint64_t own = w == v >> 6 ? (uint64_t)1 << (v & 63) : 0;
    return g->sides[pt_has_bit(g->sides[0], (size_t)v)][w] & ~own;
}

/* False if the cells differ by direction, and noise is allowed. */
static bool fill_absent(graph *g, const pt_sparse *sparse, int32_t *const *lanes) {
    graph_form m = g->form;
    int32_t n_rows = g->n_rows, n_words = words_of(m);
    /* The cells from and to each vertex. One more row takes those of the excluded ones. */
    uint64_t *from = PT_ZEROS(g->walker->arena, uint64_t, 2 * (n_rows + 1) * n_words);
    uint64_t *to = from + (n_rows + 1) * n_words, differ = 0;
    const int32_t *at_first = sparse->at[0], *at_second = sparse->at[1];
    PT_FOR_CELLS (c, g->walker, sparse->n_cells, 3) {
        int32_t a = lanes[0][at_first[c]], b = lanes[1][at_second[c]];
        pt_set_bit(from + (a < n_rows ? a : n_rows) * n_words, (size_t)b);
        pt_set_bit(to + (b < n_rows ? b : n_rows) * n_words, (size_t)a);
    }
    for (int32_t v = 0, i = 0; v < n_rows; v++)
        FOR_WORDS (w) {
            g->absent[i] = word_across(g, v, w) & ~(g->twins ? from[i] & to[i] : from[i] | to[i]);
            differ |= from[i] ^ to[i];
            i++;
        }
    return !differ || !g->twins || m.exact;
}

/* Twins start with two directions, and keep one if both are the same. */
static void fill_noise(graph *g, const pt_sparse *sparse, int32_t *const *lanes) {
    graph_form m = g->form;
    for (int32_t v = 0; v < g->n_rows; v++)
        FOR_DIRECTIONS (direction)
            for (int32_t b = 0; b < blocks_of(m); b++) {
                uint64_t across = word_across(g, v, b * LANES / 64);
                noise_of(g, v, direction, m)[b] =
                    pick_lanes(mask_of_block(&across, b % (64 / LANES)), splat(g->full), (vec){0});
            }
    double per_unit = 1.0 / g->walker->problem->unit;
    PT_FOR_CELLS (c, g->walker, sparse->n_cells, 5) {
        int32_t a = lanes[0][sparse->at[0][c]], b = lanes[1][sparse->at[1][c]];
        lane noise = g->full - (lane)(sparse->degrees[c] * per_unit + 0.5); /* exact */
        if (b < g->n_rows)
            ((lane *)noise_of(g, b, 0, m))[a] = noise;
        if (a < g->n_rows)
            ((lane *)noise_of(g, a, m.n_directions - 1, m))[b] = noise;
    }
    size_t bytes = (size_t)blocks_of(m) * sizeof(vec);
    for (int32_t v = 0; v < g->n_rows; v++)
        if (m.n_directions == 1 || memcmp(noise_of(g, v, 0, m), noise_of(g, v, 1, m), bytes))
            return;
    g->form.n_directions = 1;
    for (int32_t v = 1; v < g->n_rows; v++)
        memcpy(g->noise + v * blocks_of(m), noise_of(g, v, 0, m), bytes);
}

void pt_make_graph(pt_walker *walker, const pt_sparse *sparse, graph *g, graph_frame *f,
                   int32_t **lanes) {
    const pt_patterns *problem = walker->problem;
    pt_arena *arena = walker->arena;
    const pt_node *node = sparse->node;
    *g = (graph){walker, .twins = node->space->twin[0], .full = PT_FULL_DEGREE / problem->unit,
                 .space = *node->space};
    g->n_rows = pt_span_size(node, 0) + (g->twins ? 0 : pt_span_size(node, 1));
    g->scratch = PT_TAKE(arena, int32_t, g->n_rows);
    *f = (graph_frame){.graph = g, node->share, {node->least[0], node->least[1]}};
    lanes[0] = PT_TAKE(arena, int32_t, node->space->size[0]);
    lanes[1] = g->twins ? lanes[0] : PT_TAKE(arena, int32_t, node->space->size[1]);
    int32_t n_vertices = (int32_t)pt_count_vertices(node);
    if (problem->forced_paths & PT_SPREAD_OUT && n_vertices <= GRAPH_MOST_UNROLLED)
        n_vertices = GRAPH_MOST_UNROLLED + 1;
    for (bool weighted = g->full > 1;; weighted = true) {
        g->form = (graph_form){lanes_for(n_vertices), 1 + (weighted && g->twins), weighted,
                               !weighted && problem->noiseless};
        lay_out(g);
        place_frame(f, arena, g->form);
        number_vertices(g, node, lanes, f);
        if (weighted)
            fill_noise(g, sparse, lanes);
        if (weighted || fill_absent(g, sparse, lanes))
            break;
    }
    complete_graph(g, f->open);
    graph_form m = g->form;
    for (int d = 0; d < 2; d++) { /* a limit that no slice can reach is as good as none */
        int64_t epsilon = walker->query->epsilon[d] / problem->unit;
        g->epsilon[d] = (lane)(epsilon < g->n_rows * g->full ? epsilon : g->n_rows * g->full);
    }
    if (g->twins && m.n_directions == 1)
        g->epsilon[0] = g->epsilon[1] = g->epsilon[g->epsilon[1] < g->epsilon[0]];
    for (int32_t direction = 0; direction < m.n_directions && !m.exact; direction++)
        for (int32_t b = 0; b < blocks_of(m); b++)
            f->slack[direction * blocks_of(m) + b] =
                pick_lanes(g->twins ? 0 : mask_of_block(g->sides[1], b), splat(g->epsilon[1]),
                           splat(g->epsilon[direction]));
}
