#include "summary/plain.h"

/* Of the gain, what each change must keep, and all of them together. */
static const double KEPT_BY_ONE = 0.75;
static const double KEPT_BY_ALL = 0.5;

/* The labels left out share a box's effect if theirs is this share of it, with so many nats. */
static const double SHARED_EFFECT = 0.25;
static const double SHARED_EVIDENCE = 2;

/* A box is uneven if its labels differ by this many standard errors more than chance makes them. */
static const double UNEVEN = 3;

/* A corner so many times smaller is taken even if it does not gain yet. It then dominates its
 * labels, and will once they have been fitted without it. */
static const double FAR_SMALLER = 4;

static double log_ratio(const sm_price *price, const sm_slice *cells) {
    return sm_log_ratio(price->law, cells->sum, cells->size, cells->trials) / price->spread;
}

/* An even box is just what the price looks for, so its labels are taken at their word. */
static bool is_uneven(sm_climber *climber) {
    const sm_price *price = &climber->tensor->price;
    const sm_box *box = &climber->box;
    double chi_squared = 0, freedom = 0;
    for (int d = 0; d < box->n_dims; d++) {
        sm_tally(climber, d);
        chi_squared -= 2 * log_ratio(price, &box->total);
        freedom--;
        for (int32_t i = 0; i < box->sizes[d]; i++) {
            const sm_slice *slice = &climber->slices[box->labels[d][i]];
            chi_squared += 2 * log_ratio(price, slice);
            freedom += slice->size != 0;
        }
    }
    return freedom > 0 && chi_squared > freedom + UNEVEN * sqrt(2 * freedom);
}

static bool shares_effect(const sm_price *price, const sm_slice *box, const sm_slice *all) {
    sm_slice others = sm_plus(*all, -1, *box);
    double share = sm_effect_of(price, &others).per_sum / sm_effect_of(price, box).per_sum;
    return share > SHARED_EFFECT && log_ratio(price, &others) > SHARED_EVIDENCE;
}

typedef struct {
    int dim;
    int32_t label; /* or SM_NONE for all */
    double gain;
} change;

static void consider(sm_climber *climber, int dim, bool uneven, change *best) {
    const sm_price *price = &climber->tensor->price;
    const sm_box *box = &climber->box;
    sm_tally(climber, dim);
    sm_terms terms = sm_terms_along(climber, dim);
    int32_t n_labels = climber->tensor->cells->sizes[dim];
    bool loose = uneven && box->sizes[dim] > 1 && box->sizes[dim] < n_labels;
    sm_slice all;
    if (sm_may_hold_all(climber, dim, &all) && (loose || shares_effect(price, &box->total, &all))) {
        double gain = sm_score(climber, &all, &terms, n_labels);
        if (gain > best->gain)
            *best = (change){dim, SM_NONE, gain};
    }
    for (int32_t i = 0; loose && climber->tensor->outline->fewest[dim] == 1 && i < box->sizes[dim];
         i++) {
        double gain = sm_score(climber, &climber->slices[box->labels[dim][i]], &terms, 1);
        if (gain > best->gain)
            *best = (change){dim, box->labels[dim][i], gain};
    }
}

void sm_make_plain(sm_climber *climber) {
    sm_box *box = &climber->box;
    bool uneven = is_uneven(climber), changed = false;
    double least = KEPT_BY_ALL * sm_judge(climber);
    /* A set goes from several labels to one, and from either to all, so this ends. */
    while (box->gain > 0) {
        change best = {SM_NONE, SM_NONE, fmax(least, KEPT_BY_ONE * box->gain)};
        for (int d = 0; d < box->n_dims; d++)
            consider(climber, d, uneven, &best);
        if (best.dim == SM_NONE)
            break;
        if (best.label == SM_NONE)
            sm_hold_all(climber, best.dim);
        else
            sm_hold(climber, best.dim, &best.label, 1);
        sm_judge(climber);
        changed = true;
    }
    sm_judge(climber);
    bool is_slice = true;
    for (int d = 0; d < box->n_dims; d++)
        is_slice &= box->sizes[d] == 1 || box->sizes[d] == climber->tensor->cells->sizes[d];
    box->pinned = changed || (uneven && is_slice && box->gain > 0);
}

static void complement(sm_climber *climber, int dim) {
    int32_t n = 0;
    for (int32_t label = 0; label < climber->tensor->cells->sizes[dim]; label++)
        if (!climber->holds[dim][label])
            climber->spare[n++] = label;
    sm_hold(climber, dim, climber->spare, n);
}

void sm_prefer_small_corner(sm_climber *climber) {
    const sm_tensor *tensor = climber->tensor;
    sm_box *box = &climber->box, found = {0};
    int named[PT_MAX_DIMS], n_named = 0;
    double odds[PT_MAX_DIMS]; /* of the labels held to the others */
    for (int d = 0; d < box->n_dims; d++)
        if (box->sizes[d] < tensor->cells->sizes[d]) {
            odds[n_named] = box->sizes[d] / (double)(tensor->cells->sizes[d] - box->sizes[d]);
            named[n_named++] = d;
        }
    if (n_named != 2 || (tensor->price.direction ? odds[0] * odds[1] : fmax(odds[0], odds[1])) <= 1)
        return;
    sm_store(&climber->worker->arena, &found, box);
    for (int i = 0; i < 2; i++)
        if (tensor->price.direction || odds[i] > 1) {
            complement(climber, named[i]);
            climber->sign = -climber->sign;
        }
    if (sm_judge(climber) > 0)
        sm_climb(climber, named[0], INFINITY, 0);
    double times_smaller = box->gain > 0 ? 1 : isinf(box->gain) ? INFINITY : FAR_SMALLER;
    if (times_smaller * sm_cells(box) >= sm_cells(&found))
        sm_load(climber, &found);
}
