/* Filtering and summing listed cells. These passes are most of the cost of a large input that needs
 * little search. */
#include "patterns/sparse/sparse.h"
#include "runtime/steps.h"

/* The first two columns are those of the filter's dimensions, and the third has the degrees. Every
 * cell is written, and one that fails is overwritten, since a branch could not be predicted. */
PT_INLINE int64_t filter_columns(pt_cell_filter filter, int32_t *const *in, int32_t *const *out,
                                 int64_t start, int64_t end, int64_t place, int n_columns) {
    bool no_twins = filter.dims[0] == filter.dims[1];
#ifdef __AVX512F__
    for (; !filter.least_degree && start + 16 <= end; start += 16) {
        uint32_t kept = 0;
        for (int64_t c = start + 16; c-- > start;) /* which is faster than a gather */
            kept = 2 * kept + (filter.live[0][in[0][c]] & filter.live[1][in[1][c]]);
        /* The first two may be one column, so both are read before either is written. */
        __m512i a = _mm512_loadu_si512(in[0] + start), b = _mm512_loadu_si512(in[1] + start);
        for (int j = 0; j < n_columns; j++) {
            __m512i column = j == 0 ? a : j == 1 ? b : _mm512_loadu_si512(in[j] + start);
            _mm512_storeu_si512(out[j] + place,
                                _mm512_maskz_compress_epi32((__mmask16)kept, column));
        }
        place += pt_count_bits(kept);
    }
#endif
    for (int64_t c = start; c < end; c++) {
        int32_t a = in[0][c], b = in[1][c];
        int kept = filter.least_degree ? (in[2][c] >= filter.least_degree) & (no_twins | (a != b))
                                       : filter.live[0][a] & filter.live[1][b];
        out[0][place] = a, out[1][place] = b;
        for (int j = 2; j < n_columns; j++)
            out[j][place] = in[j][c];
        place += kept;
    }
    return place;
}

/* Most inputs have no cell that fails by its degree, and this finds that out in vectors. */
static bool all_pass_by_degree(const pt_cell_filter *filter, const pt_sparse *sparse, int64_t start,
                               int64_t end) {
    const int32_t *a = sparse->at[filter->dims[0]], *b = sparse->at[filter->dims[1]];
    int32_t least = filter->least_degree, all = 1;
    for (int64_t c = start; c < end; c++)
        all &= (sparse->degrees[c] >= least) & ((a == b) | (a[c] != b[c]));
    return all;
}

static int64_t filter_range(const pt_cell_filter *filter, const pt_sparse *from, int64_t start,
                            int64_t end, const pt_sparse *to, int64_t place, uint32_t *marks) {
    if (filter->least_degree && from == to && place == start &&
        all_pass_by_degree(filter, from, start, end))
        return end;
    const int *dims = filter->dims;
    int32_t *in[PT_MAX_DIMS + 3] = {from->at[dims[0]], from->at[dims[1]], from->degrees};
    int32_t *out[PT_MAX_DIMS + 3] = {to->at[dims[0]], to->at[dims[1]], to->degrees};
    int n = 3;
    for (int d = 0; d < to->node->space->n_dims; d++)
        if (d != dims[0] && d != dims[1])
            in[n] = from->at[d], out[n++] = to->at[d];
    if (marks)
        in[n] = out[n] = (int32_t *)marks, n++;
    /* With a constant number of columns, their addresses stay in registers. */
    return n == 3   ? filter_columns(*filter, in, out, start, end, place, 3)
           : n == 4 ? filter_columns(*filter, in, out, start, end, place, 4)
           : n == 5 ? filter_columns(*filter, in, out, start, end, place, 5)
                    : filter_columns(*filter, in, out, start, end, place, n);
}

PT_INLINE void add_degrees(const uint32_t *at, const int32_t *degrees, int64_t *restrict sums) {
    int step = pt_step_of(at);
    int64_t *first = sums + at[0];
    if (step == PT_NO_STEP) {
        for (int i = 0; i < PT_STEP_ROWS; i++)
            sums[at[i]] += degrees[i];
    } else if (step) {
#pragma GCC unroll 1
        for (int i = 0; i < PT_STEP_ROWS; i++)
            first[i] += degrees[i];
    } else {
        int32_t total = 0;
#pragma GCC unroll 1
        for (int i = 0; i < PT_STEP_ROWS; i++)
            total += degrees[i];
        *first += total;
    }
}

static void sum_slices(const pt_sparse *sparse, int d, int64_t start, int64_t end, int64_t *sums) {
    for (int way = 0; way <= sparse->one_way; way++) {
        const int32_t *at = sparse->at[way ? sparse->node->space->twin[d] : d];
        int64_t c = start;
        for (; c + PT_STEP_ROWS <= end; c += PT_STEP_ROWS)
            add_degrees((const uint32_t *)at + c, sparse->degrees + c, sums);
        for (; c < end; c++)
            sums[at[c]] += sparse->degrees[c];
    }
}

static void renumber(int32_t *elements, int64_t n, const int32_t *numbers) {
    pt_look_up_ids((uint32_t *)elements, n, (const uint32_t *)numbers);
}

const pt_cell_passes PT_ISA_NAME(pt_cell_passes) = {filter_range, sum_slices, renumber};
