/* Whether and where to branch on sparse cells, and the index that makes it cheap. */
#include "patterns/judge.h"
#include "patterns/sparse.h"

#include <math.h>

/* A dense tensor is better when it is tiny, or takes few bytes for each listed cell. */
static const double TINY_BYTES = 1 << 20, GOOD_BYTES_PER_CELL = 2000,
                    GOOD_BITSET_BYTES_PER_CELL = 64;
/* Past both of these it is never made while there is an element to branch on. */
static const double HUGE_BYTES = 1 << 28, MOST_BYTES_PER_CELL = 64;

/* Two slices of a pattern cover the same fibres, and 1 - min(x, y) <= (1 - x) + (1 - y). For twins,
 * the first slice's self-loop is left out. */
int64_t pt_needed_overlap(const pt_pattern_query *query, const pt_node *node, int d) {
    const pt_space *space = node->space;
    int32_t sizes[PT_MAX_DIMS], n_loops = 0;
    for (int j = 0; j < space->n_dims; j++) {
        sizes[j] = j == d ? 1 : pt_least(node, j) - (j == space->twin[d]);
        if (space->twin[j] != j && space->twin[d] == d)
            n_loops = sizes[j];
    }
    return pt_needed_degree(query, space->n_dims, sizes, n_loops, d);
}

static double dense_bytes(const pt_patterns *problem, const pt_node *node) {
    const pt_space *space = node->space;
    int bitset_dim = pt_bitset_dimension(problem, node);
    double bytes = 0;
    for (int d = 0; d < space->n_dims; d++) {
        double rows = 1;
        for (int j = 0; j < space->n_dims; j++)
            rows *= j == d ? 1 : bitset_dim < 0 ? space->n_rows[j] : space->size[j];
        if (d == bitset_dim)
            return rows * 8 * ceil(space->size[d] / 64.0);
        bytes += rows * 64 * ceil(space->size[d] / (problem->wide ? 8.0 : 16.0));
    }
    return bytes;
}

/* The chance that two cells have the same element in this dimension. */
static double collision_rate(pt_walker *walker, const pt_sparse *sparse, int d) {
    int32_t size = sparse->node->space->size[d];
    pt_mark mark = pt_arena_mark(walker->arena);
    int32_t *counts = PT_ZEROS(walker->arena, int32_t, size);
    double pairs = 0;
    for (int64_t c = 0; c < sparse->n_cells; c++) {
        pairs += counts[sparse->at[d][c]]++;
        pt_spend_on_cell(walker, c, 2);
    }
    pt_spend_on_rest(walker, sparse->n_cells, 2);
    pt_arena_release(walker->arena, mark);
    return (2 * pairs + 1) / ((double)sparse->n_cells * (double)sparse->n_cells + 1);
}

/* Finding an element's partners costs the lengths of its fibres. A dimension with few elements
 * makes large children, whatever its fibres. */
static int cheapest_by_overlap(pt_walker *walker, const pt_sparse *sparse, double *work) {
    const pt_node *node = sparse->node;
    int n_dims = node->space->n_dims, best = -1;
    double rates[PT_MAX_DIMS], best_cost = INFINITY;
    for (int d = 0; d < n_dims; d++)
        rates[d] = collision_rate(walker, sparse, d);
    for (int d = 0; d < n_dims; d++) {
        if (!node->n_open[d] || !pt_leads(node->space, d) ||
            !pt_needed_overlap(walker->query, node, d))
            continue;
        double fibre_length = (double)sparse->n_cells;
        for (int j = 0; j < n_dims; j++)
            fibre_length *= j == d ? 1 : rates[j];
        double cost = (1 + fibre_length) * (1 + 1000.0 / node->n_open[d]) * (1 + node->n_chosen[d]);
        if (cost < best_cost)
            best = d, best_cost = cost, *work = fibre_length * (double)sparse->n_cells;
    }
    return best;
}

int pt_sparse_dimension(pt_walker *walker, const pt_sparse *sparse) {
    const pt_node *node = sparse->node;
    double bytes = dense_bytes(walker->problem, node);
    double per_cell = bytes / ((double)sparse->n_cells + 1);
    bool bitsets = pt_bitset_dimension(walker->problem, node) >= 0;
    bool huge = bytes > HUGE_BYTES && per_cell > MOST_BYTES_PER_CELL;
    bool good = per_cell <= (bitsets ? GOOD_BITSET_BYTES_PER_CELL : GOOD_BYTES_PER_CELL);
    if (walker->problem->forced_paths & PT_STAY_SPARSE)
        huge = true;
    else if (bytes <= TINY_BYTES || (good && !huge) || walker->problem->forced_paths & PT_GO_DENSE)
        return -1;
    double work = INFINITY;
    int best = cheapest_by_overlap(walker, sparse, &work);
    if (!huge)
        return work < bytes && (!node->owed || best == node->owed_dim) ? best : -1;
    if (node->owed)
        return node->owed_dim;
    if (best >= 0)
        return best;
    /* Nothing prunes yet, so grow the smallest pattern until something does. */
    for (int d = 0; d < node->space->n_dims; d++)
        if (node->n_open[d] && (best < 0 || node->n_chosen[d] < node->n_chosen[best]))
            best = d;
    return best;
}

/* Returns where each key's run starts when the cells are grouped by key. Entry key + 1 is the place
 * of that key's next cell, until all have been placed. */
static int32_t *count_keys(pt_walker *walker, pt_arena *arena, const int32_t *keys, int64_t n_cells,
                           int64_t n_keys) {
    int32_t *starts = PT_ZEROS(arena, int32_t, n_keys + 2);
    for (int64_t c = 0; c < n_cells; c++) {
        starts[keys[c] + (int64_t)2]++;
        pt_spend_on_cell(walker, c, 3);
    }
    for (int64_t key = 0; key < n_keys; key++)
        starts[key + 2] += starts[key + 1];
    pt_spend_on_rest(walker, n_cells, 3);
    return starts;
}

static bool same_fibre(const pt_sparse *sparse, int d, int64_t a, int64_t b) {
    for (int j = 0; j < sparse->node->space->n_dims; j++)
        if (j != d && sparse->at[j][a] != sparse->at[j][b])
            return false;
    return true;
}

/* Names each fibre by its first cell. A slot holds half of a hash, and that cell's number plus 1.
 */
static void name_fibres(pt_walker *walker, const pt_sparse *sparse, int d, int32_t *fibre_of_cell) {
    enum { BLOCK = 256 }; /* cells whose slots are fetched together */
    pt_mark mark = pt_arena_mark(walker->arena);
    uint64_t n_slots = (uint64_t)sparse->n_cells * 3 / 2 + 1;
    uint64_t *slots = PT_ZEROS(walker->arena, uint64_t, n_slots);
    for (int64_t start = 0; start < sparse->n_cells; start += BLOCK) {
        int64_t n = sparse->n_cells - start < BLOCK ? sparse->n_cells - start : BLOCK;
        uint64_t hashes[BLOCK] = {0};
        for (int j = 0; j < sparse->node->space->n_dims; j++)
            for (int64_t i = 0; i < n && j != d; i++)
                hashes[i] = pt_mix(hashes[i], (uint32_t)sparse->at[j][start + i]);
        for (int64_t i = 0; i < n; i++)
            pt_prefetch(&slots[(hashes[i] >> 32) * n_slots >> 32]);
        for (int64_t i = 0; i < n; i++) {
            uint64_t slot = (hashes[i] >> 32) * n_slots >> 32, tag = hashes[i] << 32;
            while (slots[slot] && ((slots[slot] ^ tag) >> 32 ||
                                   !same_fibre(sparse, d, start + i, (uint32_t)slots[slot] - 1)))
                slot = slot + 1 == n_slots ? 0 : slot + 1;
            if (!slots[slot])
                slots[slot] = tag | (uint64_t)(start + i + 1);
            fibre_of_cell[start + i] = (int32_t)((uint32_t)slots[slot] - 1);
        }
        pt_spend(walker, 15 * n);
    }
    pt_arena_release(walker->arena, mark);
}

/* Numbers the fibres, by their coordinates if few numbers would go unused. Returns how many numbers
 * there are. */
static int64_t number_fibres(pt_walker *walker, const pt_sparse *sparse, int d, int32_t *fibres) {
    const pt_space *space = sparse->node->space;
    int64_t n_fibres = 1;
    for (int j = 0; j < space->n_dims; j++)
        n_fibres = pt_saturated_product(n_fibres, j == d ? 1 : space->size[j]);
    if (n_fibres > 2 * sparse->n_cells || n_fibres >= INT32_MAX) {
        name_fibres(walker, sparse, d, fibres);
        return sparse->n_cells;
    }
    for (int64_t c = 0; c < sparse->n_cells; c++) {
        int32_t fibre = 0;
        for (int j = 0; j < space->n_dims; j++)
            fibre = j == d ? fibre : fibre * space->size[j] + sparse->at[j][c];
        fibres[c] = fibre;
        pt_spend_on_cell(walker, c, 3);
    }
    pt_spend_on_rest(walker, sparse->n_cells, 3);
    return n_fibres;
}

static void index_fibres(pt_walker *walker, pt_arena *arena, const pt_sparse *sparse,
                         pt_index *index) {
    enum { AHEAD = 16 };
    int64_t n_cells = sparse->n_cells;
    index->crossings = PT_TAKE(arena, pt_crossing, n_cells);
    index->members = PT_TAKE(arena, pt_member, n_cells);
    pt_mark mark = pt_arena_mark(walker->arena);
    int32_t *fibres = PT_TAKE(walker->arena, int32_t, n_cells);
    int64_t n_fibres = number_fibres(walker, sparse, index->dim, fibres);
    int32_t *starts = count_keys(walker, walker->arena, fibres, n_cells, n_fibres);
    const int32_t *at = sparse->at[index->dim];
    for (int64_t c = 0; c < n_cells; c++) {
        if (c + 2 * AHEAD < n_cells) {
            pt_prefetch(&starts[fibres[c + 2 * AHEAD] + 1]);
            pt_prefetch(&index->members[starts[fibres[c + AHEAD] + 1]]);
        }
        index->members[starts[fibres[c] + 1]++] =
            (pt_member){at[c], sparse->degrees[c], (int32_t)c};
        pt_spend_on_cell(walker, c, 10);
    }
    int32_t size = sparse->node->space->size[index->dim];
    int32_t *next = PT_TAKE(walker->arena, int32_t, size);
    memcpy(next, index->slice_starts, (size_t)size * sizeof *next);
    for (int64_t c = 0; c < n_cells; c++) {
        if (c + AHEAD < n_cells) {
            pt_prefetch(&starts[fibres[c + AHEAD]]);
            pt_prefetch(&index->crossings[next[at[c + AHEAD]]]);
        }
        index->crossings[next[at[c]]++] =
            (pt_crossing){sparse->degrees[c], starts[fibres[c]], starts[fibres[c] + 1]};
        pt_spend_on_cell(walker, c, 10);
    }
    pt_arena_release(walker->arena, mark);
}

/* Thin slices go first, so that the thick ones, which meet many others, find most of them gone. */
static void order_elements(pt_walker *walker, pt_arena *arena, const pt_node *node,
                           pt_index *index) {
    enum { LONGEST = 1 << 12 };
    pt_side side = pt_side_of(node, index->dim);
    index->n_ordered = node->n_open[index->dim];
    index->order = PT_TAKE(arena, int32_t, index->n_ordered);
    pt_mark mark = pt_arena_mark(walker->arena);
    int32_t *lengths = PT_TAKE(walker->arena, int32_t, index->n_ordered), n = 0;
    PT_FOR_BITS (e, w, side.n_words, side.open[w]) {
        int32_t length = index->slice_starts[e + 1] - index->slice_starts[e];
        lengths[n++] = length < LONGEST ? length : LONGEST + (int32_t)(64 * log2(length));
    }
    int32_t *starts = count_keys(walker, walker->arena, lengths, n, LONGEST + 64 * 32);
    n = 0;
    PT_FOR_BITS (e, w, side.n_words, side.open[w])
        index->order[starts[lengths[n++] + 1]++] = e;
    pt_arena_release(walker->arena, mark);
}

pt_index *pt_new_index(pt_walker *walker, pt_arena *arena, const pt_sparse *sparse, int d) {
    pt_index *index = PT_ZEROS(arena, pt_index, 1);
    index->dim = d;
    const int32_t *at = sparse->at[d];
    int32_t *starts = index->slice_starts =
        count_keys(walker, arena, at, sparse->n_cells, sparse->node->space->size[d]);
    index->slice_cells = PT_TAKE(arena, int32_t, sparse->n_cells);
    for (int64_t c = 0; c < sparse->n_cells; c++) {
        index->slice_cells[starts[at[c] + 1]++] = (int32_t)c;
        pt_spend_on_cell(walker, c, 5);
    }
    if (pt_needed_overlap(walker->query, sparse->node, d))
        index_fibres(walker, arena, sparse, index);
    order_elements(walker, arena, sparse->node, index);
    return index;
}
