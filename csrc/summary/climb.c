#include "summary/climb.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_PASSES = 12, MAX_ROUNDS = 50, MAX_ROOM = 16 };

static const double MAX_CELLS = 0x1p53; /* so that counts stay exact */

static int shortest_dim(const pt_cells *cells) {
    int shortest = 0;
    for (int d = 1; d < cells->n_dims; d++)
        if (cells->sizes[d] < cells->sizes[shortest])
            shortest = d;
    return shortest;
}

void sm_load(sm_climber *climber, const sm_box *box, int32_t ignored) {
    climber->ignored = ignored;
    for (int d = 0; d < box->n_dims; d++)
        sm_hold(climber, d, box->labels[d], box->sizes[d]);
    climber->box.sum = box->sum;
    if (box->sum == SM_UNKNOWN_SUM)
        climber->box.sum = sm_tally(climber, shortest_dim(climber->model->tensor->cells)).sum;
}

/* A box no denser than the mean predicts nothing; its negative height leads the climb back up. */
static inline double score(sm_slice total, double cells, double mean) {
    double height = total.sum / cells - mean;
    return height > 0 && cells <= MAX_CELLS ? sm_gain(total, height) : -fabs(height);
}

double sm_judge(sm_climber *climber) {
    const sm_tensor *tensor = climber->model->tensor;
    sm_slice total = sm_tally(climber, shortest_dim(tensor->cells));
    return climber->box.gain = score(total, sm_cells(&climber->box), tensor->mean);
}

static void swap(int32_t *a, int32_t *b) {
    int32_t kept = *a;
    *a = *b;
    *b = kept;
}

static int ascending(const void *a, const void *b) {
    return *(const int32_t *)a - *(const int32_t *)b;
}

/* Rewrites the box's set from `holds`, all of whose labels are among these. */
static void gather(sm_climber *climber, int dim, const int32_t *among, int32_t n_among,
                   int32_t n_held) {
    const bool *holds = climber->holds[dim];
    int32_t *labels = climber->box.labels[dim], size = climber->model->tensor->cells->sizes[dim];
    bool scan = size / 64 <= n_held; /* cheaper than sorting */
    for (int32_t i = 0, n = 0; n < n_held; i++) {
        labels[n] = scan ? i : among[i];
        n += holds[labels[n]];
    }
    if (!scan)
        qsort(labels, (size_t)n_held, sizeof *labels, ascending);
    climber->box.sizes[dim] = n_held;
    sm_spend(climber, scan ? size : n_among + 60 * (int64_t)n_held);
}

static int32_t list_own_first(sm_climber *climber, int dim) {
    int32_t n_own = 0;
    for (int32_t i = 0; i < climber->n_listed; i++)
        if (climber->holds[dim][climber->listed[i]])
            swap(&climber->listed[n_own++], &climber->listed[i]);
    return n_own;
}

/* Moves the `room` outsiders that would gain most to the front of the list, with the box's own
 * labels, and returns how many those are. */
static int32_t shortlist(sm_climber *climber, int dim, int32_t room) {
    double height = sm_height(climber->model->tensor, &climber->box), gains[MAX_ROOM + 1];
    int32_t *listed = climber->listed, places[MAX_ROOM + 1], n = 0;
    int32_t n_own = list_own_first(climber, dim);
    for (int32_t i = n_own; i < climber->n_listed; i++) {
        double gain = sm_gain(climber->slices[listed[i]], height);
        if (n == room && gain <= gains[n - 1])
            continue;
        int32_t rank = n;
        for (; rank && gains[rank - 1] < gain; rank--) {
            gains[rank] = gains[rank - 1];
            places[rank] = places[rank - 1];
        }
        gains[rank] = gain;
        places[rank] = i;
        n += n < room;
    }
    for (int32_t rank = 0; rank < n; rank++) {
        swap(&listed[n_own + rank], &listed[places[rank]]);
        for (int32_t later = rank + 1; later < n; later++)
            if (places[later] == n_own + rank)
                places[later] = places[rank];
    }
    sm_spend(climber, 4 * (int64_t)climber->n_listed);
    return n_own + n;
}

/* Adds and removes single labels while that gains. The tally fixed which cells are open, so the
 * gain is an estimate once the height passes another box's. Returns whether the set changed. */
static bool choose(sm_climber *climber, int dim, sm_slice total, int32_t n_tried) {
    sm_box *box = &climber->box;
    const sm_tensor *tensor = climber->model->tensor;
    bool *holds = climber->holds[dim], changed = false;
    int32_t n = box->sizes[dim];
    double area = sm_cells(box) / n, best = score(total, area * n, tensor->mean);
    for (int pass = 0, moved = true; moved && pass < MAX_PASSES; pass++) {
        moved = false;
        /* Joining pays from about half of the box's height, so far lower slices need no trial. */
        double low = 0.3 * (total.sum / (area * n) - tensor->mean);
        for (int32_t i = 0; i < n_tried; i++) {
            int32_t label = climber->listed[i], sign = holds[label] ? -1 : 1;
            const sm_slice *slice = &climber->slices[label];
            if (sign > 0 ? slice->open_sum < low * slice->n_open : n == 1)
                continue;
            sm_slice tried = sm_plus(total, sign, *slice);
            double gain = score(tried, area * (n + sign), tensor->mean);
            if (sm_beats(tensor, gain, best)) {
                holds[label] = sign > 0;
                n += sign;
                total = tried;
                best = gain;
                moved = changed = true;
            }
        }
        sm_spend(climber, 6 * (int64_t)n_tried);
    }
    if (changed) {
        memcpy(climber->former, box->labels[dim], (size_t)box->sizes[dim] * sizeof(int32_t));
        gather(climber, dim, climber->listed, n_tried, n);
        box->sum = total.sum;
    }
    return changed;
}

void sm_trim(sm_climber *climber, int dim) {
    sm_slice total = sm_tally(climber, dim);
    choose(climber, dim, total, list_own_first(climber, dim));
}

void sm_step_within(sm_climber *climber, int dim, int32_t place) {
    sm_slice total = sm_tally(climber, dim);
    int32_t *listed = climber->listed, n_inside = 0;
    for (int32_t i = 0; i < climber->n_listed; i++)
        if (sm_mask(climber->model, dim, listed[i])[place / 64] >> place % 64 & 1)
            swap(&listed[n_inside++], &listed[i]);
    choose(climber, dim, total, n_inside);
}

double sm_climb(sm_climber *climber, int first_dim, double pace, double slack) {
    sm_box *box = &climber->box;
    const sm_tensor *tensor = climber->model->tensor;
    int n_dims = box->n_dims, dim = first_dim;
    sm_slice total = sm_tally(climber, dim);
    double first_gain = box->gain = score(total, sm_cells(box), tensor->mean);
    for (int step = 0, n_settled = 0; step < MAX_ROUNDS * n_dims; step++) {
        int next = (dim + 1) % n_dims;
        int32_t former_size = box->sizes[dim];
        double former_sum = box->sum;
        double room = ceil(pace * former_size);
        bool held_back = room <= MAX_ROOM && former_size + room < climber->n_listed;
        int32_t n_tried = held_back ? shortlist(climber, dim, (int32_t)room) : climber->n_listed;
        if (choose(climber, dim, total, n_tried)) {
            /* The next dimension's tally also gives the exact gain, which has the last word. */
            total = sm_tally(climber, next);
            double gain = score(total, sm_cells(box), tensor->mean);
            if (sm_beats(tensor, gain, box->gain)) {
                if (held_back && box->sizes[dim] > former_size)
                    n_settled = 0;
                else if (gain > box->gain * (1 + slack))
                    n_settled = 1;
                else
                    n_settled++;
                box->gain = gain;
                if (n_settled == n_dims)
                    break;
                dim = next;
                continue;
            }
            sm_hold(climber, dim, climber->former, former_size);
            box->sum = former_sum;
        }
        if (++n_settled == n_dims)
            break;
        total = sm_tally(climber, dim = next);
    }
    return first_gain;
}
