/* A matrix as a graph, whose closed patterns are cliques or k-plexes for twins, and else
 * k-biplexes.
 *
 * Each element of either dimension is a vertex, with a lane in every vector and a bit in every set.
 * Its *slack* is its epsilon less its noise over the chosen vertices, and its *load* is its noise
 * over the span. Twins whose cells differ by direction have two of each, one for each direction.
 */
#ifndef PT_GRAPH_H
#define PT_GRAPH_H

#include "patterns/search/lanes.h"
#include "patterns/search/packing.h"

#define pt_make_graph PT_ISA_NAME(pt_make_graph)
#define pt_pack_graph PT_ISA_NAME(pt_pack_graph)

enum { MOST_WORDS = GRAPH_MOST_VERTICES / 64, PLANE_BITS = 8 * sizeof(lane) };

typedef uint64_t vertex_set[MOST_WORDS];

/* What the code is specialized on. */
typedef struct {
    int32_t n_lanes; /* 32, or a multiple of 64 */
    int32_t n_directions;
    bool weighted; /* or else a cell's noise is 0 or 1, and there is one direction */
    bool exact;    /* no noise is allowed, so there is no slack to keep */
} graph_form;

typedef struct {
    pt_walker *walker;
    graph_form form;
    bool twins;
    lane full, epsilon[2]; /* an absent cell's noise, and each dimension's limit */
    int32_t n_rows;        /* vertices from here on are never in a span, and have no rows */
    int32_t n_first_rows;  /* the same for the first dimension, whose span comes first */
    pt_space space;        /* both dimensions are numbered by lane; a span's ids ascend in each */
    uint64_t *sides[2];    /* the vertices of each dimension */
    uint64_t *absent;      /* by vertex, those with which it lacks a cell, in the first direction */
    uint64_t *noisy;       /* by vertex, those with which it has any noise */
    vec *planes;           /* unweighted: `absent` transposed, with PLANE_BITS rows to a lane */
    vec *noise;            /* weighted: by vertex and direction, what it adds to each lane */
    int32_t *scratch;      /* room to list the vertices that have rows */
} graph;

typedef struct {
    pt_level level;
    const graph *graph;
    double share;
    int32_t least[2];
    vec *slack; /* by direction */
    uint64_t *chosen, *open, *excluded;
} graph_frame;

PT_INLINE int32_t words_of(graph_form m) {
    return (m.n_lanes + 63) / 64;
}

PT_INLINE int32_t blocks_of(graph_form m) {
    return m.n_lanes / LANES;
}

/* These loops read the caller's `graph_form m`. FOR_MEMBERS declares `w`, which `word` may use. */
#define FOR_WORDS(w) for (int32_t w = 0; w < words_of(m); w++)
#define FOR_DIRECTIONS(direction)                                                                  \
    for (int32_t direction = 0; direction < m.n_directions; direction++)
#define FOR_MEMBERS(v, word) PT_FOR_BITS (v, w, words_of(m), word)
/* Loops over the blocks of one word of a set. */
#define FOR_WORD_BLOCKS(b, w)                                                                      \
    for (int32_t b##_in = 0, b = (w) * (64 / LANES);                                               \
         b##_in < (m.n_lanes < 64 ? PLANE_BITS : 64) / LANES; b##_in++, b++)

PT_INLINE lane at_lane(const vec *values, int32_t v) {
    return ((const lane *)values)[v];
}

PT_INLINE const uint64_t *row_of(const uint64_t *rows, int32_t v, graph_form m) {
    return rows + v * words_of(m);
}

PT_INLINE vec *noise_of(const graph *g, int32_t v, int32_t direction, graph_form m) {
    return g->noise + (v * m.n_directions + direction) * blocks_of(m);
}

PT_INLINE int32_t count_both(const uint64_t *a, const uint64_t *b, graph_form m) {
    int32_t count = 0;
    FOR_WORDS (w)
        count += pt_count_bits(a[w] & b[w]);
    return count;
}

/* One word of the set of lanes whose values pass a limit. */
PT_INLINE uint64_t word_above(const vec *values, lane limit, int32_t w, graph_form m) {
    uint64_t word = 0;
    FOR_WORD_BLOCKS (b, w)
        word |= (uint64_t)above(values[b], splat(limit)) << b_in * LANES;
    return word;
}

PT_INLINE int32_t lanes_for(int32_t n_vertices) {
    return n_vertices <= PLANE_BITS ? PLANE_BITS : (n_vertices + 63) / 64 * 64;
}

PT_INLINE void place_frame(graph_frame *f, pt_arena *arena, graph_form m) {
    int32_t n_vectors = m.exact ? 0 : m.n_directions * blocks_of(m);
    f->slack =
        pt_arena_take(arena, 1, (size_t)n_vectors * sizeof(vec) + 3 * (size_t)words_of(m) * 8);
    f->chosen = (uint64_t *)(f->slack + n_vectors);
    f->open = f->chosen + words_of(m);
    f->excluded = f->open + words_of(m);
}

/* ---- build.isa.c ---- */

/* Makes the graph of a node, and a frame on it in which the whole span is open. lanes[d] gets the
 * vertex of each element. */
void pt_make_graph(pt_walker *walker, const pt_sparse *sparse, graph *g, graph_frame *f,
                   int32_t **lanes);
/* Makes a graph of a frame's live vertices alone, and the same frame on it. */
void pt_pack_graph(const graph_frame *f, const uint64_t *live, graph *g, graph_frame *packed);

#endif
