/* The search when no noise is allowed, in any number of dimensions.
 *
 * One *long* dimension is held as bitsets and never branched on. The *support* of some elements of
 * the other dimensions is the part of the long one where they have all their cells. A closed
 * pattern takes its whole support or, under a gap, one whole run of it. No pattern bridges two
 * runs, so each gets a frame of its own, which reads only the words that the run covers.
 *
 * The other elements are searched as Bron and Kerbosch search for cliques, with a pivot, and each
 * candidate carries the support that choosing it would keep. For twins with a gap in time, the
 * patterns are the maximal cliques of a link stream (Viard, Latapy and Magnien), which sweep.isa.c
 * mostly finds sooner.
 */
#include "patterns/bitsets/bitsets.h"
#include "patterns/bitsets/rows.h"
#include "patterns/search/branching.h"
#include "patterns/search/packing.h"

/* No frame is narrower than this, or than the long dimension. Most runs fit, and their frames then
 * all have one length, for which loops are unrolled and their ends predicted. */
enum { NARROWEST_WORDS = 4 };

typedef struct {
    pt_walker *walker;
    const pt_node *roles; /* the node that was handed over, with each dimension in id order */
    int n_dims, long_dim;
    int n_short, short_dims[PT_MAX_DIMS]; /* those that have candidates */
    bool other_gaps;                      /* some other dimension has a gap */
    bool needs_nodes;                     /* each frame goes through `apply_limits` */
    bool has_excluded;                    /* in the long dimension */
    pt_bit_rows rows;
    /* With up to three dimensions: by those of u and v, where their row's number lies. */
    struct pair_place {
        ptrdiff_t first, by_u, by_v;
    } pairs[3][3];
    int32_t narrowest;      /* in words */
    uint64_t *all, *breaks; /* the long elements; those out of reach of the one before */
    int32_t *last_in_reach;
    int32_t *chosen[PT_MAX_DIMS]; /* along the current path, with room after for the open ones */
    int32_t *counting;            /* 0, 1, 2 and so on */
    int32_t *sorted;              /* scratch */
    uint64_t *shared;             /* scratch */
} bit_search;

typedef struct {
    int32_t element;
    int16_t dim; /* of two twins, the first */
    bool open;   /* or else excluded */
    bool near;   /* adding it breaks no gap */
} candidate;

typedef struct {
    pt_level level;
    const bit_search *state;
    double share;
    int32_t first_word, n_words; /* the part of the long dimension that the bitsets below hold */
    int32_t n_candidates;
    candidate *candidates;
    uint64_t *support, *kept; /* of the chosen elements; and by candidate, with it chosen too */
    int32_t count, *counts;   /* of their bits */
    int32_t least[PT_MAX_DIMS], n_chosen[PT_MAX_DIMS], n_open[PT_MAX_DIMS];
    int32_t *branches, next, end; /* candidates; those from `next` up to `end` are left to visit */
    bool halved; /* it stands only for those children, and a task for its other patterns */
} bit_frame;

#define FOR_SHORT_DIMS(d, s)                                                                       \
    for (int d##_at = 0, d; d##_at < (s)->n_short && (d = (s)->short_dims[d##_at], 1); d##_at++)

static void search(bit_frame *f);

/* Intersects s->shared with the frame's part of the rows of every combination of listed elements,
 * in the dimensions from d on that are not marked as `fixed`. */
static void intersect_box(const bit_frame *f, const int32_t *counts, uint32_t fixed, int d,
                          const uint32_t *numbers) {
    const bit_search *s = f->state;
    d += pt_lowest_bit(~(fixed >> d));
    int owner = pt_owner_of(s->roles->space, d), next = d + 1 + pt_lowest_bit(~(fixed >> (d + 1)));
    for (int32_t i = 0; i < counts[owner]; i++) {
        const uint32_t *inner = numbers + s->chosen[owner][i] * s->rows.strides[d];
        if (next < s->n_dims)
            intersect_box(f, counts, fixed, next, inner);
        else
            pt_intersect(s->shared, s->shared, pt_bit_row(&s->rows, *inner) + f->first_word,
                         (size_t)f->n_words);
    }
    pt_spend(s->walker, 5 + counts[owner] * (2 + (int64_t)f->n_words / 4));
}

/* The dimension in which v meets u, or -1: two elements of one plain dimension share no cell. */
static int dimension_across(const pt_space *space, int u_dim, int v_dim) {
    return u_dim != v_dim ? v_dim : space->twin[u_dim] != u_dim ? space->twin[u_dim] : -1;
}

static const uint64_t *support_of_box(const bit_frame *f, candidate u, candidate v,
                                      const int32_t *counts) {
    const bit_search *s = f->state;
    int across = dimension_across(s->roles->space, u.dim, v.dim);
    if (across < 0)
        return s->all + f->first_word;
    const ptrdiff_t *strides = s->rows.strides;
    memset(s->shared, 0xff, (size_t)f->n_words * sizeof *s->shared);
    intersect_box(f, counts, 1u << u.dim | 1u << across | 1u << s->long_dim, 0,
                  s->rows.numbers + u.element * strides[u.dim] + v.element * strides[across]);
    return s->shared;
}

/* The support of the cells that hold both u and v, and any of the first `counts` listed elements of
 * each further dimension. With no further one, it is one row. */
PT_INLINE const uint64_t *support_of_pair(const bit_frame *f, candidate u, candidate v,
                                          const int32_t *counts) {
    const bit_search *s = f->state;
    if (s->n_dims > 3)
        return support_of_box(f, u, v, counts);
    const struct pair_place *at = &s->pairs[u.dim][v.dim];
    uint32_t number = s->rows.numbers[at->first + u.element * at->by_u + v.element * at->by_v];
    return pt_bit_row(&s->rows, number) + f->first_word;
}

/* ---- Frames as nodes ---- */

static pt_node *make_node(pt_walker *walker, const pt_level *level) {
    const bit_frame *f = (const bit_frame *)level;
    const bit_search *s = f->state;
    pt_node *node = pt_new_node(walker->arena, s->roles->space, f->least);
    for (const candidate *c = f->candidates; c < f->candidates + f->n_candidates; c++) {
        pt_side side = pt_side_of(node, c->dim);
        pt_set_bit(c->open ? side.open : side.excluded, (size_t)c->element);
    }
    FOR_SHORT_DIMS (d, s) {
        for (int32_t i = 0; i < f->n_chosen[d]; i++) {
            pt_set_bit(pt_side_of(node, d).chosen, (size_t)s->chosen[d][i]);
            pt_clear_bit(pt_side_of(node, d).excluded, s->chosen[d][i]); /* see visit_runs */
        }
        pt_recount(node, d);
    }
    int32_t w = node->space->first_word[s->long_dim] + f->first_word;
    pt_intersect(node->chosen + w, s->roles->chosen + w, f->support, (size_t)f->n_words);
    pt_intersect(node->open + w, s->roles->open + w, f->support, (size_t)f->n_words);
    pt_intersect(node->excluded + w, s->roles->excluded + w, f->support, (size_t)f->n_words);
    pt_recount(node, s->long_dim);
    node->required = s->roles->required, node->required_dim = s->long_dim;
    if (f->halved) {
        node->required = PT_ZEROS(walker->arena, uint64_t, node->space->n_words);
        for (int32_t i = f->next; i < f->end; i++) {
            pt_set_bit(node->required, (size_t)f->candidates[f->branches[i]].element);
            node->required_dim = f->candidates[f->branches[i]].dim;
        }
    }
    node->share = f->share;
    pt_spend(walker, 50 + 3 * node->space->n_words + 2 * f->n_candidates);
    return node;
}

/* Keeps the first half of the children that are left, and gives away the node that excludes their
 * elements. A node can require elements of only one dimension. */
static bool halve(pt_walker *walker, pt_level *level) {
    bit_frame *f = (bit_frame *)level;
    bool can = f->end - f->next >= LEAST_TO_HALVE && !f->state->roles->required;
    for (int32_t i = f->next + 1; can && i < f->end; i++)
        can = f->candidates[f->branches[i]].dim == f->candidates[f->branches[f->next]].dim;
    if (!can)
        return false;
    pt_mark mark = pt_arena_mark(walker->arena);
    f->share /= 2;
    pt_node *rest = make_node(walker, level);
    f->end -= (f->end - f->next) / 2;
    f->halved = true;
    for (int32_t i = f->next; i < f->end; i++)
        pt_exclude(rest, f->candidates[f->branches[i]].dim, f->candidates[f->branches[i]].element);
    if (pt_apply_limits(walker, rest))
        pt_give_node(walker, rest);
    pt_arena_release(walker->arena, mark);
    return true;
}

/* How many of the frame's support are in this set of long elements. */
PT_INLINE int32_t count_in(const bit_frame *f, const uint64_t *elements) {
    return (int32_t)pt_count_both(f->support, elements + f->first_word, (size_t)f->n_words);
}

/* Emits the chosen elements with their support. An excluded element there would extend them. */
static void emit(const bit_frame *f) {
    const bit_search *s = f->state;
    pt_walker *walker = s->walker;
    const pt_space *space = s->roles->space;
    int32_t sizes[PT_MAX_DIMS];
    for (int d = 0; d < s->n_dims; d++)
        if ((sizes[d] = d == s->long_dim ? f->count : f->n_chosen[pt_owner_of(space, d)]) <
            f->least[d])
            return;
    if (s->has_excluded && count_in(f, pt_side_of(s->roles, s->long_dim).excluded))
        return;
    if (walker->problem->measures_labels || s->other_gaps) {
        bit_frame alone = *f;
        alone.n_candidates = 0;
        const pt_node *node = make_node(walker, &alone.level);
        if (pt_span_has_shape(walker->query, node))
            pt_emit_span(walker, node, 1);
        return;
    }
    uint32_t *out = pt_start_row(walker, NULL, sizes, 1);
    for (int d = 0; out && d < s->n_dims; d++) {
        if (d == s->long_dim) {
            out = pt_write_list(walker, d, space->ids[d] + 64 * (size_t)f->first_word, f->support,
                                f->n_words, out);
            continue;
        }
        for (int32_t i = 0; i < sizes[d]; i++)
            s->sorted[i] = space->ids[d][s->chosen[pt_owner_of(space, d)][i]];
        pt_sort_by_key(walker->arena, s->sorted, sizes[d], NULL);
        out = pt_write_ids(walker, d, s->sorted, sizes[d], out);
    }
}

/* ---- From a support to its runs ---- */

PT_INLINE int32_t scan_support(const bit_frame *f, int32_t start, bool to_end) {
    return pt_next_bit(f->support, to_end ? f->state->breaks + f->first_word : NULL,
                       (size_t)f->n_words, start);
}

/* Moves the run that begins at `start` from `rest` to `run`. Returns where the next one begins. */
PT_INLINE int32_t take_run(bit_frame *rest, int32_t start, bit_frame *run) {
    const int32_t *last_in_reach = rest->state->last_in_reach;
    int32_t offset = 64 * rest->first_word, end = 64 * rest->n_words,
            next = last_in_reach ? start : end;
    while (next < 64 * rest->n_words &&
           (next == start || offset + next <= last_in_reach[offset + end - 1])) {
        end = scan_support(rest, next + 1, true);
        next = scan_support(rest, end, false);
    }
    int32_t narrowest = rest->state->narrowest, n_words = ((end - 1) >> 6) - (start >> 6) + 1;
    int32_t w = start >> 6 < rest->n_words - narrowest ? start >> 6 : rest->n_words - narrowest;
    run->first_word = rest->first_word + w;
    run->n_words = n_words > narrowest ? n_words : narrowest;
    run->count = 0;
    for (int32_t i = 0; i < run->n_words; i++, w++) {
        uint64_t before_end = 64 * w < end ? pt_range_word(64 * w, end) : 0;
        rest->support[w] ^= run->support[i] = rest->support[w] & before_end;
        run->count += pt_count_bits(run->support[i]);
    }
    return next;
}

/* A quick test. It says no to a run that has holes, which `visit_runs` then finds. */
PT_INLINE bool is_one_run(const bit_frame *f, size_t n_words) {
    const uint64_t *breaks = f->state->breaks + f->first_word;
    int n_starts = 0;
    for (uint64_t w = 0, before = 0; w < n_words; before = f->support[w++] >> 63)
        n_starts += pt_count_bits(f->support[w] & (~(f->support[w] << 1 | before) | breaks[w]));
    return n_starts == 1 || !f->state->last_in_reach;
}

/* False if the support is too small, or lacks what the node that was handed over insists on. */
PT_INLINE bool has_needed_support(const bit_frame *f) {
    const pt_node *roles = f->state->roles;
    int d = f->state->long_dim;
    return f->count >= f->least[d] &&
           (!roles->n_chosen[d] ||
            count_in(f, pt_side_of(roles, d).chosen) == roles->n_chosen[d]) &&
           (!roles->required || count_in(f, roles->required));
}

PT_INLINE bool any_in_both(const uint64_t *a, const uint64_t *b, size_t n_words) {
    uint64_t any = 0;
    for (size_t w = 0; w < n_words; w++)
        any |= a[w] & b[w];
    return any;
}

/* Returns the number of bits set. Short bitsets are counted as they are made, since reading what
 * was just written would wait. */
PT_INLINE int32_t intersect_three(uint64_t *restrict out, const uint64_t *a, const uint64_t *b,
                                  const uint64_t *c, size_t n_words) {
#ifdef __AVX512VPOPCNTDQ__
    if (n_words == NARROWEST_WORDS) {
        __m256i all = *(const __m256i_u *)a & *(const __m256i_u *)b & *(const __m256i_u *)c;
        *(__m256i_u *)out = all;
        __m128i counts = _mm256_cvtepi64_epi8(_mm256_popcnt_epi64(all));
        return _mm_cvtsi128_si32(_mm_sad_epu8(counts, _mm_setzero_si128()));
    }
#endif
    int32_t count = 0;
    if (n_words < 16) {
        for (size_t w = 0; w < n_words; w++)
            count += pt_count_bits(out[w] = a[w] & b[w] & c[w]);
        return count;
    }
    for (size_t w = 0; w < n_words; w++)
        out[w] = a[w] & b[w] & c[w];
    return (int32_t)pt_count_both(out, out, n_words);
}

PT_INLINE bool is_in_both(const uint64_t *part, const uint64_t *a, const uint64_t *b,
                          size_t n_words) {
#ifdef __AVX2__
    if (n_words == NARROWEST_WORDS)
        return _mm256_testc_si256(*(const __m256i_u *)a & *(const __m256i_u *)b,
                                  *(const __m256i_u *)part);
#endif
    uint64_t outside = 0;
    for (size_t w = 0; w < n_words && (n_words <= NARROWEST_WORDS || !outside); w++)
        outside |= part[w] & ~(a[w] & b[w]);
    return !outside;
}

/* Gives a run the candidates that keep enough of it, now that v is chosen too, unless it is NULL.
 * False if too few are open to reach the least sizes. */
PT_INLINE bool filter_candidates(const bit_frame *from, const candidate *v, bit_frame *run,
                                 size_t n_words) {
    const bit_search *s = from->state;
    const uint64_t *all_kept = from->kept + (run->first_word - from->first_word),
                   *support = run->support;
    const candidate *candidates = from->candidates, chosen = v ? *v : (candidate){0};
    size_t step = (size_t)from->n_words;
    /* A shorter run has few of the candidates. Those are listed first. */
    const int32_t *listed = n_words == step ? s->counting : s->sorted;
    int32_t n_listed = n_words == step ? from->n_candidates : 0;
    for (int32_t i = 0, end = n_words == step ? 0 : from->n_candidates; i < end; i++) {
        s->sorted[n_listed] = i;
        n_listed += any_in_both(all_kept + (size_t)i * step, support, n_words);
    }
    int32_t n = 0, least = run->least[s->long_dim], *counts = run->counts;
    memset(run->n_open, 0, sizeof run->n_open);
    candidate *staying = run->candidates;
    uint64_t *out = run->kept;
    for (int32_t j = 0; j < n_listed; j++) {
        int32_t i = listed[j];
        candidate c = candidates[i];
        const uint64_t *kept = all_kept + (size_t)i * step;
        const uint64_t *with_v = v ? support_of_pair(run, chosen, c, run->n_chosen) : kept;
        int32_t count = intersect_three(out + (size_t)n * n_words, kept, with_v, support, n_words);
        bool stays = (count >= least) & (candidates + i != v);
        staying[n] = c;
        counts[n] = count;
        run->n_open[c.dim] += stays & c.open;
        n += stays;
    }
    run->n_candidates = n;
    pt_spend(s->walker, 30 + from->n_candidates * (4 + (int64_t)n_words));
    bool enough = true;
    FOR_SHORT_DIMS (d, s)
        enough &= run->n_chosen[d] + run->n_open[d] >= run->least[d];
    return enough;
}

/* Short bitsets are common, and their loops unroll once the length is a constant. */
#define BY_LENGTH(n_words, function, ...)                                                          \
    ((n_words) == NARROWEST_WORDS ? function(__VA_ARGS__, NARROWEST_WORDS)                         \
     : (n_words) == 1             ? function(__VA_ARGS__, 1)                                       \
     : (n_words) == 2             ? function(__VA_ARGS__, 2)                                       \
                                  : function(__VA_ARGS__, (size_t)(n_words)))

/* Gives a frame room of its own for as many candidates as it has now. */
PT_INLINE void reserve_candidates(bit_frame *f) {
    pt_arena *arena = f->state->walker->arena;
    f->kept = PT_TAKE(arena, uint64_t, (size_t)f->n_words *(size_t)f->n_candidates);
    f->candidates = PT_TAKE(arena, candidate, f->n_candidates);
    f->counts = PT_TAKE(arena, int32_t, f->n_candidates);
}

/* False if the run has no wanted pattern. Its frame may have served another run, for which the
 * least sizes were raised. */
static bool open_run(const bit_frame *from, const candidate *v, bit_frame *run) {
    run->next = run->end = run->halved = run->level.given = false;
    memcpy(run->least, from->least, sizeof run->least);
    return has_needed_support(run) && BY_LENGTH(run->n_words, filter_candidates, from, v, run);
}

/* Visits each run of a frame's support. The frame still has its parent's candidates, among which v,
 * the one just chosen, is excluded. */
static void visit_runs(bit_frame *rest, const candidate *v) {
    const bit_search *s = rest->state;
    pt_walker *walker = s->walker;
    bit_frame run = *rest;
    run.support = PT_TAKE(walker->arena, uint64_t, rest->n_words);
    reserve_candidates(&run);
    int32_t end = 64 * rest->n_words;
    for (int32_t start = scan_support(rest, 0, false), next; start < end && !rest->level.given;
         start = next) {
        next = take_run(rest, start, &run);
        pt_spend(walker, 10 + run.n_words);
        if (!open_run(rest, v, &run))
            continue;
        rest->share -= run.share = rest->share * (next - start) / (end - start);
        /* If long elements are chosen, they all lie in this run, and the rest has no pattern. */
        bool more = next < end && !s->roles->n_chosen[s->long_dim];
        if (more)
            pt_push_level(walker, &rest->level);
        search(&run);
        walker->depth -= more;
    }
    if (!rest->level.given)
        pt_advance(walker->worker, rest->share);
}

/* ---- The search of one run ---- */

/* A pivot *covers* a candidate if, over all the support that the candidate keeps, the pivot has its
 * cells with it and with the chosen elements. It then extends any pattern that adds only elements
 * which it covers. So the closed ones hold the pivot, or an element that it does not cover, or add
 * none. This lists those open candidates, and returns how many, or stops at `most`. */
PT_INLINE int32_t list_uncovered(const bit_frame *f, int32_t pivot, const int32_t *n_span,
                                 int32_t most, int32_t *uncovered, size_t n_words) {
    const uint64_t *own = f->kept + (size_t)pivot * n_words, *kept = f->kept;
    const candidate *candidates = f->candidates, u = candidates[pivot];
    /* Testing a short row costs less than a branch that could not be predicted. */
    bool tests_all = n_words <= NARROWEST_WORDS && f->state->n_dims <= 3;
    int32_t count = 0;
    for (int32_t i = 0, n = f->n_candidates; i < n && count < most; i++, kept += n_words) {
        candidate c = candidates[i];
        if (!tests_all && !c.open)
            continue;
        bool covered = (tests_all || pt_is_subset(kept, own, n_words)) &&
                       is_in_both(kept, own, support_of_pair(f, u, c, n_span), n_words);
        uncovered[count] = i;
        count += c.open & ((i == pivot) | !covered);
    }
    pt_spend(f->state->walker, f->n_candidates * (2 + (int64_t)n_words / 2));
    return count;
}

/* Lists the candidates of which each pattern that adds any must add one, if no pivot is used. Those
 * are the near ones, and if a dimension has a deficit, the near ones of that dimension alone. */
static int32_t list_near(const bit_frame *f, int32_t *near) {
    int best = -1;
    float best_cost = INFINITY;
    FOR_SHORT_DIMS (d, f->state) {
        int32_t deficit = f->least[d] - f->n_chosen[d];
        float cost =
            deficit > 0 ? pt_log_ways(f->state->walker->problem, f->n_open[d], deficit) : INFINITY;
        if (cost < best_cost)
            best = d, best_cost = cost;
    }
    int32_t count = 0;
    for (int32_t i = 0; i < f->n_candidates; i++) {
        candidate c = f->candidates[i];
        near[count] = i;
        count += c.open & (c.near | !f->n_chosen[c.dim]) & (best < 0 || c.dim == best);
    }
    return count;
}

/* Lists the candidates to branch on, those that keep the least first, which keeps the children
 * small. Sets *closed unless a candidate extends the chosen elements over their whole support. */
PT_INLINE int32_t list_branches(const bit_frame *f, int32_t **branches, bool *closed,
                                size_t n_words) {
    const bit_search *s = f->state;
    const int32_t *counts = f->counts;
    int32_t most = 0, first = 0, n_open = 0, n_span[PT_MAX_DIMS];
    for (int32_t i = f->n_candidates; i-- > 0;) {
        int32_t count = counts[i] & -f->candidates[i].near;
        first = count >= most ? i : first;
        most = count >= most ? count : most;
        n_open += f->candidates[i].open;
    }
    *closed = most < f->count;
    if (!n_open)
        return 0;
    int32_t *other = PT_TAKE(s->walker->arena, int32_t, 2 * (size_t)f->n_candidates);
    int32_t fewest = list_near(f, *branches = other + f->n_candidates);
    memcpy(n_span, f->n_chosen, sizeof n_span);
    for (const candidate *c = f->candidates; s->n_dims > 3 && c < f->candidates + f->n_candidates;
         c++)
        if (c->open)
            s->chosen[c->dim][n_span[c->dim]++] = c->element;
    for (int32_t i = first, n_tried = 0;
         i < f->n_candidates && n_tried < BITSETS_PIVOTS && fewest > *closed; i++) {
        if (counts[i] < most || !f->candidates[i].near)
            continue;
        int32_t count = list_uncovered(f, i, n_span, fewest, other, n_words), *swap = *branches;
        if (count < fewest)
            fewest = count, *branches = other, other = swap;
        n_tried++;
    }
    if (fewest > BITSETS_UNSORTED)
        pt_sort_by_key(s->walker->arena, *branches, fewest, counts);
    return fewest;
}

/* Lets the query's limits and gaps raise the least sizes, and exclude candidates or mark them as
 * near. False if they end the frame. */
static bool apply_limits(bit_frame *f) {
    pt_walker *walker = f->state->walker;
    pt_node *node = make_node(walker, &f->level), *near = pt_copy_node(walker->arena, node);
    if (!pt_propagate(walker, node))
        return false;
    memcpy(f->least, node->least, sizeof f->least);
    memset(f->n_open, 0, sizeof f->n_open);
    FOR_SHORT_DIMS (d, f->state) {
        pt_keep_near(walker->query, near, d, pt_side_of(near, d).open);
        pt_keep_near(walker->query, near, d, pt_side_of(near, d).excluded);
    }
    for (candidate *c = f->candidates; c < f->candidates + f->n_candidates; c++) {
        c->near = pt_is_live(pt_side_of(near, c->dim), c->element);
        f->n_open[c->dim] += c->open = pt_in_span(pt_side_of(node, c->dim), c->element);
    }
    return has_needed_support(f);
}

static void visit_branches(bit_frame *f) {
    const bit_search *s = f->state;
    pt_walker *walker = s->walker;
    bit_frame child = *f;
    reserve_candidates(&child);
    pt_mark mark = pt_arena_mark(walker->arena);
    size_t n_words = (size_t)f->n_words;
    while (f->next < f->end && !f->level.given) {
        size_t branch = (size_t)f->branches[f->next++];
        candidate *c = &f->candidates[branch];
        if (f->n_chosen[c->dim] + f->n_open[c->dim]-- < f->least[c->dim])
            break;
        child.support = f->kept + branch * n_words;
        child.count = f->counts[branch];
        s->chosen[c->dim][child.n_chosen[c->dim]++] = c->element;
        f->share -= child.share = f->share / (f->end - f->next + 1);
        c->open = false;
        pt_push_level(walker, &f->level);
        if (f->n_words > s->narrowest || !BY_LENGTH(n_words, is_one_run, &child)) {
            bit_frame rest = *f;
            rest.next = rest.end = rest.halved = rest.level.given = false;
            rest.share = child.share;
            rest.n_chosen[c->dim]++;
            rest.support = memcpy(PT_TAKE(walker->arena, uint64_t, n_words), child.support,
                                  n_words * sizeof *rest.support);
            visit_runs(&rest, c);
            pt_arena_release(walker->arena, mark);
        } else if (open_run(f, c, &child)) {
            search(&child);
        } else {
            pt_advance(walker->worker, child.share);
        }
        child.n_chosen[c->dim]--;
        walker->depth--;
    }
}

/* The frame's own pattern comes last, since a frame that is given away still stands for it. */
static void search(bit_frame *f) {
    const bit_search *s = f->state;
    pt_walker *walker = s->walker;
    pt_mark mark = pt_arena_mark(walker->arena);
    bool closed = false;
    if (walker->depth >= PT_MAX_DEPTH) {
        pt_give_all(walker, make_node(walker, &f->level));
        pt_arena_release(walker->arena, mark);
        return;
    }
    if (!s->needs_nodes || apply_limits(f))
        f->end = BY_LENGTH(f->n_words, list_branches, f, &f->branches, &closed);
    if (f->end)
        visit_branches(f);
    if (closed && !f->level.given && !f->halved)
        emit(f);
    if (!f->level.given)
        pt_advance(walker->worker, f->share);
    pt_arena_release(walker->arena, mark);
}

/* ---- From cells ---- */

static void find_reaches(bit_search *s) {
    const int32_t *ids = s->roles->space->ids[s->long_dim],
                  *reach = s->walker->query->reach[s->long_dim];
    int32_t n = s->roles->space->size[s->long_dim];
    s->last_in_reach = reach ? PT_TAKE(s->walker->arena, int32_t, n) : NULL;
    for (int32_t e = 0, end = 0; reach && e < n; e++) {
        if (end == e)
            pt_set_bit(s->breaks, (size_t)e);
        while (end < n && ids[end] <= reach[ids[e]])
            end++;
        s->last_in_reach[e] = end - 1;
    }
}

static void place_pairs(bit_search *s) {
    FOR_SHORT_DIMS (u, s)
        FOR_SHORT_DIMS (v, s) {
            int across = dimension_across(s->roles->space, u, v);
            s->pairs[u][v] =
                across < 0 ? (struct pair_place){-1, 0, 0}
                           : (struct pair_place){0, s->rows.strides[u], s->rows.strides[across]};
        }
}

void PT_ISA_NAME(pt_search_bitsets)(pt_walker *walker, const pt_sparse *sparse) {
    pt_arena *arena = walker->arena;
    int32_t *origins[PT_MAX_DIMS], n_live = 0;
    const pt_node *node = pt_compact_node(arena, sparse->node, origins, true);
    bit_search s = {walker, node, node->space->n_dims, pt_bitset_dimension(walker->problem, node),
                    .n_short = 0};
    for (int d = 0; d < s.n_dims; d++)
        if (d != s.long_dim && pt_owns_sets(node->space, d)) {
            s.short_dims[s.n_short++] = d;
            s.chosen[d] = PT_TAKE(arena, int32_t, node->space->size[d]);
            s.other_gaps |= !!walker->query->reach[d];
            n_live += node->space->size[d];
        }
    s.needs_nodes = s.other_gaps || walker->problem->selects;
    s.has_excluded = node->space->size[s.long_dim] > pt_span_size(node, s.long_dim);
    s.rows = PT_ISA_NAME(pt_new_bit_rows)(walker, sparse, node->space, origins, s.long_dim);
    size_t n_words = s.rows.n_words;
    s.narrowest = n_words < NARROWEST_WORDS ? (int32_t)n_words : NARROWEST_WORDS;
    s.sorted = PT_TAKE(arena, int32_t, n_live);
    s.counting = PT_TAKE(arena, int32_t, n_live);
    for (int32_t i = 0; i < n_live; i++)
        s.counting[i] = i;
    s.all = pt_bit_row(&s.rows, PT_FULL_ROW);
    s.breaks = PT_ZEROS(arena, uint64_t, n_words);
    s.shared = PT_TAKE(arena, uint64_t, n_words);
    find_reaches(&s);
    if (s.last_in_reach && !s.needs_nodes &&
        PT_ISA_NAME(pt_sweep_links)(walker, node, &s.rows, s.long_dim, s.breaks, s.last_in_reach))
        return;
    if (s.n_dims <= 3)
        place_pairs(&s);

    /* Every element starts as a candidate. The chosen ones go last, and are then taken off in turn.
     */
    bit_frame f = {{.make_node = make_node, halve},
                   &s,
                   node->share,
                   0,
                   (int32_t)n_words,
                   0,
                   PT_TAKE(arena, candidate, n_live),
                   .support = PT_TAKE(arena, uint64_t, n_words * (1 + (size_t)n_live))};
    f.kept = (uint64_t *)memcpy(f.support, s.all, n_words * sizeof *s.all) + n_words;
    memcpy(f.least, node->least, sizeof f.least);
    int32_t n_unchosen = 0;
    for (int chosen = 0; chosen < 2; chosen++) {
        n_unchosen = f.n_candidates;
        FOR_SHORT_DIMS (d, &s) {
            pt_side side = pt_side_of(node, d);
            PT_FOR_BITS (e, w, side.n_words,
                         chosen ? side.chosen[w] : side.open[w] | side.excluded[w]) {
                memcpy(f.kept + (size_t)f.n_candidates * n_words,
                       s.n_dims == 2 ? pt_bit_row(&s.rows, s.rows.numbers[e]) : s.all,
                       n_words * sizeof *s.all);
                f.candidates[f.n_candidates++] =
                    (candidate){e, (int16_t)d, pt_in_span(side, e), true};
            }
        }
    }
    while (f.n_candidates > n_unchosen) {
        candidate v = f.candidates[--f.n_candidates];
        pt_intersect(f.support, f.support, f.kept + (size_t)f.n_candidates * n_words, n_words);
        s.chosen[v.dim][f.n_chosen[v.dim]++] = v.element;
        PT_FOR_CELLS (i, walker, f.n_candidates, (int64_t)n_words)
            pt_intersect(f.kept + (size_t)i * n_words, f.kept + (size_t)i * n_words,
                         support_of_pair(&f, v, f.candidates[i], f.n_chosen), n_words);
    }
    visit_runs(&f, NULL);
}
