/* The summary's search from start to end: index, extend, divide, trade, rank. */
#include "summary/selection.h"

#include <math.h>

typedef struct {
    pt_problem base;
    int32_t k;
    double effort;
    pt_team team;
    sm_tensor tensor;
    sm_selection selection;
} summary_problem;

static void emit(pt_worker *leader, const sm_box *box, bool final, int32_t rank, double explained) {
    int64_t numbers[PT_SUMMARY_NUMBERS] = {final, rank, (int64_t)sm_cells(box), (int64_t)box->sum};
    memcpy(&numbers[PT_SUMMARY_EXPLAINED], &explained, sizeof explained);
    uint32_t lengths[PT_MAX_DIMS];
    for (int d = 0; d < box->n_dims; d++)
        lengths[d] = (uint32_t)box->sizes[d];
    uint32_t *ids = pt_emit(leader, numbers, lengths);
    for (int d = 0; d < box->n_dims; ids += lengths[d++])
        memcpy(ids, box->labels[d], lengths[d] * sizeof *ids);
}

/* The work for each of the two stages. It follows the rows, like the cost of reading them. */
static double stage_work(const summary_problem *p) {
    return p->effort * (1e7 + 300.0 * p->tensor.n_rows);
}

/* Each box goes out as a draft, which is what a search that is stopped has to show. */
static void extend(summary_problem *p) {
    sm_selection *s = &p->selection;
    for (int32_t rank = 0; rank < p->k; rank++) {
        /* Early seeds stay in the pool, and so serve the later boxes too. */
        const sm_box *box = sm_extend(s, (int64_t)(stage_work(p) / (rank + 2) / log(p->k + 1.0)));
        if (!box)
            return;
        emit(s->leader, box, false, rank, s->gain / p->tensor.error);
        pt_advance(s->leader, 0.5 / p->k);
    }
}

/* Sweeps the boxes, densest first, until four sweeps in a row split none. */
static void divide(summary_problem *p) {
    sm_selection *s = &p->selection;
    double until = (double)s->pool.work + fmax(stage_work(p), (double)s->pool.work);
    uint64_t number = 0;
    for (int n_idle = 0; n_idle < 4; n_idle++)
        for (int32_t b = 0; b < s->model.boxes.n && (double)s->pool.work < until; b++)
            if (sm_divide(s, p->k, b, number++))
                n_idle = -1;
}

static void trade(summary_problem *p) {
    sm_selection *s = &p->selection;
    for (int32_t b = 0; b < s->pool.boxes.n; b++)
        s->pool.boxes.at[b].stale = true;
    double budget = fmax(stage_work(p), 0.5 * (double)s->pool.work), share = 0;
    int64_t start = s->pool.work, patience = (int64_t)(p->effort * (20 + 6 * s->model.boxes.n));
    for (int64_t number = 0, n_failed = 0; share < 1 && n_failed < patience; number++) {
        n_failed = sm_trade(s, p->k, (uint64_t)number) ? 0 : n_failed + 1;
        double now = fmin((double)(s->pool.work - start) / budget, 1);
        pt_advance(s->leader, 0.5 * (now - share));
        share = now;
    }
}

/* Builds the model again from nothing, each time with the box that gains most. */
static void rank_boxes(summary_problem *p) {
    sm_selection *s = &p->selection;
    sm_climber *climber = s->leader->state;
    sm_boxes *left = &s->saved;
    sm_store_all(&p->base.arena, left, &s->model.boxes);
    sm_model_set(s->leader, &s->model, &(sm_boxes){0});
    double gain = 0;
    for (const sm_box *added = NULL; left->n; added = &s->moved) {
        int32_t best = 0;
        for (int32_t b = 0; b < left->n; b++) {
            if (!added || sm_meet(added, &left->at[b])) {
                sm_load(climber, &left->at[b], SM_NONE);
                left->at[b].gain = sm_judge(climber);
            }
            if (left->at[b].gain > left->at[best].gain)
                best = b;
        }
        if (!sm_beats(&p->tensor, left->at[best].gain, 0))
            return;
        sm_store(&p->base.arena, &s->moved, &left->at[best]);
        sm_remove(left, best);
        gain += s->moved.gain;
        emit(s->leader, &s->moved, true, s->model.boxes.n, gain / p->tensor.error);
        sm_model_add(s->leader, &s->model, &s->moved);
    }
}

static void lead(pt_worker *leader, summary_problem *p) {
    sm_selection *s = &p->selection;
    s->leader = p->base.arena.owner = leader;
    sm_index(leader, &p->team, &p->tensor);
    if (p->tensor.error == 0)
        return;
    sm_model_start(leader, &s->model);
    sm_weigh(leader, &s->pool.seeds, &s->model, 0, true);
    extend(p);
    sm_polish(s);
    divide(p);
    trade(p);
    rank_boxes(p);
}

static void start(pt_worker *worker) {
    summary_problem *p = (summary_problem *)worker->problem;
    worker->state = sm_climber_new(worker, &p->selection.model);
}

static void run(pt_worker *worker, pt_task task) {
    summary_problem *p = (summary_problem *)worker->problem;
    if (task.n_words)
        pt_help(worker, &p->team);
    else
        lead(worker, p);
}

pt_problem *pt_summary_new(const pt_cells *cells, const pt_fragments *fragments, int32_t k,
                           double effort) {
    static const pt_miner miner = {.start = start, .run = run};
    summary_problem *p = pt_problem_new(sizeof *p, &miner);
    if (!p)
        return NULL;
    p->base.layout = (pt_layout){.n_numbers = PT_SUMMARY_NUMBERS, .n_lists = cells->n_dims};
    p->k = k;
    p->effort = effort;
    p->tensor.cells = cells;
    sm_selection *s = &p->selection;
    s->model.tensor = &p->tensor;
    s->pool.team = &p->team;
    s->pool.model = &s->model;
    s->pool.seeds.fragments = fragments;
    s->pool.limit = 64 + 2 * (k < 500 ? k : 500);
    return &p->base;
}
