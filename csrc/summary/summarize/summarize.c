/* The summary's search from start to end: add boxes greedily, split them, swap them, and rank them.
 */
#include "summary/search/search.h"
#include "summary/summarize/seeds.h"
#include "summary/summarize/selection.h"
#include "summary/summarize/tuning.h"

typedef struct {
    sm_search search;
    sm_selection selection;
    int32_t k;
    double effort;
} summary_problem;

static double stage_work(const summary_problem *p) {
    return p->effort * (BASE_WORK + (double)WORK_PER_ROW * p->search.tensor.n_rows);
}

static double later_work(const summary_problem *p, double share) {
    return share * fmax(stage_work(p), SHARE_OF_WORK_SO_FAR * (double)p->search.pool.work);
}

static void fill_leaves(pt_worker *worker, void *context, int32_t along) {
    sm_tensor *tensor = context;
    sm_tree *tree = &tensor->along[along];
    for (int32_t leaf = 0; leaf < tensor->n_rows; leaf++) {
        tree->degrees[leaf] = tensor->cells->degrees[tree->rows[leaf]];
        pt_tick(worker, 4);
    }
}

/* Sets the mean and its error, and returns the number of known cells. */
static double measure(sm_tensor *tensor) {
    const int32_t *degrees = tensor->along[0].degrees;
    double volume = sm_volume(tensor), sum = 0, n_unknown = 0;
    for (int32_t i = 0; i < tensor->n_rows; i++)
        *(degrees[i] == PT_UNKNOWN_DEGREE ? &n_unknown : &sum) += abs(degrees[i]);
    tensor->has_unknown = n_unknown > 0;
    double mean = tensor->objective.mean = sum > 0 ? sum / (volume - n_unknown) : 0;
    double error = (volume - tensor->n_rows) * mean * mean;
    for (int32_t i = 0; i < tensor->n_rows; i++)
        error += degrees[i] == PT_UNKNOWN_DEGREE ? 0 : (degrees[i] - mean) * (degrees[i] - mean);
    tensor->objective.error = error;
    return volume - n_unknown;
}

static void emit(sm_selection *s, const sm_box *box, bool final) {
    const sm_objective *objective = &s->model->tensor->objective;
    double explained =
        sm_beats(objective, objective->error, s->gain) ? s->gain / objective->error : 1;
    sm_emit(s->leader, box, final, s->model->boxes.n - 1, box->total.all_sum, box->total.all_size,
            explained);
}

/* Each box goes out as a draft, which is what a search that is stopped has to show. */
static void add_greedily(summary_problem *p) {
    sm_selection *s = &p->selection;
    int32_t k = p->k;
    for (int32_t rank = 0; rank < k; rank++) {
        /* Early seeds stay in the pool, and so serve the later boxes too. */
        int64_t work = (int64_t)(stage_work(p) / (rank + 2) / log(k + 1.0));
        if (!sm_take_best(s->leader, s->pool, work, &s->moved))
            return;
        sm_add_box(s, &s->moved);
        emit(s, &s->moved, false);
        pt_advance(s->leader, 0.5 / k);
    }
}

/* Sweeps the boxes, densest first, until several sweeps in a row split none. */
static void split_boxes(summary_problem *p) {
    sm_selection *s = &p->selection;
    double until = (double)s->pool->work + later_work(p, SPLITTING_SHARE);
    uint64_t number = 0;
    for (int n_idle = 0; n_idle < IDLE_SWEEPS; n_idle++)
        for (int32_t b = 0; b < s->model->boxes.n && (double)s->pool->work < until; b++)
            if (sm_split_box(s, p->k, b, number++))
                n_idle = -1;
}

static void swap_boxes(summary_problem *p) {
    sm_selection *s = &p->selection;
    sm_mark_stale(&s->pool->boxes);
    double budget = later_work(p, SWAPPING_SHARE), share = 0;
    double patience = p->effort * (BASE_PATIENCE + (double)PATIENCE_PER_BOX * s->model->boxes.n);
    int64_t start = s->pool->work;
    for (int64_t number = 0, n_failed = 0; share < 1 && n_failed < (int64_t)patience; number++) {
        n_failed = sm_swap_box(s, p->k, (uint64_t)number) ? 0 : n_failed + 1;
        double now = fmin((double)(s->pool->work - start) / budget, 1);
        pt_advance(s->leader, 0.5 * (now - share));
        share = now;
    }
}

/* A label whose cells in the climber's box are all unknown costs nothing, so no climb removes it.
 * It stays only where the outline needs it. */
static void drop_unknown_labels(sm_climber *climber) {
    const pt_outline *outline = climber->tensor->outline;
    for (int d = 0; climber->tensor->has_unknown && d < climber->box.n_dims; d++) {
        sm_sum_slices(climber, d);
        const int32_t *labels = climber->box.labels[d], *reach = outline->reach[d];
        int32_t *kept = climber->former, n = climber->box.sizes[d], n_kept = 0, last = n - 1;
        while (last >= outline->fewest[d] && climber->slices[labels[last]].all_size <= 0)
            last--;
        for (int32_t i = 0; i <= last; i++)
            if (climber->slices[labels[i]].all_size > 0 || n_kept + last - i < outline->fewest[d] ||
                (reach && n_kept && i < last && labels[i + 1] > reach[kept[n_kept - 1]]))
                kept[n_kept++] = labels[i];
        sm_hold(climber, d, kept, n_kept);
    }
}

/* Where all degrees are 1 there is no error to remove, but one box is the perfect cover. */
static void emit_everything(sm_selection *s) {
    sm_climber *climber = s->leader->state;
    climber->ignored = SM_NONE;
    for (int d = 0; d < climber->box.n_dims; d++)
        sm_hold_all(climber, d);
    drop_unknown_labels(climber);
    sm_sum_slices(climber, 0);
    bool obeys = true;
    for (int d = 0; d < climber->box.n_dims; d++)
        obeys = obeys && sm_obeys(climber, d);
    if (obeys)
        emit(s, &climber->box, true);
}

/* Builds the model again from nothing, each time with the box that gains most. */
static void rank_boxes(sm_selection *s, sm_uncovered everything) {
    const sm_objective *objective = &s->model->tensor->objective;
    sm_climber *climber = s->leader->state;
    sm_boxes *left = &s->saved;
    sm_store_all(&s->leader->problem->arena, left, &s->model->boxes);
    sm_model_set(s->leader, s->model, &(sm_boxes){0}, everything);
    s->gain = s->pool->boxes.n = 0;
    for (int32_t b = 0; s->model->tensor->has_unknown && b < left->n; b++) {
        sm_load(climber, &left->at[b]);
        drop_unknown_labels(climber);
        sm_store(&s->leader->problem->arena, &left->at[b], &climber->box);
    }
    for (const sm_box *added = NULL; left->n; added = &s->moved) {
        int32_t best = 0;
        for (int32_t b = 0; b < left->n; b++) {
            if (!added || sm_meet(added, &left->at[b])) {
                sm_load(climber, &left->at[b]);
                sm_evaluate(climber);
                left->at[b].total = climber->box.total;
            }
            left->at[b].gain = sm_error_removed(objective, &left->at[b].total, s->model->uncovered);
            if (left->at[b].gain > left->at[best].gain)
                best = b;
        }
        if (!sm_beats(objective, left->at[best].gain, 0))
            return;
        sm_store(&s->leader->problem->arena, &s->moved, &left->at[best]);
        sm_remove(left, best);
        sm_add_box(s, &s->moved);
        emit(s, &s->moved, true);
    }
}

static void lead(sm_search *search) {
    summary_problem *p = (summary_problem *)search;
    sm_selection *s = &p->selection;
    *s = (sm_selection){.leader = search->leader, .model = &search->model, .pool = &search->pool};
    sm_tensor *tensor = &search->tensor;
    for (int d = 0; d < tensor->cells->n_dims; d++)
        tensor->along[d].degrees = PT_TAKE(&search->base.arena, int32_t, tensor->n_rows);
    pt_for_each(s->leader, fill_leaves, tensor, tensor->cells->n_dims);
    sm_uncovered everything = s->model->uncovered = (sm_uncovered){0, measure(tensor)};
    if (!sm_can_obey(tensor))
        return;
    if (tensor->objective.error == 0) {
        if (tensor->objective.mean == PT_FULL_DEGREE)
            emit_everything(s);
        return;
    }
    sm_weigh_seeds(s->leader, &s->pool->seeds, s->model, 0, true);
    add_greedily(p);
    sm_refine(s);
    split_boxes(p);
    swap_boxes(p);
    rank_boxes(s, everything);
}

pt_problem *pt_summary_new(const pt_cells *cells, const pt_outline *outline,
                           const pt_fragments *fragments, int32_t k, double min_density,
                           double effort) {
    summary_problem *p = sm_search_new(sizeof *p, lead, cells, outline);
    if (!p)
        return NULL;
    p->k = k;
    p->effort = effort;
    p->search.pool.climb = sm_climb_to_dense_box;
    p->search.pool.limit = BASE_POOL + POOL_PER_BOX * (k < MAX_POOLED_BOXES ? k : MAX_POOLED_BOXES);
    p->search.tensor.complete = true;
    p->search.tensor.objective =
        (sm_objective){.law = PT_DEGREES, .direction = 1, .min_density = min_density};
    p->search.pool.seeds.fragments = fragments;
    return &p->search.base;
}
