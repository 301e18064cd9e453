/* The searches that climb: a few sub-tensors, not all. */
#ifndef PT_SUMMARY_API_H
#define PT_SUMMARY_API_H

#include "cells/api.h"

/* Given sub-tensors. Each has an ascending list of ids in every dimension. */
typedef struct {
    int64_t n;
    const int64_t *offsets[PT_MAX_DIMS]; /* n + 1 each */
    int32_t *ids[PT_MAX_DIMS];
} pt_fragments;

/* What each sub-tensor that is found obeys. */
typedef struct {
    int32_t fewest[PT_MAX_DIMS], most[PT_MAX_DIMS];
    const int32_t *reach[PT_MAX_DIMS]; /* the highest id that may follow each; NULL for any */
    int32_t twin[PT_MAX_DIMS];         /* the dimension that holds the same set, or its own place */
} pt_outline;

/* The numbers of a row, which also has one list per dimension. Drafts come first, and are
 * superseded by the final rows if there are any. From PT_BOX_SUM on, they are the bits of doubles.
 * Both problems serve a single search, with no budget. */
enum {
    PT_BOX_IS_FINAL,
    PT_BOX_RANK,
    PT_BOX_SUM,   /* of its degrees, or of what was observed */
    PT_BOX_SIZE,  /* its cells that are known and no self-loops, or the sum of what was expected */
    PT_BOX_MERIT, /* the share explained so far, or its evidence */
    PT_BOX_NUMBERS
};

/* ---- Summaries ---- */

enum { PT_UNKNOWN_DEGREE = -1 }; /* leaves a cell out of every sum */

/* Finds at most k sub-tensors that explain a tensor of two or more dimensions. `fragments`, if not
 * NULL, are where the search starts, and have no empty list. `effort` scales the work from 1. */
pt_problem *pt_summary_new(const pt_cells *cells, const pt_outline *outline,
                           const pt_fragments *fragments, int32_t k, double min_density,
                           double effort);

/* ---- Hotspots ---- */

typedef enum { PT_DEGREES, PT_NORMAL, PT_POISSON, PT_BINOMIAL } pt_law;

/* The observations are the rows of `cells` whose degree is not 0. */
typedef struct {
    const pt_cells *cells;
    const pt_outline *outline;
    pt_law law;
    int32_t direction; /* 1 for high, -1 for low, 0 for both */
    /* Normal ones have a variance of about 1. NaN, if `complete`, for a cell not observed. */
    const double *values;
    const double *expected; /* NULL to fit a level for each label */
    const double *trials;   /* NULL for 1 */
    bool complete; /* a cell with no row is a count of 0; needs no `expected` or `trials` */
    /* If not NULL, the observed and expected numbers that a box adds up to report. */
    const double *shown_values, *shown_expected;
} pt_observations;

/* Finds at most k sub-tensors with at least this evidence. */
pt_problem *pt_hotspots_new(const pt_observations *observations, int32_t k, double least_evidence);

/* Emits nothing, and writes for each sub-tensor what was observed, what was expected, and its
 * evidence. */
pt_problem *pt_evidence_new(const pt_observations *observations, const pt_fragments *boxes,
                            double *scores);

#endif
