/* The searches that climb: a few sub-tensors, not all. */
#ifndef PT_SUMMARY_API_H
#define PT_SUMMARY_API_H

#include "cells/api.h"

/* Sub-tensors to start from. Each has a non-empty, ascending list of ids in every dimension. */
typedef struct {
    int64_t n;
    const int64_t *offsets[PT_MAX_DIMS]; /* n + 1 each */
    int32_t *ids[PT_MAX_DIMS];
} pt_fragments;

/* A row's numbers. Drafts come first, and are superseded by the final rows if there are any. */
enum {
    PT_SUMMARY_IS_FINAL,
    PT_SUMMARY_RANK,
    PT_SUMMARY_CELLS,
    PT_SUMMARY_SUM,       /* of degrees */
    PT_SUMMARY_EXPLAINED, /* the bits of a double */
    PT_SUMMARY_NUMBERS
};

/* Finds at most k sub-tensors that explain a tensor of two or more dimensions, with one list per
 * dimension in each row. `fragments` may be NULL, and `effort` scales the work from 1. The problem
 * serves a single search, with no budget. */
pt_problem *pt_summary_new(const pt_cells *cells, const pt_fragments *fragments, int32_t k,
                           double effort);

#endif
