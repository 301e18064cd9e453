/* From columns to a checked tensor of ids. */
#ifndef PT_CELLS_API_H
#define PT_CELLS_API_H

#include "runtime/api.h"

/* ---- Labels ---- */

/* A column of integers, each of `width` 1, 2, 4 or 8 bytes. A row's code is its own less `lowest`.
 */
typedef struct {
    const void *values;
    int64_t n_rows; /* under 2^31 */
    int32_t width;
    uint64_t lowest;
} pt_codes;

/* Writes a row for each code that occurs, and leaves the other entries. */
void pt_find_codes(pt_codes codes, int32_t *row_of_code);
void pt_replace_codes(pt_codes codes, const int32_t *id_of_code, int32_t *ids);

/* ---- Tensors of degrees ---- */

enum { PT_MAX_DIMS = 16, PT_FULL_DEGREE = 1000000 };

/* Degrees round up to whole millionths, but less than a twentieth of one is float dust. */
enum { PT_DUST_PER_UNIT = 20 };

/* The listed cells of a tensor, each once; all others have degree 0. */
typedef struct {
    int32_t n_dims;
    int32_t sizes[PT_MAX_DIMS];
    int64_t n_cells; /* under 2^31 */
    int32_t *ids[PT_MAX_DIMS];
    int32_t *degrees; /* in millionths */
} pt_cells;

/* Fills cells->degrees from values in [0, 1], rounding up. Fails with PT_BAD_VALUE or
 * PT_REPEATED_CELL. With NULL values, each cell's first row gets degree 1 and its repeats 0. */
pt_problem *pt_degrees_new(const pt_cells *cells, const double *values);

#endif
