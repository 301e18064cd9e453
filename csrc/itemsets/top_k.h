/* The k best so far, and the least count with which anything can still join them. */
#ifndef PT_ITEMSETS_TOP_K_H
#define PT_ITEMSETS_TOP_K_H

#include "itemsets/measures/measures.h"
#include "itemsets/tuning.h"
#include "runtime/miner.h"

/* Covers the rounding by which a score might pass a bound that is computed another way. */
#define PT_SCORE_MARGIN 1e-9

/* Of two with one score, the higher count wins. Ties beyond that are the caller's to break. */
typedef struct {
    double score;
    int64_t count;
} pt_scored;

/* What is known of the rules to come, besides their counts. */
typedef struct {
    int64_t fewest_windows, most_windows;
    int64_t least_side; /* one side of each is present in this many windows or more */
} pt_rule_bounds;

typedef struct {
    pt_ranked_by by;
    int64_t k, n;
    pt_scored *heap;     /* the worst on top */
    pt_scored threshold; /* the k-th best so far: nothing below it is wanted */
    int64_t n_ties;      /* rows entered at the threshold since it last rose */
    /* The highest score that any worker has had as its threshold, which is a fact about the
     * problem. */
    _Atomic double *shared;

    /* The last answer of pt_least_count, and what it was for. */
    int32_t least_count;
    int64_t least_side;
    bool threshold_has_risen;
} pt_top_k;

/* With a k of 0, or one too large to keep a heap for, everything is wanted. */
pt_top_k pt_new_top_k(pt_arena *arena, pt_ranked_by by, int64_t k, _Atomic double *shared);

/* Not for PT_BY_EVIDENCE, which needs more than the counts. */
double pt_score(pt_worker *worker, pt_ranked_by by, pt_rule_counts rule);
/* No rule of at most this count has a higher score. */
double pt_score_bound(pt_ranked_by by, int64_t count, pt_rule_bounds bounds);
int32_t pt_least_count(pt_top_k *top_k, pt_rule_bounds bounds);

static inline bool pt_is_below(pt_scored a, pt_scored b) {
    return a.score < b.score || (a.score == b.score && a.count < b.count);
}

/* Records a row, which must not have been recorded before, and says if it may be among the best. */
bool pt_offer_to_top_k(pt_top_k *top_k, pt_scored row);

#endif
