/* The index that makes branching on sparse cells cheap. */
#include "patterns/sparse.h"

/* Cells lie all over memory, so loops fetch what they will need this many cells later. */
enum { AHEAD = 16 };

/* Turns counts at [key + 2] into where each key's run starts. Entry key + 1 is then the place of
 * that key's next item, until all have been placed. */
static void start_runs(pt_walker *walker, int32_t *starts, int64_t n_keys) {
    PT_FOR_CELLS (key, walker, n_keys, 1)
        starts[key + 2] += starts[key + 1];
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

/* Numbers the fibres, by their coordinates if few numbers would go unused. */
static const int32_t *number_fibres(pt_walker *walker, pt_arena *arena, const pt_sparse *sparse,
                                    pt_pattern_index *index) {
    const pt_space *space = sparse->node->space;
    int d = index->dim;
    int64_t n_fibres = 1;
    for (int j = 0; j < space->n_dims; j++)
        n_fibres = pt_saturated_product(n_fibres, j == d ? 1 : space->size[j]);
    bool named = n_fibres > sparse->n_cells && space->n_dims > 2;
    index->n_fibres = (int32_t)(named ? sparse->n_cells : n_fibres);
    for (int32_t j = space->n_dims, stride = 1; j-- > 0;) {
        index->places[j] = j == d || named ? sparse->at[j] : PT_TAKE(arena, int32_t, n_fibres);
        if (j == d || named)
            continue;
        PT_FOR_CELLS (f, walker, n_fibres, 3)
            index->places[j][f] = (int32_t)f / stride % space->size[j];
        stride *= space->size[j];
    }
    if (space->n_dims == 2)
        return sparse->at[!d];
    int32_t *fibres = PT_ZEROS(walker->arena, int32_t, sparse->n_cells);
    if (named)
        name_fibres(walker, sparse, d, fibres);
    for (int j = 0; j < space->n_dims && !named; j++)
        PT_FOR_CELLS (c, walker, j == d ? 0 : sparse->n_cells, 1)
            fibres[c] = fibres[c] * space->size[j] + sparse->at[j][c];
    return fibres;
}

/* Thin slices go first, so that the thick ones, which meet many others, find most of them gone. The
 * order must not vary between processes, since tasks name ranges of it. */
static void rank_elements(pt_walker *walker, pt_arena *arena, const pt_sparse *sparse,
                          pt_pattern_index *index) {
    /* Lengths count to this many binary digits. Other keys are for other roles. */
    enum { DIGITS = 6, EXCLUDED = 0, NOT_OWED = 1 + (32 << DIGITS), CHOSEN, N_KEYS };
    const pt_node *node = sparse->node;
    int d = index->dim;
    pt_side side = pt_side_of(node, d);
    int32_t n = index->n_ranks = node->space->size[d];
    index->first_chosen = n - node->n_chosen[d];
    index->first_open = index->first_chosen - node->n_open[d];
    index->elements = PT_TAKE(arena, int32_t, n);
    index->slice_starts = PT_ZEROS(arena, int32_t, n + (size_t)2);
    int32_t *keys = index->ranks = PT_TAKE(arena, int32_t, n);
    int32_t *lengths = PT_ZEROS(walker->arena, int32_t, n);
    int32_t *starts = PT_ZEROS(walker->arena, int32_t, N_KEYS + 2);
    PT_FOR_CELLS (c, walker, sparse->n_cells, 2)
        lengths[sparse->at[d][c]]++;
    PT_FOR_CELLS (e, walker, n, 5) {
        int shift = 32 - DIGITS - pt_leading_zeros32((uint32_t)lengths[e] | 1u << (DIGITS - 1));
        keys[e] = pt_has_bit(side.chosen, (size_t)e)  ? CHOSEN
                  : !pt_has_bit(side.open, (size_t)e) ? EXCLUDED
                  : node->owed && !pt_has_bit(node->owed, (size_t)e)
                      ? NOT_OWED
                      : 1 + (shift << DIGITS) + (lengths[e] >> shift);
        starts[keys[e] + 2]++;
    }
    start_runs(walker, starts, N_KEYS);
    PT_FOR_CELLS (e, walker, n, 5) {
        int32_t rank = index->ranks[e] = starts[keys[e] + 1]++;
        index->elements[rank] = (int32_t)e;
        index->slice_starts[rank + (size_t)2] = lengths[e];
    }
    start_runs(walker, index->slice_starts, n);
}

static void list_members(pt_walker *walker, pt_arena *arena, const pt_sparse *sparse,
                         const int32_t *fibres, pt_pattern_index *index) {
    int64_t n_cells = sparse->n_cells;
    int32_t *starts = index->fibre_starts = PT_ZEROS(arena, int32_t, index->n_fibres + (size_t)2);
    index->members = PT_TAKE(arena, pt_member, n_cells);
    PT_FOR_CELLS (c, walker, n_cells, 3)
        starts[fibres[c] + (size_t)2]++;
    start_runs(walker, starts, index->n_fibres);
    pt_crossing *crossings = index->crossings;
    int32_t rank = 0;
    PT_FOR_CELLS (c, walker, n_cells, 8) {
        if (c + 2 * AHEAD < n_cells) {
            pt_prefetch(&starts[crossings[c + 2 * AHEAD].fibre + 1]);
            pt_prefetch(&index->members[starts[crossings[c + AHEAD].fibre + 1]]);
        }
        while (c == index->slice_starts[rank + 1])
            rank++;
        crossings[c].own = starts[crossings[c].fibre + 1]++;
        index->members[crossings[c].own] = (pt_member){rank, crossings[c].degree};
    }
    PT_FOR_CELLS (c, walker, n_cells, 3)
        crossings[c].end = starts[crossings[c].fibre + 1];
}

/* Joins the two directions of each link of a matrix, which halves what children read. */
static void join_links(pt_walker *walker, pt_pattern_index *index) {
    int32_t *places = PT_ZEROS(walker->arena, int32_t, index->n_ranks), n_joined = 0;
    for (int32_t rank = 0, start = 0; rank < index->n_ranks; rank++) {
        int32_t end = index->link_starts[rank + 1], first = n_joined;
        for (; start < end; start++) {
            int32_t other = index->linked_ranks[start];
            pt_link link = index->links[start];
            if (places[other] > first) {
                link.degrees[0] |= index->links[places[other] - 1].degrees[0];
                link.degrees[1] |= index->links[places[other] - 1].degrees[1];
            } else {
                index->linked_ranks[n_joined] = other;
                places[other] = ++n_joined;
            }
            index->links[places[other] - 1] = link;
        }
        index->link_starts[rank + 1] = n_joined;
        pt_spend(walker, 5 + 5 * (int64_t)(n_joined - first));
    }
}

static void list_links(pt_walker *walker, pt_arena *arena, const pt_sparse *sparse,
                       const int32_t *fibres, pt_pattern_index *index) {
    const int32_t *own = sparse->at[index->dim], *ranks = index->ranks;
    const int32_t *other = sparse->at[sparse->node->space->twin[index->dim]];
    int32_t *starts = index->link_starts = PT_ZEROS(arena, int32_t, index->n_ranks + (size_t)2);
    index->linked_ranks = PT_TAKE(arena, int32_t, sparse->n_cells);
    index->links = PT_TAKE(arena, pt_link, sparse->n_cells);
    bool by_rank = !index->members || !walker->problem->solid;
    PT_FOR_CELLS (c, walker, sparse->n_cells, 4) {
        int32_t a = ranks[own[c]], b = ranks[other[c]];
        starts[(by_rank && a < b ? a : b) + (size_t)2]++;
    }
    start_runs(walker, starts, index->n_ranks);
    PT_FOR_CELLS (c, walker, sparse->n_cells, 6) {
        int32_t a = ranks[own[c]], b = ranks[other[c]], degree = sparse->degrees[c];
        bool outward = by_rank && a < b;
        int32_t at = starts[(outward ? a : b) + 1]++;
        index->linked_ranks[at] = outward ? b : a;
        index->links[at] = (pt_link){fibres[c], {outward ? degree : 0, outward ? 0 : degree}};
    }
    if (sparse->node->space->n_dims == 2)
        join_links(walker, index);
}

pt_pattern_index *pt_new_pattern_index(pt_walker *walker, pt_arena *arena, const pt_sparse *sparse,
                                       int d) {
    pt_pattern_index *index = PT_ZEROS(arena, pt_pattern_index, 1);
    index->dim = d;
    rank_elements(walker, arena, sparse, index);
    const int32_t *fibres = number_fibres(walker, arena, sparse, index), *at = sparse->at[d];
    index->crossings = PT_TAKE(arena, pt_crossing, sparse->n_cells);
    PT_FOR_CELLS (c, walker, sparse->n_cells, 6)
        index->crossings[index->slice_starts[index->ranks[at[c]] + 1]++] =
            (pt_crossing){fibres[c], sparse->degrees[c], 0, 0};
    bool is_twin = sparse->node->space->twin[d] != d;
    bool cliques = is_twin && walker->problem->solid && sparse->node->space->n_dims == 2;
    if (!cliques && pt_needed_overlap(walker->query, sparse->node, d))
        list_members(walker, arena, sparse, fibres, index);
    if (is_twin)
        list_links(walker, arena, sparse, fibres, index);
    assert(pt_pattern_index_is_valid(index, sparse));
    return index;
}
