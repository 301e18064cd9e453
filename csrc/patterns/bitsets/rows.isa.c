#include "patterns/bitsets/rows.h"

#include "runtime/steps.h"

typedef struct {
    pt_bit_rows rows;
    const pt_sparse *sparse;
    int n_dims, long_dim;
    uint32_t *places[PT_MAX_DIMS]; /* of the cells' elements, in the rows' space */
    uint32_t n_rows;
} filler;

/* Numbers a cell's row if it has none yet. A branch on that could not be predicted. */
PT_INLINE uint64_t *row_at(filler *f, ptrdiff_t cell) {
    uint32_t number = f->rows.numbers[cell], is_new = number == PT_EMPTY_ROW;
    f->rows.numbers[cell] = number |= f->n_rows & -is_new;
    f->n_rows += is_new;
    return pt_bit_row(&f->rows, number);
}

/* Sets the bits of PT_STEP_ROWS cells at once, if they follow each other in one row. */
PT_INLINE bool fill_stretch(filler *f, int64_t start) {
    const uint32_t *along = (const uint32_t *)f->sparse->at[f->long_dim] + start;
    const uint32_t *bits = f->places[f->long_dim] + *along;
    if (pt_step_of(along) != 1 || pt_step_of(bits) != 1)
        return false;
    ptrdiff_t cell = 0;
    for (int d = 0; d < f->n_dims; d++) {
        const uint32_t *at = (const uint32_t *)f->sparse->at[d] + start;
        if (d != f->long_dim && pt_step_of(at))
            return false;
        cell += f->places[d][*at] * f->rows.strides[d];
    }
    return pt_claim_bits(row_at(f, cell), *bits);
}

PT_INLINE void fill_cells(filler *f, int64_t start, int64_t n) {
    ptrdiff_t cells[PT_STEP_ROWS] = {0};
    for (int d = 0; d < f->n_dims; d++)
        for (int64_t i = 0; d != f->long_dim && i < n; i++)
            cells[i] += f->places[d][f->sparse->at[d][start + i]] * f->rows.strides[d];
    const int32_t *along = f->sparse->at[f->long_dim] + start;
    for (int64_t i = 0; i < n; i++)
        pt_set_bit(row_at(f, cells[i]), f->places[f->long_dim][along[i]]);
}

/* Twins need their cells in both directions, so a link keeps what its rows share, or if the cells
 * are listed one way, what either has. A self-loop is always there. */
static void join_directions(pt_walker *walker, pt_bit_rows rows, const pt_space *space, int first,
                            int64_t n_cells, bool one_way) {
    ptrdiff_t outer = rows.strides[first], inner = rows.strides[space->twin[first]];
    int32_t n = space->size[first];
    for (int64_t start = 0, u = 0; start < n_cells; start += outer, u = (u + 1) % n)
        for (int64_t i = 0; i < outer; i += n * inner)
            PT_FOR_CELLS (v, walker, u + 1, inner * (int64_t)rows.n_words) {
                uint32_t *there = rows.numbers + start + i + v * inner,
                         *back = there + (v - u) * (outer - inner);
                for (ptrdiff_t c = 0; c < inner; c++) {
                    uint32_t a = there[c], b = back[c];
                    uint64_t *kept = pt_bit_row(&rows, a), *other = pt_bit_row(&rows, b);
                    for (size_t w = 0; a && b && w < rows.n_words; w++)
                        kept[w] = one_way ? kept[w] | other[w] : kept[w] & other[w];
                    there[c] = back[c] = u == v    ? PT_FULL_ROW
                                         : a && b  ? a
                                         : one_way ? a | b
                                                   : PT_EMPTY_ROW;
                }
            }
}

pt_bit_rows PT_ISA_NAME(pt_new_bit_rows)(pt_walker *walker, const pt_sparse *sparse,
                                         const pt_space *space, int32_t *const *origins,
                                         int long_dim) {
    filler f = {{.n_words = pt_words_for((size_t)space->size[long_dim])},
                sparse,
                space->n_dims,
                long_dim,
                .n_rows = PT_FULL_ROW + 1};
    int64_t n_cells = 1, n_cleared = 0;
    for (int d = f.n_dims; d-- > 0;) {
        f.rows.strides[d] = d == long_dim ? 0 : n_cells;
        n_cells = pt_saturated_product(n_cells, d == long_dim ? 1 : space->size[d]);
        f.places[d] = PT_ZEROS(walker->arena, uint32_t, sparse->node->space->size[d]);
        for (int32_t e = 0; e < space->size[d]; e++)
            f.places[d][origins[d][e]] = (uint32_t)e;
    }
    f.rows.numbers = PT_ZEROS(walker->arena, uint32_t, (size_t)n_cells + 1);
    *f.rows.numbers++ = PT_FULL_ROW;
    int64_t most = f.n_rows + (n_cells < sparse->n_cells ? n_cells : sparse->n_cells);
    f.rows.words = PT_TAKE(walker->arena, uint64_t, (size_t)most *f.rows.n_words);
    int64_t start = 0;
    do { /* Rows are cleared just ahead of their use, so that the rest are never touched. */
        int64_t end =
            start + DENSE_FILL_BLOCK < sparse->n_cells ? start + DENSE_FILL_BLOCK : sparse->n_cells;
        int64_t needed = f.n_rows + end - start < most ? f.n_rows + end - start : most;
        int64_t n_words = (needed - n_cleared) * (int64_t)f.rows.n_words;
        uint64_t *fresh = pt_bit_row(&f.rows, (uint32_t)n_cleared);
        PT_FOR_CELLS (w, walker, n_words, 1)
            fresh[w] = 0;
        n_cleared = needed > n_cleared ? needed : n_cleared;
        pt_spend(walker, 3 * (end - start));
        for (; start + PT_STEP_ROWS <= end; start += PT_STEP_ROWS)
            if (!fill_stretch(&f, start))
                fill_cells(&f, start, PT_STEP_ROWS);
        fill_cells(&f, start, end - start);
        start = end;
    } while (start < sparse->n_cells);
    pt_set_bits(pt_bit_row(&f.rows, PT_FULL_ROW), 0, space->size[long_dim]);
    for (int d = 0; d < f.n_dims; d++)
        if (space->twin[d] > d)
            join_directions(walker, f.rows, space, d, n_cells, sparse->one_way);
    return f.rows;
}
