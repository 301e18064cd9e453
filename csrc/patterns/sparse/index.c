/* The index that makes branching on sparse cells cheap. */
#include "patterns/sparse/sparse.h"
#include "runtime/parallel.h"

enum { NO_FIBRE = -1 };

typedef struct {
    int32_t next, end;
} cursor;

typedef struct {
    pt_walker *walker;
    pt_arena *arena; /* for what lasts */
    const pt_sparse *sparse;
    pt_sparse_index *index;
    int32_t n_parts;
    int32_t *fibres; /* of each cell */
    uint64_t n_slots;
    _Atomic uint64_t *slots;
    cursor *cursors; /* by fibre, among the members */
} indexer;

static bool same_fibre(const pt_sparse *sparse, int d, int64_t a, int64_t b) {
    for (int j = 0; j < sparse->node->space->n_dims; j++)
        if (j != d && sparse->at[j][a] != sparse->at[j][b])
            return false;
    return true;
}

static void clear_slots(pt_worker *worker, void *context, int64_t start, int64_t end) {
    int64_t n_slots = end - start;
    for (_Atomic uint64_t *slots = ((indexer *)context)->slots; start < end; start++)
        atomic_init(&slots[start], 0);
    pt_tick(worker, n_slots);
}

/* Names each fibre by one of its cells. A slot holds half of a hash, and that cell's number plus 1.
 */
static void hash_fibres(pt_worker *worker, void *context, int64_t start, int64_t end) {
    const indexer *x = context;
    const pt_sparse *sparse = x->sparse;
    int d = x->index->dim;
    for (; start < end; start += INDEX_BLOCK) {
        int64_t n = end - start < INDEX_BLOCK ? end - start : INDEX_BLOCK;
        uint64_t hashes[INDEX_BLOCK] = {0};
        for (int j = 0; j < sparse->node->space->n_dims; j++)
            for (int64_t i = 0; i < n && j != d; i++)
                hashes[i] = pt_mix(hashes[i], (uint32_t)sparse->at[j][start + i]);
        for (int64_t i = 0; i < n; i++)
            pt_prefetch((const void *)&x->slots[(hashes[i] >> 32) * x->n_slots >> 32]);
        for (int64_t i = 0; i < n; i++) {
            uint64_t own = hashes[i] << 32 | (uint64_t)(start + i + 1), held;
            for (uint64_t slot = (hashes[i] >> 32) * x->n_slots >> 32;;
                 slot = slot + 1 == x->n_slots ? 0 : slot + 1) {
                held = atomic_load_explicit(&x->slots[slot], memory_order_relaxed);
                if (!held && x->n_parts == 1) /* alone, a plain store is far cheaper */
                    atomic_store_explicit(&x->slots[slot], held = own, memory_order_relaxed);
                if (!held && atomic_compare_exchange_strong(&x->slots[slot], &held, own))
                    held = own;
                if (held == own ||
                    (!((held ^ own) >> 32) && same_fibre(sparse, d, start + i, (uint32_t)held - 1)))
                    break;
            }
            x->fibres[start + i] = (int32_t)((uint32_t)held - 1);
        }
        pt_tick(worker, 15 * n);
    }
}

static void locate_fibres(pt_worker *worker, void *context, int64_t start, int64_t end) {
    const indexer *x = context;
    const pt_space *space = x->sparse->node->space;
    memset(x->fibres + start, 0, (size_t)(end - start) * sizeof *x->fibres);
    for (int j = 0; j < space->n_dims; j++) {
        int32_t size = space->size[j], *at = x->sparse->at[j];
        for (int64_t c = start; j != x->index->dim && c < end; c++)
            x->fibres[c] = x->fibres[c] * size + at[c];
    }
    pt_tick(worker, end - start);
}

/* Gives the cells of each fibre one name, which is its coordinates if few names would go unused.
 * Returns a bound on the names. */
static int64_t name_fibres(indexer *x) {
    const pt_space *space = x->sparse->node->space;
    pt_worker *worker = x->walker->worker;
    int64_t n_names = 1, n_cells = x->sparse->n_cells;
    for (int j = 0; j < space->n_dims; j++)
        n_names = pt_saturated_product(n_names, j == x->index->dim ? 1 : space->size[j]);
    if (n_names <= FIBRE_TABLE_PER_CELL * n_cells && n_names < INT32_MAX) {
        pt_for_ranges(worker, locate_fibres, x, n_cells, CELLS_PER_THREAD);
        return n_names;
    }
    pt_mark mark = pt_arena_mark(x->walker->arena);
    x->n_slots = (uint64_t)n_cells * 3 / 2 + 1;
    x->slots = PT_TAKE(x->walker->arena, _Atomic uint64_t, x->n_slots);
    pt_for_ranges(worker, clear_slots, x, (int64_t)x->n_slots, CELLS_PER_THREAD);
    pt_for_ranges(worker, hash_fibres, x, n_cells, CELLS_PER_THREAD);
    pt_arena_release(x->walker->arena, mark);
    return n_cells;
}

/* Numbers the fibres that are long enough to be in a pattern. The cells of the others get NO_FIBRE,
 * and are left out of the index. In a tensor that is often most of them. */
static void number_fibres(indexer *x) {
    pt_walker *walker = x->walker;
    pt_sparse_index *index = x->index;
    const pt_sparse *sparse = x->sparse;
    int32_t *fibres = x->fibres = PT_TAKE(walker->arena, int32_t, sparse->n_cells), n_fibres = 0;
    int64_t n_names = name_fibres(x), n_dims = sparse->node->space->n_dims;
    int64_t needed = pt_needed_by_fibre(walker->query, sparse->node, index->dim);
    int64_t shortest = needed ? (needed - 1) / PT_FULL_DEGREE + 1 : 1;
    int32_t *lengths = PT_ZEROS(walker->arena, int32_t, n_names), *numbers = lengths;
    PT_FOR_CELLS (c, walker, sparse->n_cells, 3)
        lengths[fibres[c]]++;
    PT_FOR_CELLS (name, walker, n_names, 1)
        index->n_fibres += lengths[name] >= shortest;
    int32_t *starts = index->fibre_starts =
        PT_ZEROS(x->arena, int32_t, index->n_fibres + (size_t)2);
    PT_FOR_CELLS (name, walker, n_names, 2) {
        bool kept = lengths[name] >= shortest;
        starts[n_fibres + 1] = starts[n_fibres] + lengths[name];
        numbers[name] = kept ? n_fibres : NO_FIBRE;
        n_fibres += kept;
    }
    index->n_cells = starts[n_fibres];
    int32_t *examples = PT_TAKE(walker->arena, int32_t, n_fibres + (size_t)1) + 1;
    PT_FOR_CELLS (c, walker, sparse->n_cells, 4)
        examples[fibres[c] = numbers[fibres[c]]] = (int32_t)c;
    for (int j = 0; j < n_dims; j++) {
        index->places[j] = j == index->dim ? NULL : PT_TAKE(x->arena, int32_t, n_fibres);
        PT_FOR_CELLS (f, walker, index->places[j] ? n_fibres : 0, 3)
            index->places[j][f] = sparse->at[j][examples[f]];
    }
}

/* Thin slices go first, so that the thick ones, which meet many others, find most of them gone. The
 * order must not vary between processes, since tasks name ranges of it. */
static void rank_elements(const indexer *x) {
    pt_walker *walker = x->walker;
    pt_arena *arena = x->arena;
    const pt_sparse *sparse = x->sparse;
    pt_sparse_index *index = x->index;
    /* Lengths count to this many binary digits. Other keys are for other roles. */
    enum { DIGITS = 6, EXCLUDED = 0, NOT_REQUIRED = 1 + (32 << DIGITS), CHOSEN, N_KEYS };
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
        lengths[sparse->at[d][c]] += x->fibres[c] != NO_FIBRE;
    PT_FOR_CELLS (e, walker, n, 5) {
        int shift = 32 - DIGITS - pt_leading_zeros32((uint32_t)lengths[e] | 1u << (DIGITS - 1));
        keys[e] = pt_has_bit(side.chosen, (size_t)e)  ? CHOSEN
                  : !pt_has_bit(side.open, (size_t)e) ? EXCLUDED
                  : node->required && !pt_has_bit(node->required, (size_t)e)
                      ? NOT_REQUIRED
                      : 1 + (shift << DIGITS) + (lengths[e] >> shift);
        starts[keys[e] + 2]++;
    }
    pt_start_runs(walker, starts, N_KEYS);
    PT_FOR_CELLS (e, walker, n, 5) {
        int32_t rank = index->ranks[e] = starts[keys[e] + 1]++;
        index->elements[rank] = (int32_t)e;
        index->slice_starts[rank + (size_t)2] = lengths[e];
    }
    pt_start_runs(walker, index->slice_starts, n);
}

static bool is_in_part(const indexer *x, int32_t part, int32_t key, int32_t n_keys) {
    uint32_t width = (uint32_t)(n_keys / x->n_parts + 1);
    return (uint32_t)key - (uint32_t)part * width < width;
}

/* Fills the slices of one part of the elements. */
static void fill_slices(pt_worker *worker, void *context, int32_t part) {
    const indexer x = *(const indexer *)context;
    const pt_sparse_index index = *x.index;
    const int32_t *at = x.sparse->at[index.dim];
    for (int64_t start = 0, n_cells = x.sparse->n_cells; start < n_cells; start += INDEX_BLOCK) {
        int32_t cells[INDEX_BLOCK], slots[INDEX_BLOCK], n = 0;
        for (int64_t c = start; c < start + INDEX_BLOCK && c < n_cells; c++) {
            cells[n] = (int32_t)c;
            slots[n] = index.ranks[at[c]];
            n += is_in_part(&x, part, slots[n], index.n_ranks) & (x.fibres[c] != NO_FIBRE);
        }
        for (int32_t i = 0; i < n; i++)
            pt_prefetch(&index.slice_cells[slots[i] = index.slice_starts[slots[i] + 1]++]);
        for (int32_t i = 0; i < n; i++)
            index.slice_cells[slots[i]] =
                (pt_slice_cell){x.fibres[cells[i]], x.sparse->degrees[cells[i]], 0, 0};
        pt_tick(worker, INDEX_BLOCK + 6 * n);
    }
}

/* Fills one part of the fibres, in the order of the ranks. */
static void fill_fibres(pt_worker *worker, void *context, int32_t part) {
    const indexer x = *(const indexer *)context;
    const pt_sparse_index index = *x.index;
    for (int64_t start = 0, rank = 0; start < index.n_cells; start += INDEX_BLOCK) {
        int32_t cells[INDEX_BLOCK], n = 0;
        for (int64_t c = start; c < start + INDEX_BLOCK && c < index.n_cells; c++) {
            cells[n] = (int32_t)c;
            n += is_in_part(&x, part, index.slice_cells[c].fibre, index.n_fibres);
        }
        for (int32_t i = 0; i < n; i++)
            pt_prefetch(&x.cursors[index.slice_cells[cells[i]].fibre]);
        for (int32_t i = 0; i < n; i++) {
            pt_slice_cell *cell = &index.slice_cells[cells[i]];
            cell->end = x.cursors[cell->fibre].end;
            pt_prefetch(&index.members[cell->own = x.cursors[cell->fibre].next++]);
        }
        for (int32_t i = 0; i < n; i++) {
            while (cells[i] >= index.slice_starts[rank + 1])
                rank++;
            const pt_slice_cell *cell = &index.slice_cells[cells[i]];
            index.members[cell->own] = (pt_fibre_cell){(int32_t)rank, cell->degree};
        }
        pt_tick(worker, INDEX_BLOCK + 10 * n);
    }
}

static void list_members(indexer *x) {
    pt_sparse_index *index = x->index;
    index->members = PT_TAKE(x->arena, pt_fibre_cell, index->n_cells);
    x->cursors = PT_TAKE(x->walker->arena, cursor, index->n_fibres);
    PT_FOR_CELLS (f, x->walker, index->n_fibres, 1)
        x->cursors[f] = (cursor){index->fibre_starts[f], index->fibre_starts[f + 1]};
    pt_for_each(x->walker->worker, fill_fibres, x, x->n_parts);
}

/* Joins the two directions of each link of a matrix, which halves what children read. */
static void join_links(pt_walker *walker, pt_sparse_index *index) {
    int32_t *places = PT_ZEROS(walker->arena, int32_t, index->n_ranks), n_joined = 0;
    for (int32_t rank = 0, start = 0; rank < index->n_ranks; rank++) {
        int32_t end = index->link_starts[rank + 1], first = n_joined;
        for (; start < end; start++) {
            int32_t other = index->linked_ranks[start];
            pt_link link = index->links[start];
            /* No branch: the processor cannot predict whether the link back came earlier. */
            int32_t met = -(places[other] > first);
            int32_t at = n_joined + ((places[other] - 1 - n_joined) & met);
            link.degrees[0] |= index->links[at].degrees[0] & met;
            link.degrees[1] |= index->links[at].degrees[1] & met;
            index->linked_ranks[at] = other;
            index->links[at] = link;
            places[other] = at + 1;
            n_joined += 1 + met;
        }
        index->link_starts[rank + 1] = n_joined;
        pt_spend(walker, 5 + 5 * (int64_t)(n_joined - first));
    }
}

static void list_links(const indexer *x) {
    pt_walker *walker = x->walker;
    pt_arena *arena = x->arena;
    const pt_sparse *sparse = x->sparse;
    pt_sparse_index *index = x->index;
    const int32_t *fibres = x->fibres;
    const int32_t *own = sparse->at[index->dim], *ranks = index->ranks;
    const int32_t *other = sparse->at[sparse->node->space->twin[index->dim]];
    int32_t *starts = index->link_starts = PT_ZEROS(arena, int32_t, index->n_ranks + (size_t)2);
    index->linked_ranks = PT_TAKE(arena, int32_t, index->n_cells);
    index->links = PT_TAKE(arena, pt_link, index->n_cells);
    bool by_rank = !index->members || !walker->problem->no_absent_cells;
    PT_FOR_CELLS (c, walker, sparse->n_cells, 4) {
        int32_t a = ranks[own[c]], b = ranks[other[c]];
        starts[(b ^ ((a ^ b) & -(by_rank & (a < b)))) + (size_t)2] += fibres[c] != NO_FIBRE;
    }
    pt_start_runs(walker, starts, index->n_ranks);
    for (int64_t start = 0; start < sparse->n_cells; start += INDEX_BLOCK) {
        struct {
            int32_t at, rank;
            pt_link link;
        } block[INDEX_BLOCK];
        int32_t n = 0;
        for (int64_t c = start; c < start + INDEX_BLOCK && c < sparse->n_cells; c++) {
            int32_t a = ranks[own[c]], b = ranks[other[c]], degree = sparse->degrees[c];
            int32_t outward = -(by_rank & (a < b)), swap = (a ^ b) & outward;
            block[n].at = b ^ swap;
            block[n].rank = a ^ swap;
            block[n].link = (pt_link){fibres[c], {degree & outward, degree & ~outward}};
            n += fibres[c] != NO_FIBRE;
        }
        for (int32_t i = 0; i < n; i++) {
            block[i].at = starts[block[i].at + 1]++;
            pt_prefetch(index->linked_ranks + block[i].at);
            pt_prefetch(index->links + block[i].at);
        }
        for (int32_t i = 0; i < n; i++) {
            index->linked_ranks[block[i].at] = block[i].rank;
            index->links[block[i].at] = block[i].link;
        }
        pt_spend(walker, INDEX_BLOCK + 6 * n);
    }
    if (sparse->node->space->n_dims == 2)
        join_links(walker, index);
}

pt_sparse_index *pt_new_sparse_index(pt_walker *walker, pt_arena *arena, const pt_sparse *sparse,
                                     int d) {
    pt_sparse_index *index = PT_ZEROS(arena, pt_sparse_index, 1);
    index->dim = d;
    int64_t n_parts = 1 + sparse->n_cells / CELLS_PER_THREAD, most = pt_n_workers(walker->worker);
    most = most < INDEX_MOST_THREADS ? most : INDEX_MOST_THREADS;
    indexer x = {walker, arena, sparse, index,
                 .n_parts = (int32_t)(n_parts < most ? n_parts : most)};
    number_fibres(&x);
    rank_elements(&x);
    index->slice_cells = PT_TAKE(arena, pt_slice_cell, index->n_cells);
    pt_for_each(walker->worker, fill_slices, &x, x.n_parts);
    if (!pt_is_for_cliques(walker->problem) && pt_needed_overlap(walker->query, sparse->node, d))
        list_members(&x);
    int twin = sparse->node->space->twin[d];
    if (twin != d) {
        PT_FOR_CELLS (f, walker, index->n_fibres, 2)
            index->places[twin][f] = index->ranks[index->places[twin][f]];
        list_links(&x);
    }
    walker->work += 20 * sparse->n_cells;
    assert(pt_sparse_index_is_valid(index, sparse));
    return index;
}
