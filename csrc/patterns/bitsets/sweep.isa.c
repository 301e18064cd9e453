/* The cliques of a link stream, by a sweep over time (Baudin, Magnien and Tabourier).
 *
 * Suppose that no run bridges a hole in a link's row. Each link is then present over intervals, and
 * a clique starts when the last of its links does. So the sweep keeps, for each link, when its
 * present interval ends, and lists the cliques around each link as it starts. The search is that of
 * search.isa.c, but what a candidate keeps is one number, from a table that stays in the cache.
 */
#include "patterns/bitsets/rows.h"
#include "patterns/search/packing.h"

/* An interval of a link. A self-loop has them too, for the patterns of one element. */
typedef struct {
    int32_t u, v, end;
} link_start;

/* An *expiry* is twice an end in time, plus 1 unless the cliques with it are listed elsewhere: for
 * a link, those that start now; and for a candidate, those of its frame. */
typedef struct {
    int32_t element;
    uint32_t expiry;
} neighbour;

typedef struct {
    pt_level level;
    pt_walker *walker;
    const pt_node *roles;
    const pt_bit_rows *rows;
    int twin, time_dim;
    int32_t n, n_times;
    int32_t *firsts; /* by time, of its starts; see pt_start_runs */
    link_start *starts;
    uint32_t *expiries; /* a square */
    uint64_t *linked;   /* a row of bits for each element, which may still have expired links */
    int32_t now, stop;  /* the cliques that start after now and before the stop are left */
    int32_t least_end, most_end;
    int32_t *chosen, *sorted;
    double share;
} sweep;

/* ---- The starts of the links ---- */

/* Counts each start by its time, or once they have room places it. False at a hole within reach. */
static bool list_starts(sweep *s, const uint64_t *breaks, const int32_t *last_in_reach) {
    size_t n_words = s->rows->n_words;
    int64_t n_starts = 0;
    for (int32_t u = 0; u < s->n; u++)
        PT_FOR_CELLS (v, s->walker, u + (s->roles->least[s->twin] < 2), (int64_t)n_words) {
            uint32_t number = s->rows->numbers[u * s->rows->strides[s->twin] + v];
            const uint64_t *row = pt_bit_row(s->rows, number);
            for (int32_t end = 0, start;
                 number != PT_EMPTY_ROW &&
                 (start = pt_next_bit(row, NULL, n_words, end)) < s->n_times;) {
                if ((end && start <= last_in_reach[end - 1]) || ++n_starts == INT32_MAX)
                    return false;
                end = pt_next_bit(row, breaks, n_words, start + 1);
                if (s->starts)
                    s->starts[s->firsts[start + 1]++] = (link_start){u, (int32_t)v, end};
                else
                    s->firsts[start + 2]++;
            }
        }
    return true;
}

PT_INLINE uint32_t *expiries_of(const sweep *s, int32_t element) {
    return s->expiries + (size_t)element * (size_t)s->n;
}

PT_INLINE uint64_t *linked_to(const sweep *s, int32_t element) {
    return s->linked + (size_t)element * pt_words_for((size_t)s->n);
}

static void clear_links(sweep *s) {
    memset(s->linked, 0, (size_t)s->n * pt_words_for((size_t)s->n) * sizeof *s->linked);
    for (int32_t e = 0; e < s->n; e++) {
        memset(expiries_of(s, e), 0, (size_t)s->n * sizeof *s->expiries);
        expiries_of(s, e)[e] = 1;
        pt_spend(s->walker, s->n / 8);
    }
}

PT_INLINE void set_link(const sweep *s, link_start link, bool open) {
    expiries_of(s, link.u)[link.v] = expiries_of(s, link.v)[link.u] = 2 * (uint32_t)link.end + open;
}

static void start_links(const sweep *s, int32_t time) {
    for (int32_t i = s->firsts[time]; i < s->firsts[time + 1]; i++) {
        link_start link = s->starts[i];
        set_link(s, link, true);
        if (link.u != link.v) {
            pt_set_bit(linked_to(s, link.u), (size_t)link.v);
            pt_set_bit(linked_to(s, link.v), (size_t)link.u);
        }
    }
    pt_spend(s->walker, 5 + 10 * (int64_t)(s->firsts[time + 1] - s->firsts[time]));
}

/* ---- The cliques around one link ---- */

/* The earlier end, and open only if both are. */
PT_INLINE uint32_t both(uint32_t a, uint32_t b) {
    return (a < b ? a : b) & ((a & b) | ~1u);
}

/* Lists the elements that are linked to both ends until `least_end`, and returns their number. */
static int32_t list_neighbours(const sweep *s, link_start link, neighbour *out) {
    const uint32_t *from_u = expiries_of(s, link.u), *from_v = expiries_of(s, link.v);
    uint64_t *to_u = linked_to(s, link.u), *to_v = linked_to(s, link.v);
    int32_t n = 0, n_words = (int32_t)pt_words_for((size_t)s->n);
    uint32_t own = 2 * (uint32_t)link.end + 1, past = 2 * (uint32_t)s->now + 1;
    PT_FOR_BITS (e, w, n_words, to_u[w] & to_v[w]) {
        to_u[w] &= ~((uint64_t)(from_u[e] <= past) << e % 64);
        to_v[w] &= ~((uint64_t)(from_v[e] <= past) << e % 64);
        uint32_t expiry = both(both(from_u[e], from_v[e]), own) & (expiries_of(s, e)[e] | ~1u);
        out[n] = (neighbour){e, expiry};
        n += expiry >= 2 * (uint32_t)s->least_end;
    }
    pt_spend(s->walker, 20 + n_words + 5 * n);
    return n;
}

static void emit(const sweep *s, int32_t n_chosen, int32_t end) {
    const pt_space *space = s->roles->space;
    int32_t sizes[] = {n_chosen, n_chosen, n_chosen};
    sizes[s->time_dim] = end - s->now;
    uint32_t *out = pt_start_row(s->walker, NULL, sizes, 1);
    if (!out)
        return;
    for (int32_t i = 0; i < n_chosen; i++)
        s->sorted[i] = space->ids[s->twin][s->chosen[i]];
    pt_sort_by_key(s->walker->arena, s->sorted, n_chosen, NULL);
    for (int d = 0; d < 3; d++)
        out = pt_write_ids(s->walker, d, d == s->time_dim ? space->ids[d] + s->now : s->sorted,
                           sizes[d], out);
}

/* The pivot lasts longest, so it covers each candidate that its link with it outlasts. */
static void search(const sweep *s, int32_t n_chosen, int32_t end, neighbour *candidates,
                   int32_t n) {
    uint64_t richest = 0;
    int32_t n_open = 0;
    for (int32_t i = 0; i < n; i++) {
        uint64_t own = (uint64_t)candidates[i].expiry << 32 | (uint32_t)candidates[i].element;
        richest = own > richest ? own : richest;
        n_open += candidates[i].expiry & 1;
    }
    int32_t least = s->roles->least[s->twin], pivot = (int32_t)(richest & INT32_MAX);
    if ((int32_t)(richest >> 33) < end && end <= s->most_end && n_chosen >= least)
        emit(s, n_chosen, end);
    pt_spend(s->walker, 20 + 4 * n);
    pt_mark mark = pt_arena_mark(s->walker->arena);
    neighbour *staying = PT_TAKE(s->walker->arena, neighbour, n);
    const uint32_t *from_pivot = expiries_of(s, pivot), least_expiry = 2 * (uint32_t)s->least_end;
    for (neighbour *v = candidates; n_open && v < candidates + n && n_chosen + n_open >= least;
         v++) {
        uint32_t own = v->expiry;
        if (!(own & ((v->element == pivot) | ((from_pivot[v->element] | 1) < own))))
            continue;
        const uint32_t *from_v = expiries_of(s, v->element);
        int32_t n_staying = 0;
        v->expiry = 0;
        for (const neighbour *c = candidates; c < candidates + n; c++) {
            uint32_t expiry = both(both(c->expiry, from_v[c->element]), own);
            staying[n_staying] = (neighbour){c->element, expiry};
            n_staying += expiry >= least_expiry;
        }
        v->expiry = own - 1;
        n_open--;
        s->chosen[n_chosen] = v->element;
        search(s, n_chosen + 1, (int32_t)(own / 2), staying, n_staying);
    }
    pt_arena_release(s->walker->arena, mark);
}

/* A clique may have several links that start now. It is listed around the first of them. */
static void search_now(const sweep *s, neighbour *candidates) {
    for (int32_t i = s->firsts[s->now]; i < s->firsts[s->now + 1]; i++) {
        link_start link = s->starts[i];
        s->chosen[0] = link.u, s->chosen[1] = link.v;
        if (link.end >= s->least_end &&
            expiries_of(s, link.u)[link.u] & expiries_of(s, link.v)[link.v] & 1)
            search(s, 1 + (link.u != link.v), link.end, candidates,
                   list_neighbours(s, link, candidates));
        set_link(s, link, false);
    }
    for (int32_t i = s->firsts[s->now]; i < s->firsts[s->now + 1]; i++)
        set_link(s, s->starts[i], true);
}

/* ---- Sharing the sweep ---- */

/* The node of the cliques that start from one time up to another. */
static pt_node *node_between(const sweep *s, int32_t from, int32_t to) {
    pt_node *node = pt_copy_node(s->walker->arena, s->roles);
    pt_side times = pt_side_of(node, s->time_dim);
    pt_clear_bits(times.open, 0, from);
    pt_clear_bits(times.excluded, 0, from - 1);
    pt_set_bit(times.excluded, (size_t)from - 1);
    pt_recount(node, s->time_dim);
    node->required = s->roles->required, node->required_dim = s->time_dim;
    if (to < s->n_times) {
        node->required = PT_ZEROS(s->walker->arena, uint64_t, times.n_words);
        pt_set_bits(node->required, from, to);
    }
    node->share = s->share;
    pt_spend(s->walker, 50 + 3 * node->space->n_words);
    return node;
}

static pt_node *make_node(pt_walker *walker, const pt_level *level) {
    (void)walker;
    const sweep *s = (const sweep *)level;
    return node_between(s, s->now + 1, s->stop);
}

/* Gives away the later half of the starts. A node can require only one set of times. */
static bool halve(pt_walker *walker, pt_level *level) {
    sweep *s = (sweep *)level;
    int32_t middle = s->now + 2;
    if (s->roles->required || middle >= s->stop)
        return false;
    while (middle + 1 < s->stop &&
           s->firsts[middle] - s->firsts[s->now + 1] < s->firsts[s->stop] - s->firsts[middle])
        middle++;
    pt_mark mark = pt_arena_mark(walker->arena);
    s->share /= 2;
    pt_node *later = node_between(s, middle, s->stop);
    if (pt_apply_limits(walker, later))
        pt_give_node(walker, later);
    pt_arena_release(walker->arena, mark);
    s->stop = middle;
    return true;
}

/* ---- The sweep ---- */

/* The cliques of one time are never shared among threads, and links that start together each read
 * their common neighbours. So a sweep pays only if both are few. */
static bool sweep_pays(sweep *s, neighbour *scratch) {
    int32_t most_starts = SWEEP_FEW_STARTS + s->firsts[s->n_times] / SWEEP_LEAST_STEPS;
    clear_links(s);
    for (s->now = 0; s->now < s->n_times; s->now++) {
        int32_t first = s->firsts[s->now], end = s->firsts[s->now + 1];
        start_links(s, s->now);
        if (pt_has_bit(pt_side_of(s->roles, s->time_dim).excluded, (size_t)s->now))
            continue;
        if (end - first > most_starts)
            return false;
        s->least_end = s->now + 1;
        for (int32_t i = first; s->n > SWEEP_MOST_NEIGHBOURS && i < end; i++)
            if (list_neighbours(s, s->starts[i], scratch) > SWEEP_MOST_NEIGHBOURS)
                return false;
    }
    return true;
}

static void run_sweep(sweep *s, neighbour *candidates) {
    pt_walker *walker = s->walker;
    pt_side times = pt_side_of(s->roles, s->time_dim);
    const uint64_t *required = s->roles->required;
    size_t n_words = (size_t)times.n_words;
    int32_t next_required = -1;
    clear_links(s);
    s->most_end = -1;
    for (s->now = 0; s->now < s->stop && !s->level.given; s->now++) {
        start_links(s, s->now);
        if (s->most_end < s->now)
            s->most_end = pt_next_bit(times.excluded, NULL, n_words, s->now);
        if (required && next_required < s->now)
            next_required = pt_next_bit(required, NULL, n_words, s->now);
        int64_t least_end = (int64_t)s->now + s->roles->least[s->time_dim];
        least_end = least_end > next_required ? least_end : (int64_t)next_required + 1;
        if (least_end > s->n_times)
            break;
        s->least_end = (int32_t)least_end;
        if (s->least_end > s->most_end || s->firsts[s->now] == s->firsts[s->now + 1])
            continue;
        double share = s->share / (s->stop - s->now);
        s->share -= share;
        bool more = s->now + 1 < s->stop;
        if (more)
            pt_push_level(walker, &s->level);
        search_now(s, candidates);
        walker->depth -= more;
        pt_advance(walker->worker, share);
    }
    if (!s->level.given)
        pt_advance(walker->worker, s->share);
}

bool PT_ISA_NAME(pt_sweep_links)(pt_walker *walker, const pt_node *roles, const pt_bit_rows *rows,
                                 int time_dim, const uint64_t *breaks,
                                 const int32_t *last_in_reach) {
    int twin = !time_dim;
    int32_t n = roles->space->size[twin], n_times = roles->space->size[time_dim];
    if (roles->space->n_dims != 3 || roles->space->twin[twin] == twin || roles->n_open[twin] < n ||
        roles->n_chosen[time_dim] || walker->depth >= PT_MAX_DEPTH)
        return false;
    pt_arena *arena = walker->arena;
    pt_mark mark = pt_arena_mark(arena);
    sweep s = {{.make_node = make_node, halve},
               walker,
               roles,
               rows,
               twin,
               time_dim,
               n,
               n_times,
               PT_ZEROS(arena, int32_t, (size_t)n_times + 2),
               .stop = n_times,
               .share = roles->share};
    bool sweeps = list_starts(&s, breaks, last_in_reach);
    if (sweeps) {
        pt_start_runs(walker, s.firsts, n_times);
        s.starts = PT_TAKE(arena, link_start, s.firsts[n_times + 1]);
        list_starts(&s, breaks, last_in_reach);
        s.expiries = PT_TAKE(arena, uint32_t, (size_t)n *(size_t)n);
        s.linked = PT_TAKE(arena, uint64_t, (size_t)n *pt_words_for((size_t)n));
        s.chosen = PT_TAKE(arena, int32_t, (size_t)n + 1);
        s.sorted = PT_TAKE(arena, int32_t, n);
        neighbour *candidates = PT_TAKE(arena, neighbour, n);
        if ((sweeps = sweep_pays(&s, candidates)))
            run_sweep(&s, candidates);
    }
    pt_arena_release(arena, mark);
    return sweeps;
}
