/* The search near the leaves in two or three dimensions, with all elements in one row of lanes.
 *
 * It does what small.lanes.c and closure.lanes.c do, for the same reasons, but a step is one short
 * loop whatever its dimension. For each element g of the span, a frame has the noise that each lane
 * shares with g: over the chosen elements, and over the span. No slice of the span could saturate
 * a lane, so counters can be decreased.
 */
#include "patterns/dense/dense.h"

#define VECTORS_FOR(n_lanes) (((n_lanes) + LANES - 1) / LANES)
enum { MOST_VECTORS = VECTORS_FOR(SMALL_ELEMENTS) };

typedef struct {
    uint64_t chosen, open, excluded;
    bool given;
    double share;
    vec *slack, *load;            /* epsilon less the noise over the chosen; noise over the span */
    vec *over_chosen, *over_span; /* a row for each lane of the span */
} packed_frame;

typedef struct {
    pt_walker *walker;
    const pt_dense *dense;
    pt_node *node; /* scratch, for what works on nodes */
    int32_t first_lane[3], least[3];
    uint64_t lanes[3];
    vec epsilon[MOST_VECTORS];
    /* In three dimensions, the cells of two elements and each lane are at cells + places[a][b].
     * That row is zeros if a and b are of one dimension. */
    const vec *cells;
    uint16_t places[SMALL_ELEMENTS][SMALL_ELEMENTS];
    int32_t n_frames;
    packed_frame frames[SMALL_ELEMENTS + 2];
} packed_search;

#define FOR_LANES(e, mask)                                                                         \
    for (uint64_t e##_left = (mask), e = 0; e##_left && (e = pt_lowest_bit(e##_left), 1);          \
         e##_left &= e##_left - 1)
#define FOR_VECTORS(i) _Pragma("GCC unroll 8") for (int i = 0; i < width; i++)

PT_INLINE uint64_t lanes_above(const vec *a, const vec *b, int width) {
    uint64_t mask = 0;
    FOR_VECTORS (i)
        mask |= (uint64_t)above(a[i], b[i]) << i * LANES;
    return mask;
}

/* Several tests are made at once by OR-ing their margins, which keeps any sign bit. */
PT_INLINE uint64_t not_negative(const vec *margins, int width) {
    static const vec zeros[MOST_VECTORS];
    return ~lanes_above(zeros, margins, width);
}

static pt_node *as_node(const packed_search *c, const packed_frame *f) {
    pt_node *node = c->node;
    for (int d = 0; d < c->dense->n_dims; d++) {
        node->chosen[d] = (f->chosen & c->lanes[d]) >> c->first_lane[d];
        node->open[d] = (f->open & c->lanes[d]) >> c->first_lane[d];
        node->excluded[d] = (f->excluded & c->lanes[d]) >> c->first_lane[d];
        node->n_chosen[d] = pt_count_bits(node->chosen[d]);
        node->n_open[d] = pt_count_bits(node->open[d]);
        node->least[d] = c->least[d];
    }
    return node;
}

static void add_frame(packed_search *c, int width) {
    packed_frame *f = &c->frames[c->n_frames++];
    size_t n_rows = c->dense->n_dims == 3 ? (size_t)width * LANES : 0;
    f->slack = PT_TAKE(c->walker->arena, vec, (2 + 2 * n_rows) * (size_t)width);
    f->load = f->slack + width;
    /* In two dimensions, what two elements share is their one cell. */
    f->over_chosen = n_rows ? f->load + width : (vec *)c->cells;
    f->over_span = f->over_chosen + n_rows * (size_t)width;
}

static void share_work(packed_search *c, packed_frame *deepest) {
    pt_share_work(c->walker);
    for (packed_frame *f = c->frames; f <= deepest && pt_should_share(c->walker); f++) {
        if (f->given)
            continue;
        as_node(c, f)->share = f->share;
        if (pt_apply_limits(c->walker, c->node))
            pt_give_node(c->walker, c->node);
        f->share = c->node->share;
        f->given = true;
    }
}

/* Sets each of these rows to its source, plus or minus the cells that it has with element e. */
PT_INLINE void move_rows(const packed_search *c, vec *rows, const vec *sources, uint64_t mask,
                         uint64_t e, bool plus, int width) {
    const uint16_t *places = c->places[e];
    const vec *cells = c->cells;
    FOR_LANES (g, mask) {
        const vec *more = cells + places[g];
        FOR_VECTORS (i)
            if (plus)
                rows[g * width + i] = sources[g * width + i] + more[i];
            else
                rows[g * width + i] = sources[g * width + i] - more[i];
    }
}

/* A cell is counted once for each of its elements but the lane's own. */
PT_INLINE void sum_rows(vec *sums, const vec *rows, uint64_t mask, int n_dims, int width) {
    typedef PT_BY_WIDTH(uint16_t, uint32_t, uint64_t) doubled PT_VECTOR;
    doubled sum[MOST_VECTORS];
    FOR_VECTORS (i)
        sum[i] = (doubled){0};
    FOR_LANES (g, mask)
        FOR_VECTORS (i)
            sum[i] += (doubled)rows[g * width + i];
    FOR_VECTORS (i)
        sums[i] = (vec)(sum[i] >> (n_dims - 2));
}

/* Sets a frame's counters over its span: from its chosen set, or from any parent's span. */
PT_INLINE void count_span(const packed_search *c, const packed_frame *parent, packed_frame *f,
                          int n_dims, int width) {
    uint64_t span = f->chosen | f->open, lost = parent ? parent->open & ~span : 0;
    if (n_dims == 3 && parent && pt_count_bits(lost) < pt_count_bits(f->open)) {
        const vec *sources = parent->over_span;
        FOR_LANES (g, lost ? 0 : span)
            FOR_VECTORS (i)
                f->over_span[g * width + i] = sources[g * width + i];
        FOR_LANES (e, lost) {
            move_rows(c, f->over_span, sources, span, e, false, width);
            sources = f->over_span;
        }
    } else if (n_dims == 3) {
        const vec *sources = f->over_chosen;
        FOR_LANES (e, f->open) {
            move_rows(c, f->over_span, sources, span, e, true, width);
            sources = f->over_span;
        }
    }
    sum_rows(f->load, f->over_span, span, n_dims, width);
}

PT_INLINE void leave_span(const packed_search *c, packed_frame *f, uint64_t e, uint64_t span,
                          int n_dims, int width) {
    FOR_VECTORS (i)
        f->load[i] -= f->over_span[e * width + i];
    if (n_dims == 3)
        move_rows(c, f->over_span, f->over_span, span, e, false, width);
}

PT_INLINE bool has_least_sizes(const packed_search *c, uint64_t span, int n_dims) {
    bool enough = true;
    for (int d = 0; d < n_dims; d++)
        enough &= pt_count_bits(span & c->lanes[d]) >= c->least[d];
    return enough;
}

/* Counts v as chosen, and keeps the elements that still fit. False if too few do. */
PT_INLINE bool choose(const packed_search *c, const packed_frame *parent, packed_frame *f,
                      uint64_t v, int n_dims, int width) {
    const uint16_t *places = c->places[v];
    const vec *cells = c->cells, *sources = parent->over_chosen;
    vec margins[MOST_VECTORS], *rows = f->over_chosen;
    const lane *slack = (const lane *)f->slack;
    uint64_t bit = (uint64_t)1 << v;
    FOR_VECTORS (i)
        f->slack[i] = margins[i] = parent->slack[i] - sources[v * width + i];
    f->chosen = parent->chosen | bit;
    FOR_LANES (g, f->chosen) {
        vec room = splat(slack[g]);
        const vec *more = cells + (n_dims == 3 ? places[g] : 0);
        FOR_VECTORS (i) {
            vec row = sources[g * width + i];
            if (n_dims == 3)
                rows[g * width + i] = row += more[i];
            margins[i] |= room - row;
        }
    }
    uint64_t fitting = not_negative(margins, width) & ~bit;
    f->open = parent->open & fitting;
    f->excluded = parent->excluded & fitting;
    return has_least_sizes(c, f->chosen | f->open, n_dims);
}

static void emit(const packed_search *c, const packed_frame *f, bool whole_span) {
    int d = c->dense->measured_dim;
    int64_t noise = 0;
    FOR_LANES (e, (f->chosen | f->open) & c->lanes[d])
        noise += whole_span ? ((const lane *)f->load)[e]
                            : c->dense->epsilon[d] - ((const lane *)f->slack)[e];
    const pt_node *node = as_node(c, f);
    pt_emit_span(c->walker, node, density_of(c->dense, node, noise));
}

/* Of these elements, those that would keep the shape of any pattern that holds `chosen`. */
static uint64_t near(const packed_search *c, uint64_t chosen, uint64_t elements) {
    const pt_node *node = as_node(c, &(packed_frame){.chosen = chosen});
    uint64_t kept = 0;
    for (int d = 0; d < c->dense->n_dims; d++) {
        uint64_t word = (elements & c->lanes[d]) >> c->first_lane[d];
        pt_keep_near(c->walker->query, node, d, &word);
        kept |= word << c->first_lane[d];
    }
    return kept;
}

/* False if the frame is finished: its span was a pattern, or none of its patterns is closed. */
PT_INLINE bool examine_span(const packed_search *c, const packed_frame *f, int width) {
    uint64_t span = f->chosen | f->open, over = lanes_above(f->load, c->epsilon, width);
    uint64_t extensions = f->excluded & ~over;
    bool is_pattern = !(span & over);
    if (c->walker->problem->has_gaps) {
        is_pattern = is_pattern && pt_span_has_shape(c->walker->query, as_node(c, f));
        extensions = near(c, is_pattern ? span : f->chosen, extensions);
    }
    if (extensions) {
        vec margins[MOST_VECTORS];
        FOR_VECTORS (i)
            margins[i] = (vec){0};
        FOR_LANES (g, span & over)
            FOR_VECTORS (i)
                margins[i] |= -f->over_span[g * width + i];
        extensions &= not_negative(margins, width);
        FOR_LANES (g, extensions ? span & ~over : 0) {
            vec room = splat(((const lane *)c->epsilon)[g] - ((const lane *)f->load)[g]);
            FOR_VECTORS (i)
                margins[i] |= room - f->over_span[g * width + i];
        }
        if (extensions & not_negative(margins, width))
            return false;
    }
    if (is_pattern)
        emit(c, f, true);
    return !is_pattern;
}

/* Lets the query's limits narrow the frame. False if they end it. */
PT_INLINE bool apply_limits(const packed_search *c, packed_frame *f, bool counts_span, int n_dims,
                            int width) {
    pt_node *node = as_node(c, f);
    if (!pt_apply_limits(c->walker, node))
        return false;
    uint64_t was_open = f->open;
    f->open = f->excluded = 0;
    for (int d = 0; d < n_dims; d++) {
        f->open |= node->open[d] << c->first_lane[d];
        f->excluded |= node->excluded[d] << c->first_lane[d];
    }
    FOR_LANES (e, counts_span ? was_open & ~f->open : 0)
        leave_span(c, f, e, f->chosen | was_open, n_dims, width);
    return true;
}

/* The noisiest element is the likeliest to split the patterns. */
PT_INLINE uint64_t pick_element(const packed_frame *f, bool counts_span) {
    uint64_t best = 0;
    if (!counts_span)
        return (uint64_t)pt_lowest_bit(f->open);
    FOR_LANES (e, f->open) {
        uint64_t key = (uint64_t)((const lane *)f->load)[e] << 6 | e;
        best = key > best ? key : best;
    }
    return best & 63;
}

typedef void packed_searcher(packed_search *c, packed_frame *f, bool counts_span);

PT_INLINE void search(packed_search *c, packed_frame *f, bool counts_span, int n_dims, int width,
                      packed_searcher *recurse) {
    pt_walker *walker = c->walker;
    const pt_patterns *problem = walker->problem;
    packed_frame *child = f + 1;
    if (child == c->frames + c->n_frames)
        add_frame(c, width);
    for (f->given = false; !f->given;) {
        if (problem->has_limits && !apply_limits(c, f, counts_span, n_dims, width))
            break;
        if (!f->open) { /* every excluded element that is left fits */
            if (!(problem->has_gaps ? near(c, f->chosen, f->excluded) : f->excluded))
                emit(c, f, false);
            break;
        }
        if (counts_span && !examine_span(c, f, width))
            break;
        uint64_t v = pick_element(f, counts_span);
        bool alive = choose(c, f, child, v, n_dims, width);
        bool child_counts = pt_count_bits(child->open) >= SMALL_OPEN_TO_EXAMINE;
        if (alive && n_dims == 3)
            move_rows(c, child->over_chosen, f->over_chosen, child->open, v, true, width);
        if (alive && child_counts)
            count_span(c, f, child, n_dims, width);
        f->open ^= (uint64_t)1 << v;
        f->excluded |= (uint64_t)1 << v;
        /* If v was the last, it extends what is left. */
        f->given =
            !has_least_sizes(c, f->chosen | f->open, n_dims) || (!f->open && !problem->has_gaps);
        pt_spend(walker, 60);
        if (alive && (child->open || !child->excluded || problem->has_gaps)) {
            child->share = f->share /= 2;
            if (pt_should_share(walker))
                share_work(c, f);
            recurse(c, child, child_counts);
        }
        counts_span = pt_count_bits(f->open) >= SMALL_OPEN_TO_EXAMINE;
        if (counts_span && !f->given)
            leave_span(c, f, v, f->chosen | f->open, n_dims, width);
    }
    pt_advance(walker->worker, f->share);
}

/* Constants let the compiler keep a row in registers. */
#define SEARCHER(n_dims, n_lanes)                                                                  \
    static void search_##n_dims##_##n_lanes(packed_search *c, packed_frame *f, bool counts_span) { \
        search(c, f, counts_span, n_dims, VECTORS_FOR(n_lanes), search_##n_dims##_##n_lanes);      \
    }

_Static_assert(SMALL_ELEMENTS == 48, "the longest row below");
SEARCHER(2, 32)
SEARCHER(2, 48)
SEARCHER(3, 32)
SEARCHER(3, 48)

/* Writes rows whose lanes in dimension d come from these places in its copy, the rest being 0. */
static void pack_rows(const packed_search *c, int d, const int32_t *origins,
                      const ptrdiff_t *places, int64_t n_rows, vec *rows, int width) {
    for (int i = 0; i < width; i++) {
        int32_t picks[LANES];
        for (int32_t at = 0; at < LANES; at++)
            picks[at] = c->lanes[d] >> (i * LANES + at) & 1
                            ? origins[i * LANES + at - c->first_lane[d]]
                            : -1;
        pt_gather_lanes(c->walker, c->dense, d, picks, places, n_rows, rows + i, width);
    }
}

static void pack_matrix(packed_search *c, int32_t *const *origins, int width) {
    vec *rows = PT_TAKE(c->walker->arena, vec, width * LANES * width);
    ptrdiff_t places[SMALL_ELEMENTS];
    for (int d = 0, j = 1; d < 2; d++, j--) {
        int32_t n_rows = c->node->space->n_rows[j];
        for (int32_t g = 0; g < n_rows; g++)
            places[g] = origins[j][g] * c->dense->strides[d][j];
        pack_rows(c, d, origins[d], places, n_rows, rows + c->first_lane[j] * width, width);
    }
    c->cells = rows;
}

static void pack_cube(packed_search *c, int32_t *const *origins, int width) {
    const int32_t *n = c->node->space->n_rows;
    int32_t n_rows = 1 + n[0] * n[1] + n[1] * n[2] + n[2] * n[0], next = width;
    vec *rows = PT_TAKE(c->walker->arena, vec, n_rows * width);
    memset(rows, 0, (size_t)width * sizeof *rows);
    memset(c->places, 0, (size_t)(c->first_lane[2] + n[2]) * sizeof *c->places);
    for (int d = 0; d < 3; d++) {
        int j = (d + 1) % 3, m = (d + 2) % 3;
        const ptrdiff_t *strides = c->dense->strides[d];
        ptrdiff_t places[SMALL_ELEMENTS * SMALL_ELEMENTS / 4], *place = places;
        vec *first = rows + next;
        for (int32_t a = 0; a < n[j]; a++)
            for (int32_t b = 0; b < n[m]; b++, next += width) {
                int32_t x = c->first_lane[j] + a, y = c->first_lane[m] + b;
                c->places[x][y] = c->places[y][x] = (uint16_t)next;
                *place++ = origins[j][a] * strides[j] + origins[m][b] * strides[m];
            }
        pack_rows(c, d, origins[d], places, place - places, first, width);
    }
    c->cells = rows;
}

/* Computes the first frame's counters from nothing. False if it has no pattern. */
static bool count_all(const packed_search *c, packed_frame *f, int width) {
    int n_dims = c->dense->n_dims;
    uint64_t span = f->chosen | f->open;
    vec margins[MOST_VECTORS] = {0};
    FOR_LANES (g, n_dims == 3 ? span : 0)
        memset(f->over_chosen + g * width, 0, (size_t)width * sizeof(vec));
    FOR_LANES (e, n_dims == 3 ? f->chosen : 0)
        move_rows(c, f->over_chosen, f->over_chosen, span, e, true, width);
    sum_rows(f->slack, f->over_chosen, f->chosen, n_dims, width);
    FOR_VECTORS (i)
        margins[i] = f->slack[i] = c->epsilon[i] - f->slack[i];
    if (f->chosen & ~not_negative(margins, width))
        return false;
    FOR_LANES (g, f->chosen)
        FOR_VECTORS (i)
            margins[i] |= ((const lane *)f->slack)[g] - f->over_chosen[g * width + i];
    f->open &= not_negative(margins, width);
    f->excluded &= not_negative(margins, width);
    if (f->open)
        count_span(c, NULL, f, n_dims, width);
    return has_least_sizes(c, f->chosen | f->open, n_dims);
}

void pt_search_packed(pt_walker *walker, const pt_dense *dense, pt_node *node) {
    int32_t *origins[PT_MAX_DIMS], n_lanes = 0;
    packed_search *c = PT_TAKE(walker->arena, packed_search, 1);
    c->walker = walker;
    c->dense = dense;
    c->node = pt_compact_node(walker->arena, node, origins, false);
    c->n_frames = 0;
    packed_frame *f = c->frames;
    f->chosen = f->open = f->excluded = 0;
    memset(c->epsilon, 0, sizeof c->epsilon);
    for (int d = 0; d < dense->n_dims; d++) {
        int32_t size = c->node->space->size[d];
        c->first_lane[d] = n_lanes;
        c->lanes[d] = (((uint64_t)1 << size) - 1) << n_lanes;
        c->least[d] = node->least[d];
        f->chosen |= c->node->chosen[d] << n_lanes;
        f->open |= c->node->open[d] << n_lanes;
        f->excluded |= c->node->excluded[d] << n_lanes;
        while (size--)
            ((lane *)c->epsilon)[n_lanes++] = dense->epsilon[d];
    }
    static packed_searcher *const searchers[2][2] = {{search_2_32, search_2_48},
                                                     {search_3_32, search_3_48}};
    int is_long = n_lanes > 32, width = VECTORS_FOR(is_long ? SMALL_ELEMENTS : 32);
    (dense->n_dims == 2 ? pack_matrix : pack_cube)(c, origins, width);
    add_frame(c, width);
    pt_spend(walker, 20 * n_lanes);
    if (!count_all(c, f, width))
        return;
    f->share = node->share;
    node->share = 0;
    pt_end_setup(walker);
    searchers[dense->n_dims - 2][is_long](c, f, pt_count_bits(f->open) >= SMALL_OPEN_TO_EXAMINE);
}
