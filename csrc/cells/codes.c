/* The two passes over a column that turn its integer codes into ids. */
#include "cells/api.h"

/* Unsigned arithmetic of the column's width gives the same difference for signed integers. */
static inline uint64_t code_at(pt_codes codes, int64_t row) {
    switch (codes.width) {
    case 1:
        return (uint8_t)(((const uint8_t *)codes.values)[row] - codes.lowest);
    case 2:
        return (uint16_t)(((const uint16_t *)codes.values)[row] - codes.lowest);
    case 4:
        return (uint32_t)(((const uint32_t *)codes.values)[row] - codes.lowest);
    default:
        return ((const uint64_t *)codes.values)[row] - codes.lowest;
    }
}

void pt_find_codes(pt_codes codes, int32_t *row_of_code) {
    for (int64_t row = 0; row < codes.n_rows; row++)
        row_of_code[code_at(codes, row)] = (int32_t)row;
}

void pt_replace_codes(pt_codes codes, const int32_t *id_of_code, int32_t *ids) {
    for (int64_t row = 0; row < codes.n_rows; row++)
        ids[row] = id_of_code[code_at(codes, row)];
}
