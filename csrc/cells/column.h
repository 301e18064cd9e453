/* Reading a column in pieces, and the two ways of numbering its labels. */
#ifndef PT_COLUMN_H
#define PT_COLUMN_H

#include "cells/api.h"
#include "runtime/isa.h"
#include "runtime/parallel.h"

enum {
    PT_BLOCK_ROWS = 512, /* handled stage by stage, within the first cache */
    PT_FETCH_AHEAD = 32, /* rows that cover the wait for main memory; many more would be dropped */
    PT_GRAIN_ROWS = 1 << 15 /* an item of a parallel loop: about a tenth of a millisecond */
};

/* Rows of one piece, at most PT_BLOCK_ROWS of them. */
typedef struct {
    const pt_piece *piece;
    int64_t start;
    int32_t n;
} pt_rows;

static inline const pt_piece *pt_piece_of(const pt_column *column, int64_t row) {
    assert(row >= 0 && row < column->n_rows);
    const pt_piece *piece = column->pieces;
    for (int32_t n = column->n_pieces; n > 1; n -= n / 2)
        piece += piece[n / 2].start <= row ? n / 2 : 0;
    return piece;
}

/* Moves on to the next rows before `end`, if there are any. Start from {.start = first}. */
static inline bool pt_next_rows(const pt_column *column, pt_rows *rows, int64_t end) {
    rows->start += rows->n;
    if (rows->start == end)
        return false;
    if (!rows->piece || rows->start == rows->piece->end)
        rows->piece = pt_piece_of(column, rows->start);
    int64_t n = (rows->piece->end < end ? rows->piece->end : end) - rows->start;
    rows->n = n < PT_BLOCK_ROWS ? (int32_t)n : PT_BLOCK_ROWS;
    return true;
}

static inline const void *pt_value_at(const pt_column *column, const pt_piece *piece, int64_t row) {
    return (const char *)piece->values + (row - piece->start) * column->width;
}

/* An integer of any width as a *word*, whose order as a signed number is the integer's. */
PT_INLINE int64_t pt_word_at(const void *values, int64_t i, int32_t width, bool is_signed) {
    switch (width) {
    case 1:
        return is_signed ? ((const int8_t *)values)[i] : (int64_t)((const uint8_t *)values)[i];
    case 2:
        return is_signed ? ((const int16_t *)values)[i] : (int64_t)((const uint16_t *)values)[i];
    case 4:
        return is_signed ? ((const int32_t *)values)[i] : (int64_t)((const uint32_t *)values)[i];
    default:
        return ((const int64_t *)values)[i] ^ (is_signed ? 0 : INT64_MIN);
    }
}

/* The integer that a word stands for, as `pt_numbering` hands it out. */
static inline int64_t pt_label_of_word(const pt_numbering *numbering, int64_t word) {
    return word ^ (numbering->is_signed || numbering->column.width < 8 ? 0 : INT64_MIN);
}

/* Each way first gives a row a *code* for its label, below `n_codes`, and marks it in a bitmap. A
 * label's id is then its code's rank among those marked, or what `id_of_rank` makes of that. */
typedef struct {
    pt_numbering *numbering;
    int64_t n_codes;
    uint64_t *marked;
    uint32_t *n_before; /* by word of `marked` */
    const int32_t *id_of_rank;
    uint32_t *id_of_code; /* if the codes are few */
} pt_codes;

/* Codes are first rows, found through a hash table. Also sets the labels and `id_of_rank`. */
void pt_code_by_hash(pt_worker *leader, pt_codes *codes);

PT_ISA_DECLARE(extern const pt_miner, pt_numberer);

typedef struct {
    pt_problem base;
    pt_numbering *numberings;
    int32_t n_numberings;
} pt_numbering_problem;

PT_ISA_DECLARE(extern const pt_miner, pt_degrees_checker);

typedef struct {
    pt_problem base;
    const pt_cells *cells;
    const pt_column *values;
    const int32_t *ends;
    bool ends_in_order;
    _Atomic int64_t first_fault; /* so that an error names the same row on any number of threads */
    atomic_bool ascending;
    _Atomic uint32_t *slots;
    uint64_t n_slots;
} pt_degrees_problem;

#endif
