/* The search of a matrix as a graph: cliques and k-plexes for twins, and k-biplexes otherwise.
 *
 * Each element of either dimension is a vertex, with a lane in every vector and a bit in every set.
 * Its *slack* is its epsilon less its noise over the chosen vertices, and its *load* is its noise
 * over the span. Twins whose cells differ by direction have two of each, one for each *way*.
 */
#include "patterns/lanes.h"
#include "patterns/packing.h"
#include "patterns/sparse.h"

enum { MOST_WORDS = PT_MOST_VERTICES / 64, PLANE_BITS = 8 * sizeof(lane) };

/* The most lanes that have code of their own, with loads that fit in the registers. */
enum { MOST_UNROLLED = 128 };

/* With fewer open vertices, a subtree is over before packing the graph again has paid. */
enum { WORTH_PACKING = 6 };
/* Nor does it pay unless it leaves at most this part of the lanes. */
static const double PACKED_PART = 0.7;

/* For the progress bar: a child is taken to be this part of what is left of its parent. */
enum { TYPICAL_CHILDREN = 4 };

typedef uint64_t set[MOST_WORDS];

/* What the code is specialized on. */
typedef struct {
    int32_t n_lanes; /* 32, or a multiple of 64 */
    int32_t n_ways;
    bool weighted; /* or else a cell's noise is 0 or 1, and there is one way */
    bool exact;    /* no noise is allowed, so there is no slack to keep */
} form;

typedef struct {
    pt_walker *walker;
    form form;
    bool twins;
    lane full, epsilon[2]; /* an absent cell's noise, and each dimension's limit */
    int32_t n_rows;        /* vertices from here on are never in a span, and have no rows */
    pt_space space;        /* both dimensions are numbered by lane; a span's ids ascend in each */
    uint64_t *sides[2];    /* the vertices of each dimension */
    uint64_t *absent;      /* by vertex, those with which it lacks a cell, in the first way */
    uint64_t *noisy;       /* by vertex, those with which it has any noise */
    vec *planes;           /* unweighted: `absent` by lane, for each PLANE_BITS rows */
    vec *noise;            /* weighted: by vertex and way, what it adds to each lane */
} graph;

typedef struct {
    pt_level level;
    const graph *graph;
    double share;
    int32_t least[2];
    vec *slack; /* by way */
    uint64_t *chosen, *open, *excluded;
} frame;

typedef void searcher(frame *f);
static searcher *searcher_for(form m);

PT_INLINE int32_t words_of(form m) {
    return (m.n_lanes + 63) / 64;
}

PT_INLINE int32_t blocks_of(form m) {
    return m.n_lanes / LANES;
}

#define FOR_WORDS(w) for (int32_t w = 0; w < words_of(m); w++)
#define FOR_WAYS(way) for (int32_t way = 0; way < m.n_ways; way++)
#define FOR_MEMBERS(v, word) PT_FOR_BITS (v, w, words_of(m), word)
/* Loops over the blocks of one word of a set. */
#define FOR_BLOCKS(b, w)                                                                           \
    for (int32_t b##_in = 0, b = (w) * (64 / LANES);                                               \
         b##_in < (m.n_lanes < 64 ? PLANE_BITS : 64) / LANES; b##_in++, b++)

PT_INLINE lane at_lane(const vec *values, int32_t v) {
    return ((const lane *)values)[v];
}

PT_INLINE const uint64_t *row_of(const uint64_t *rows, int32_t v, form m) {
    return rows + v * words_of(m);
}

PT_INLINE vec *noise_of(const graph *g, int32_t v, int32_t way, form m) {
    return g->noise + (v * m.n_ways + way) * blocks_of(m);
}

PT_INLINE int32_t count_both(const uint64_t *a, const uint64_t *b, form m) {
    int32_t count = 0;
    FOR_WORDS (w)
        count += pt_count_bits(a[w] & b[w]);
    return count;
}

/* One word of the set of lanes whose values pass a limit. */
PT_INLINE uint64_t word_above(const vec *values, lane limit, int32_t w, form m) {
    uint64_t word = 0;
    FOR_BLOCKS (b, w)
        word |= (uint64_t)above(values[b], splat(limit)) << b_in * LANES;
    return word;
}

/* The same in any way, with a limit for each dimension. */
PT_INLINE uint64_t word_past(const graph *g, const vec *values, const lane *limits, int32_t w,
                             form m) {
    uint64_t first = word_above(values, limits[0], w, m);
    if (m.n_ways == 2)
        return first | word_above(values + blocks_of(m), limits[1], w, m);
    if (g->twins)
        return first;
    return (first & g->sides[0][w]) | (word_above(values, limits[1], w, m) & g->sides[1][w]);
}

PT_INLINE vec count_lane_bits(vec bits) {
#if defined(__AVX512VPOPCNTDQ__)
    return (vec)_mm512_popcnt_epi32((__m512i)bits);
#elif defined(__AVX2__)
    const __m256i counts =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
    vec bytes = (vec)_mm256_shuffle_epi8(counts, (__m256i)(bits & 0x0f0f0f0f)) +
                (vec)_mm256_shuffle_epi8(counts, (__m256i)(bits >> 4 & 0x0f0f0f0f));
    return (vec)_mm256_madd_epi16(_mm256_maddubs_epi16((__m256i)bytes, _mm256_set1_epi8(1)),
                                  _mm256_set1_epi16(1));
#else
    typedef uint32_t unsigned_vec PT_VECTOR;
    unsigned_vec x = (unsigned_vec)bits;
    x -= x >> 1 & 0x55555555;
    x = (x & 0x33333333) + (x >> 2 & 0x33333333);
    x = (x + (x >> 4)) & 0x0f0f0f0f;
    x += x >> 8;
    return (vec)((x + (x >> 16)) & 63);
#endif
}

/* Sums the noise that these vertices give to each lane of the words that have a `wanted` one. */
PT_INLINE void sum_noise(const graph *g, const uint64_t *vertices, const uint64_t *wanted,
                         int32_t way, vec *sums, form m) {
    int32_t n_planes = m.n_lanes <= 64 ? m.n_lanes / PLANE_BITS : (g->n_rows - 1) / PLANE_BITS + 1;
    FOR_WORDS (word) {
        vec sum[64 / LANES];
        FOR_BLOCKS (b, word)
            sum[b_in] = (vec){0};
        bool is_wanted = m.n_lanes <= 64 || wanted[word];
        if (is_wanted && m.weighted) {
            FOR_MEMBERS (v, vertices[w])
                FOR_BLOCKS (b, word)
                    sum[b_in] += noise_of(g, v, way, m)[b];
        } else if (is_wanted) {
            for (int32_t p = 0; p < n_planes; p++) {
                vec some = splat((lane)(uint32_t)(vertices[p / 2] >> p % 2 * PLANE_BITS));
                FOR_BLOCKS (b, word)
                    sum[b_in] += count_lane_bits(g->planes[p * blocks_of(m) + b] & some);
            }
        }
        FOR_BLOCKS (b, word)
            sums[b] = sum[b_in];
    }
    pt_spend(g->walker, 10 + words_of(m) * (m.weighted ? 2 * count_both(vertices, vertices, m)
                                                       : 2 * n_planes));
}

/* The vertex of a set with the highest value, or with the lowest if `sign` is -1. */
PT_INLINE int32_t find_extreme(const vec *values, const uint64_t *among, lane sign, form m) {
    vec best = splat(-CAP);
    FOR_WORDS (w)
        FOR_BLOCKS (b, w)
            best = pick_lanes(mask_of_block(among, b), vec_max(best, sign * values[b]), best);
    best = splat(highest_lane(best) - 1);
    for (int32_t w = 0;; w++) {
        uint64_t word = 0;
        FOR_BLOCKS (b, w)
            word |= (uint64_t)above(sign * values[b], best) << b_in * LANES;
        if (word & among[w] || words_of(m) == 1)
            return 64 * w + pt_lowest_bit(word & among[w]);
    }
}

/* ---- Graphs ---- */

static int32_t lanes_for(int32_t n_vertices) {
    return n_vertices <= PLANE_BITS ? PLANE_BITS : (n_vertices + 63) / 64 * 64;
}

/* Gives a graph room for its form and rows. Its sides are empty. */
static void lay_out(graph *g) {
    pt_arena *arena = g->walker->arena;
    form m = g->form;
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
        g->noise = PT_TAKE(arena, vec, g->n_rows * m.n_ways * blocks_of(m));
}

/* Completes a graph from the rows of its span: those of `noise`, or if unweighted of `absent`. */
static void complete(graph *g, const uint64_t *span) {
    form m = g->form;
    FOR_MEMBERS (v, m.weighted ? span[w] : 0)
        FOR_WORDS (word) {
            const vec *last = noise_of(g, v, m.n_ways - 1, m);
            g->absent[v * words_of(m) + word] = word_above(last, g->full - 1, word, m);
            FOR_WAYS (way)
                g->noisy[v * words_of(m) + word] |= word_above(noise_of(g, v, way, m), 0, word, m);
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

PT_INLINE void place_frame(frame *f, pt_arena *arena, form m) {
    int32_t n_vectors = m.exact ? 0 : m.n_ways * blocks_of(m);
    f->slack =
        pt_arena_take(arena, 1, (size_t)n_vectors * sizeof(vec) + 3 * (size_t)words_of(m) * 8);
    f->chosen = (uint64_t *)(f->slack + n_vectors);
    f->open = f->chosen + words_of(m);
    f->excluded = f->open + words_of(m);
}

static void pack_lanes(const vec *values, const uint64_t *live, int32_t n_words, vec *packed,
                       form m) {
    FOR_BLOCKS (b, words_of(m) - 1)
        packed[b] = (vec){0};
    pt_pack_values((const lane *)values, live, n_words, (lane *)packed);
}

/* Searches a frame on a graph of its live vertices alone. */
static void search_smaller(const frame *f, const uint64_t *live, int32_t n_live) {
    const graph *old = f->graph;
    int32_t n_old = words_of(old->form);
    graph g = *old;
    frame packed = *f;
    packed.graph = &g;
    g.form.n_lanes = lanes_for(n_live);
    form m = g.form;
    place_frame(&packed, g.walker->arena, m);
    pt_pack_bits(f->chosen, live, n_old, packed.chosen, words_of(m));
    pt_pack_bits(f->open, live, n_old, packed.open, words_of(m));
    pt_pack_bits(f->excluded, live, n_old, packed.excluded, words_of(m));
    for (int32_t way = 0; way < m.n_ways && !m.exact; way++)
        pack_lanes(f->slack + way * blocks_of(old->form), live, n_old,
                   packed.slack + way * blocks_of(m), m);
    set span;
    FOR_WORDS (w)
        if ((span[w] = packed.chosen[w] | packed.open[w]))
            g.n_rows = 64 * w + 64 - pt_leading_zeros(span[w]);
    lay_out(&g);
    pt_pack_values(old->space.ids[0], live, n_old, g.space.ids[0]);
    for (int d = 0; d < 2; d++)
        pt_pack_bits(old->sides[d], live, n_old, g.sides[d], words_of(m));
    int32_t *origins = PT_TAKE(g.walker->arena, int32_t, n_live), *next = origins;
    PT_FOR_BITS (v, w, n_old, live[w])
        *next++ = v;
    FOR_MEMBERS (v, span[w]) {
        const uint64_t *absent = row_of(old->absent, origins[v], old->form);
        if (m.weighted)
            FOR_WAYS (way)
                pack_lanes(noise_of(old, origins[v], way, old->form), live, n_old,
                           noise_of(&g, v, way, m), m);
        else if (words_of(m) == 1)
            pt_pack_bits(absent, live, n_old, g.absent + v, 1);
        else
            pt_pack_bits(absent, live, n_old, g.absent + v * words_of(m), words_of(m));
    }
    complete(&g, span);
    searcher_for(m)(&packed);
}

/* ---- Frames as nodes ---- */

static pt_node *make_node(pt_walker *walker, const pt_level *level) {
    const frame *f = (const frame *)level;
    const graph *g = f->graph;
    form m = g->form;
    pt_node *node =
        pt_new_node(walker->arena, &g->space, (int32_t[PT_MAX_DIMS]){f->least[0], f->least[1]});
    for (int d = 0; d < 2 - g->twins; d++) {
        pt_side side = pt_side_of(node, d);
        FOR_WORDS (w) {
            side.chosen[w] = f->chosen[w] & g->sides[d][w];
            side.open[w] = f->open[w] & g->sides[d][w];
            side.excluded[w] = f->excluded[w] & g->sides[d][w];
        }
        pt_recount(node, d);
    }
    node->share = f->share;
    return node;
}

/* Lets the query's limits raise the least sizes, and exclude vertices. False if they end the frame.
 */
static bool apply_limits(frame *f) {
    pt_walker *walker = f->graph->walker;
    form m = f->graph->form;
    pt_mark mark = pt_arena_mark(walker->arena);
    pt_node *node = make_node(walker, &f->level);
    bool alive = pt_deduce(walker, node);
    for (int d = 0; d < 2; d++) {
        f->least[d] = node->least[d];
        FOR_WORDS (w) {
            f->excluded[w] |= pt_side_of(node, d).excluded[w];
            f->open[w] &= ~f->excluded[w];
        }
    }
    pt_arena_release(walker->arena, mark);
    return alive;
}

PT_INLINE void emit(const frame *f, const uint64_t *span, const vec *loads, form m) {
    const graph *g = f->graph;
    pt_walker *walker = g->walker;
    int32_t sizes[2] = {count_both(span, g->sides[0], m), count_both(span, g->sides[1], m)};
    int64_t noise = 0;
    if (m.weighted) {
        FOR_MEMBERS (v, span[w] & g->sides[0][w])
            noise += at_lane(loads, v);
    } else if (!m.exact) {
        vec sum = {0};
        FOR_WORDS (w) {
            uint64_t first = span[w] & g->sides[0][w];
            FOR_BLOCKS (b, w)
                sum = pick_lanes(mask_of_block(&first, b_in), sum + loads[b], sum);
        }
        lane total = 0;
        for (int i = 0; i < LANES; i++)
            total += sum[i];
        noise = total;
    }
    double most = (double)g->full * sizes[0] * sizes[1];
    const pt_node *node = walker->query->goal.n_instructions ? make_node(walker, &f->level) : NULL;
    uint32_t *out = pt_start_row(walker, node, sizes, (most - (double)noise) / most);
    for (int d = 0; out && d < 2; d++) {
        set side;
        FOR_WORDS (w)
            side[w] = span[w] & g->sides[d][w];
        out = pt_write_list(walker, d, g->space.ids[0], side, words_of(m), out);
    }
}

/* ---- The search ---- */

/* Keeps the vertices that would not overdraw the slack of a chosen one. */
PT_INLINE void keep_affordable(frame *f, int32_t chosen, form m) {
    const graph *g = f->graph;
    FOR_WORDS (w) {
        uint64_t costly = 0;
        if (!m.weighted)
            costly = m.exact || !at_lane(f->slack, chosen) ? row_of(g->absent, chosen, m)[w] : 0;
        for (int32_t way = 0; way < m.n_ways && m.weighted; way++)
            costly |= word_above(noise_of(g, chosen, m.n_ways - 1 - way, m),
                                 at_lane(f->slack + way * blocks_of(m), chosen), w, m);
        f->open[w] &= ~costly;
        f->excluded[w] &= ~costly;
    }
}

/* Makes the frame that chooses v, and keeps what still fits. It may be the parent itself. */
PT_INLINE void choose(const frame *parent, int32_t v, frame *f, form m) {
    const graph *g = parent->graph;
    const uint64_t *noisy = row_of(g->noisy, v, m);
    FOR_WORDS (w) {
        uint64_t bit = w == v >> 6 || words_of(m) == 1 ? (uint64_t)1 << (v & 63) : 0, gone = bit;
        for (int32_t way = 0; way < m.n_ways && !m.exact; way++)
            FOR_BLOCKS (b, w) {
                vec slack = parent->slack[way * blocks_of(m) + b];
                if (m.weighted)
                    slack -= noise_of(g, v, way, m)[b];
                else
                    slack = pick_lanes(mask_of_block(noisy, b), slack - 1, slack);
                f->slack[way * blocks_of(m) + b] = slack;
                gone |= (uint64_t)above((vec){0}, slack) << b_in * LANES;
            }
        f->chosen[w] = parent->chosen[w] | bit;
        f->open[w] = parent->open[w] & ~gone;
        f->excluded[w] = parent->excluded[w] & ~gone;
    }
    keep_affordable(f, v, m);
    FOR_MEMBERS (other, m.exact ? 0 : f->chosen[w] & noisy[w])
        keep_affordable(f, other, m);
}

/* Drops vertices. False if one of them is chosen. */
PT_INLINE bool drop(frame *f, int32_t w, uint64_t vertices, uint64_t *lost) {
    *lost |= f->open[w] & vertices;
    f->open[w] &= ~vertices;
    f->excluded[w] &= ~vertices;
    return !(f->chosen[w] & vertices);
}

/* A chosen vertex can take only as many of those with which it lacks a cell as its slack pays for.
 * So the rest of dimension d's open vertices must make up its deficit, and every vertex across must
 * afford that many of them. */
PT_INLINE bool bound_by_slack(frame *f, int d, const uint64_t *overloaded, vec *scratch,
                              uint64_t *lost, form m) {
    const graph *g = f->graph;
    const uint64_t *side = g->sides[d], *across = g->sides[!d];
    int32_t n_needed = f->least[d] - count_both(f->chosen, side, m);
    set rest, live;
    FOR_WORDS (w) {
        rest[w] = f->open[w] & side[w];
        live[w] = (f->chosen[w] | f->open[w] | f->excluded[w]) & across[w];
    }
    if (n_needed <= 0)
        return true;
    uint64_t any = 0;
    FOR_MEMBERS (v, f->chosen[w] & overloaded[w] & across[w]) {
        const uint64_t *absent = row_of(g->absent, v, m);
        int32_t n_paid = m.weighted ? at_lane(f->slack, v) / g->full : at_lane(f->slack, v);
        uint64_t binds = -(uint64_t)(count_both(absent, rest, m) > n_paid);
        n_needed -= n_paid & (int32_t)binds;
        FOR_WORDS (word)
            rest[word] &= ~(absent[word] & binds);
        any |= binds;
    }
    int32_t n_spare = count_both(rest, rest, m) - n_needed;
    if (n_spare < 0 || n_needed <= 0 || !any)
        return n_spare >= 0;
    bool alive = true;
    FOR_WAYS (way) {
        sum_noise(g, rest, live, way, scratch, m);
        FOR_WORDS (w) {
            FOR_BLOCKS (b, w)
                scratch[b] -= f->slack[way * blocks_of(m) + b];
            alive &= drop(f, w, word_above(scratch, n_spare * g->full, w, m) & across[w], lost);
        }
    }
    return alive;
}

/* Drops what cannot be in a pattern of the least sizes, until nothing more goes. Leaves the span,
 * the loads, and which vertices are overloaded. False if no pattern is left. */
PT_INLINE bool reduce(frame *f, uint64_t *span, vec *loads, uint64_t *overloaded, form m) {
    const graph *g = f->graph;
    for (;;) {
        set live;
        FOR_WORDS (w) {
            span[w] = f->chosen[w] | f->open[w];
            live[w] = span[w] | f->excluded[w];
        }
        int32_t n_spare[2] = {count_both(span, g->sides[0], m) - f->least[0],
                              count_both(span, g->sides[1], m) - f->least[1]};
        if ((n_spare[0] | n_spare[1]) < 0)
            return false;
        FOR_WAYS (way)
            sum_noise(g, span, live, way, loads + way * blocks_of(m), m);
        /* Leaving out a vertex saves at most one absent cell. */
        lane limits[2] = {g->epsilon[0] + n_spare[1] * g->full,
                          g->epsilon[1] + n_spare[0] * g->full};
        uint64_t lost = 0, any_overloaded = 0;
        bool alive = true;
        FOR_WORDS (w) {
            alive &= drop(f, w, word_past(g, loads, limits, w, m), &lost);
            overloaded[w] = word_past(g, loads, g->epsilon, w, m);
            any_overloaded |= overloaded[w] & f->chosen[w];
        }
        for (int d = 0; d < 2 - g->twins && !m.exact && alive && !lost && any_overloaded; d++)
            alive = bound_by_slack(f, d, overloaded, loads + m.n_ways * blocks_of(m), &lost, m);
        if (!alive || !lost)
            return alive;
    }
}

/* True if an excluded vertex fits the span, and gives each vertex of the span no noise or a load
 * that is still within epsilon. It extends every pattern of the frame. */
PT_INLINE bool is_extended(const frame *f, const uint64_t *span, const vec *loads,
                           const uint64_t *overloaded, form m) {
    const graph *g = f->graph;
    set fitting, tight;
    uint64_t any = 0;
    FOR_WORDS (w)
        any |= fitting[w] = f->excluded[w] & ~overloaded[w];
    if (!any || m.exact)
        return any;
    lane limits[2] = {g->epsilon[0] - g->full, g->epsilon[1] - g->full};
    FOR_WORDS (w)
        tight[w] = span[w] & word_past(g, loads, limits, w, m);
    FOR_MEMBERS (v, tight[w]) {
        any = 0;
        FOR_WORDS (word) {
            if (!m.weighted)
                fitting[word] &= ~row_of(g->noisy, v, m)[word];
            for (int32_t way = 0; way < m.n_ways && m.weighted; way++) {
                int d = g->twins ? way : pt_has_bit(g->sides[1], (size_t)v);
                lane room = g->epsilon[d] - at_lane(loads + way * blocks_of(m), v);
                fitting[word] &= ~word_above(noise_of(g, v, m.n_ways - 1 - way, m),
                                             room < 0 ? 0 : room, word, m);
            }
            any |= fitting[word];
        }
        if (!any)
            return false;
    }
    return true;
}

/* With no noise allowed, a *pivot* extends any pattern that has only its neighbours. So each closed
 * one holds it, or a vertex with which it lacks a cell. */
PT_INLINE void list_around_pivot(const frame *f, const vec *loads, uint64_t *branches, form m) {
    const graph *g = f->graph;
    FOR_WORDS (w)
        branches[w] = f->open[w] | f->excluded[w];
    int32_t pivot = find_extreme(loads, branches, -1, m);
    FOR_WORDS (w) {
        uint64_t row = 0;
        for (int32_t p = 2 * w; p < 2 * w + 2 && 64 * w < g->n_rows; p++)
            row |= (uint64_t)(uint32_t)at_lane(g->planes + p * blocks_of(m), pivot)
                   << p % 2 * PLANE_BITS;
        branches[w] = f->open[w] & (row | (w == pivot >> 6 ? (uint64_t)1 << (pivot & 63) : 0));
    }
}

/* The most overloaded vertex must go, or else some that give it noise. */
PT_INLINE int32_t pick_vertex(const frame *f, const uint64_t *span, vec *loads,
                              const uint64_t *overloaded, form m) {
    set among;
    FOR_WORDS (w)
        among[w] = overloaded[w] & span[w];
    for (int32_t b = 0; m.n_ways == 2 && b < blocks_of(m); b++)
        loads[b] += loads[blocks_of(m) + b];
    int32_t v = find_extreme(loads, among, 1, m);
    if (!pt_has_bit(f->chosen, (size_t)v))
        return v;
    FOR_WORDS (w)
        among[w] = f->open[w] & row_of(f->graph->noisy, v, m)[w];
    return find_extreme(loads, among, 1, m);
}

PT_INLINE void visit_child(frame *f, int32_t v, frame *child, form m, searcher *recurse) {
    pt_walker *walker = f->graph->walker;
    choose(f, v, child, m);
    f->open[v >> 6] ^= (uint64_t)1 << (v & 63);
    f->excluded[v >> 6] |= (uint64_t)1 << (v & 63);
    child->share = f->share / TYPICAL_CHILDREN;
    f->share -= child->share;
    child->level.given = false;
    child->least[0] = f->least[0], child->least[1] = f->least[1];
    pt_push_level(walker, &f->level);
    if (walker->depth < PT_MAX_DEPTH)
        recurse(child);
    else
        pt_unwind(walker, make_node(walker, &child->level));
    walker->depth--;
}

PT_INLINE void search(frame *f, form m, searcher *recurse) {
    const graph *g = f->graph;
    pt_walker *walker = g->walker;
    pt_mark mark = pt_arena_mark(walker->arena);
    vec near_loads[3 * MOST_UNROLLED / LANES], *loads = near_loads;
    if (m.n_lanes > MOST_UNROLLED)
        loads = PT_TAKE(walker->arena, vec, (m.n_ways + 1) * blocks_of(m));
    FOR_WORDS (w) /* only so that GCC sees them set */
        FOR_BLOCKS (b, w)
            loads[b] = (vec){0};
    frame child;
    child.graph = NULL;
    set span, overloaded, others;
    while (!f->level.given && (!walker->problem->has_limits || apply_limits(f)) &&
           reduce(f, span, loads, overloaded, m) && !is_extended(f, span, loads, overloaded, m)) {
        if (!count_both(span, overloaded, m)) {
            emit(f, span, loads, m);
            break;
        }
        if (m.n_lanes > (m.weighted ? 32 : 64)) {
            FOR_WORDS (w)
                others[w] = span[w] | f->excluded[w];
            int32_t n_live = count_both(others, others, m);
            if (lanes_for(n_live) <= PACKED_PART * m.n_lanes &&
                (count_both(f->open, f->open, m) >= WORTH_PACKING ||
                 walker->problem->forced_paths & PT_SPREAD_OUT)) {
                search_smaller(f, others, n_live);
                f->share = 0;
                break;
            }
        }
        if (!child.graph) {
            child = *f;
            place_frame(&child, walker->arena, m);
        }
        if (m.exact) {
            list_around_pivot(f, loads, others, m);
            FOR_MEMBERS (v, others[w])
                if (!f->level.given)
                    visit_child(f, v, &child, m, recurse);
            break;
        }
        visit_child(f, pick_vertex(f, span, loads, overloaded, m), &child, m, recurse);
    }
    if (!f->level.given)
        pt_advance(walker->worker, f->share);
    pt_arena_release(walker->arena, mark);
}

/* Constants let the compiler keep sets and loads in registers. */
#define SEARCHER(name, ...)                                                                        \
    static void name(frame *f) {                                                                   \
        search(f, (form){__VA_ARGS__}, name);                                                      \
    }
#define ANY_LANES (f->graph->form.n_lanes + 63) / 64 * 64

SEARCHER(search_cliques_32, 32, 1, false, true)
SEARCHER(search_cliques_64, 64, 1, false, true)
SEARCHER(search_cliques, ANY_LANES, 1, false, true)
SEARCHER(search_plexes_32, 32, 1, false, false)
SEARCHER(search_plexes_64, 64, 1, false, false)
SEARCHER(search_plexes_128, 128, 1, false, false)
SEARCHER(search_plexes, ANY_LANES, 1, false, false)
SEARCHER(search_weighted_32, 32, 1, true, false)
SEARCHER(search_weighted_64, 64, 1, true, false)
SEARCHER(search_weighted, ANY_LANES, 1, true, false)
SEARCHER(search_directed_32, 32, 2, true, false)
SEARCHER(search_directed, ANY_LANES, 2, true, false)

static searcher *searcher_for(form m) {
    static searcher *const searchers[][4] = {
        {search_cliques_32, search_cliques_64, search_cliques, search_cliques},
        {search_plexes_32, search_plexes_64, search_plexes_128, search_plexes},
        {search_weighted_32, search_weighted_64, search_weighted, search_weighted},
        {search_directed_32, search_directed, search_directed, search_directed}};
    return searchers[m.exact ? 0 : m.n_ways + m.weighted]
                    [m.n_lanes > MOST_UNROLLED ? 3 : m.n_lanes / 64];
}

/* ---- From cells to a graph ---- */

/* Numbers the span of each dimension by id, and then the excluded elements. */
static void number_vertices(graph *g, const pt_node *node, int32_t *const *lanes, frame *f) {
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
    form m = g->form;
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

/* Twins start with two ways, and keep one if both are the same. */
static void fill_noise(graph *g, const pt_sparse *sparse, int32_t *const *lanes) {
    form m = g->form;
    for (int32_t v = 0; v < g->n_rows; v++)
        FOR_WAYS (way)
            for (int32_t b = 0; b < blocks_of(m); b++) {
                uint64_t across = word_across(g, v, b * LANES / 64);
                noise_of(g, v, way, m)[b] =
                    pick_lanes(mask_of_block(&across, b % (64 / LANES)), splat(g->full), (vec){0});
            }
    double per_unit = 1.0 / g->walker->problem->unit;
    PT_FOR_CELLS (c, g->walker, sparse->n_cells, 5) {
        int32_t a = lanes[0][sparse->at[0][c]], b = lanes[1][sparse->at[1][c]];
        lane noise = g->full - (lane)(sparse->degrees[c] * per_unit + 0.5); /* exact */
        if (b < g->n_rows)
            ((lane *)noise_of(g, b, 0, m))[a] = noise;
        if (a < g->n_rows)
            ((lane *)noise_of(g, a, m.n_ways - 1, m))[b] = noise;
    }
    size_t bytes = (size_t)blocks_of(m) * sizeof(vec);
    for (int32_t v = 0; v < g->n_rows; v++)
        if (m.n_ways == 1 || memcmp(noise_of(g, v, 0, m), noise_of(g, v, 1, m), bytes))
            return;
    g->form.n_ways = 1;
    for (int32_t v = 1; v < g->n_rows; v++)
        memcpy(g->noise + v * blocks_of(m), noise_of(g, v, 0, m), bytes);
}

void PT_ISA_NAME(pt_search_plexes)(pt_walker *walker, const pt_sparse *sparse) {
    const pt_patterns *problem = walker->problem;
    pt_arena *arena = walker->arena;
    const pt_node *node = sparse->node;
    graph g = {walker, .twins = node->space->twin[0], .full = PT_FULL_DEGREE / problem->unit,
               .space = *node->space};
    g.n_rows = pt_span_size(node, 0) + (g.twins ? 0 : pt_span_size(node, 1));
    frame f = {
        {.make_node = make_node}, &g, node->share, {node->least[0], node->least[1]}, .slack = NULL};
    int32_t *lanes[2] = {PT_TAKE(arena, int32_t, node->space->size[0])};
    lanes[1] = g.twins ? lanes[0] : PT_TAKE(arena, int32_t, node->space->size[1]);
    int32_t n_vertices = (int32_t)pt_count_vertices(node);
    if (problem->forced_paths & PT_SPREAD_OUT && n_vertices <= MOST_UNROLLED)
        n_vertices = MOST_UNROLLED + 1;
    for (bool weighted = g.full > 1;; weighted = true) {
        g.form = (form){lanes_for(n_vertices), 1 + (weighted && g.twins), weighted,
                        !weighted && problem->noiseless};
        lay_out(&g);
        place_frame(&f, arena, g.form);
        number_vertices(&g, node, lanes, &f);
        if (weighted)
            fill_noise(&g, sparse, lanes);
        if (weighted || fill_absent(&g, sparse, lanes))
            break;
    }
    complete(&g, f.open);
    form m = g.form;
    for (int d = 0; d < 2; d++) { /* a limit that no slice can reach is as good as none */
        int64_t epsilon = walker->query->epsilon[d] / problem->unit;
        g.epsilon[d] = (lane)(epsilon < g.n_rows * g.full ? epsilon : g.n_rows * g.full);
    }
    if (g.twins && m.n_ways == 1)
        g.epsilon[0] = g.epsilon[1] = g.epsilon[g.epsilon[1] < g.epsilon[0]];
    for (int32_t way = 0; way < m.n_ways && !m.exact; way++)
        for (int32_t b = 0; b < blocks_of(m); b++)
            f.slack[way * blocks_of(m) + b] =
                pick_lanes(g.twins ? 0 : mask_of_block(g.sides[1], b), splat(g.epsilon[1]),
                           splat(g.epsilon[way]));
    for (int d = 0; d < 2 - g.twins; d++) {
        pt_side side = pt_side_of(node, d);
        PT_FOR_BITS (e, w, side.n_words, side.chosen[w]) {
            if (!pt_has_bit(f.open, (size_t)lanes[d][e])) {
                pt_advance(walker->worker, f.share);
                return;
            }
            choose(&f, lanes[d][e], &f, m);
        }
    }
    searcher_for(m)(&f);
}
