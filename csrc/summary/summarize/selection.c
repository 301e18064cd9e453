#include "summary/summarize/selection.h"

#include "summary/summarize/seeds.h"
#include "summary/summarize/tuning.h"

static void mark_stale(sm_selection *s, sm_boxes *boxes, const sm_box *changed) {
    for (int32_t b = 0; b < boxes->n; b++)
        boxes->at[b].stale = boxes->at[b].stale || sm_meet(&boxes->at[b], changed);
    s->pool->work += 30 * (int64_t)boxes->n;
    pt_tick(s->leader, boxes->n * sm_length(changed));
}

static double error_removed(const sm_selection *s, const sm_box *box) {
    return sm_error_removed(&s->model->tensor->objective, &box->total, s->model->uncovered);
}

/* The box's total must be up to date, here and in `drop`. */
static void add(sm_selection *s, const sm_box *box, bool settled) {
    mark_stale(s, &s->model->boxes, box);
    sm_box added = *box;
    added.stale = !settled;
    s->gain += error_removed(s, box);
    sm_model_add(s->leader, s->model, &added);
}

static void drop(sm_selection *s, int32_t place) {
    sm_store(&s->leader->problem->arena, &s->moved, &s->model->boxes.at[place]);
    sm_model_drop(s->leader, s->model, place);
    mark_stale(s, &s->model->boxes, &s->moved);
    s->gain -= error_removed(s, &s->moved);
}

void sm_add_box(sm_selection *s, const sm_box *box) {
    add(s, box, false);
    mark_stale(s, &s->pool->boxes, box);
}

/* Returns whether the model changed. */
static bool refine_box(sm_selection *s, int32_t place, bool may_move) {
    sm_climber *climber = s->leader->state;
    sm_box *box = &s->model->boxes.at[place];
    const sm_objective *objective = &s->model->tensor->objective;
    sm_load_member(climber, place);
    box->total = climber->box.total;
    box->gain = climber->box.gain;
    box->stale = false;
    if (may_move)
        sm_climb(climber, 0, INFINITY, REFINING_TOLERANCE);
    s->pool->work += sm_take_work(climber);
    bool gains = sm_beats(objective, climber->box.gain, 0);
    bool drifted = may_move && fabs(sm_density(objective, &box->total) - box->density) >
                                   DENSITY_DRIFT * box->density;
    if (gains && !drifted && sm_same(box, &climber->box))
        return false;
    drop(s, place);
    if (gains)
        add(s, &climber->box, true);
    return true;
}

void sm_refine(sm_selection *s) {
    sm_boxes *boxes = &s->model->boxes;
    /* After the last sweep that may move boxes, later ones only bring the gains up to date. */
    for (int sweep = 0, changed = true; changed; sweep++) {
        changed = false;
        for (int32_t b = 0; b < boxes->n; b++)
            if (boxes->at[b].stale)
                changed |= refine_box(s, b, sweep < MAX_SWEEPS);
    }
}

static int32_t least_useful(const sm_boxes *boxes) {
    int32_t least = 0;
    for (int32_t b = 1; b < boxes->n; b++)
        if (boxes->at[b].gain < boxes->at[least].gain)
            least = b;
    return least;
}

static void add_climbed(sm_selection *s) {
    sm_climber *climber = s->leader->state;
    s->pool->work += sm_take_work(climber);
    if (sm_beats(&s->model->tensor->objective, climber->box.gain, 0))
        add(s, &climber->box, false);
}

/* Tells the pool how the model differs from the saved one, and hands it the boxes that left. */
static void commit(sm_selection *s) {
    for (int32_t b = 0; b < s->model->boxes.n; b++)
        if (sm_find(&s->saved, &s->model->boxes.at[b]) < 0)
            mark_stale(s, &s->pool->boxes, &s->model->boxes.at[b]);
    for (int32_t b = 0; b < s->saved.n; b++)
        if (sm_find(&s->model->boxes, &s->saved.at[b]) < 0) {
            sm_offer(s->leader, s->pool, &s->saved.at[b]);
            mark_stale(s, &s->pool->boxes, &s->saved.at[b]);
        }
}

/* A newcomer makes its neighbours give way, which may leave one of them needless. */
static void add_candidate(sm_selection *s) {
    sm_boxes *candidates = &s->pool->boxes;
    sm_explore(s->leader, s->pool, 0);
    if (sm_refresh(s->leader, s->pool)) {
        add(s, &candidates->at[0], false);
        sm_remove(candidates, 0);
    }
}

/* Without a box, its neighbours may take over its cells, or smaller boxes may split them. */
static void replace_box(sm_selection *s, int32_t place, uint64_t state) {
    sm_climber *climber = s->leader->state;
    bool has_candidate = sm_refresh(s->leader, s->pool);
    drop(s, place);
    if (sm_random(&state) % 2)
        sm_refine(s);
    for (int part = 0; part < 2; part++) {
        sm_climb_from_slice(climber, &s->saved.at[place], &state);
        add_climbed(s);
    }
    if (has_candidate && s->model->boxes.n <= s->saved.n) {
        sm_load(climber, &s->pool->boxes.at[0]);
        sm_climb(climber, 0, INFINITY, SM_SEED_TOLERANCE);
        add_climbed(s);
    }
}

/* Brings the changed model back to k refined boxes, and keeps it if it beats the saved one. */
static bool keep_if_better(sm_selection *s, int32_t k) {
    sm_boxes *boxes = &s->model->boxes;
    sm_refine(s);
    while (boxes->n > k) {
        drop(s, least_useful(boxes));
        sm_refine(s);
    }
    if (sm_beats(&s->model->tensor->objective, s->gain, s->saved_gain)) {
        commit(s);
        return true;
    }
    sm_model_set(s->leader, s->model, &s->saved, s->saved_uncovered);
    s->gain = s->saved_gain;
    return false;
}

static void save(sm_selection *s) {
    sm_store_all(&s->leader->problem->arena, &s->saved, &s->model->boxes);
    s->saved_uncovered = s->model->uncovered;
    s->saved_gain = s->gain;
}

bool sm_swap_box(sm_selection *s, int32_t k, uint64_t number) {
    int32_t n = s->model->boxes.n;
    save(s);
    if (number % 3 == 0 || !n)
        add_candidate(s);
    else
        replace_box(s, (int32_t)((number - number / 3 - 1) % (uint64_t)n), number);
    return keep_if_better(s, k);
}

/* Two equal boxes that merged gain as much as either alone, so a part would climb back to the whole
 * if the whole were gone. While the whole stays, a part gains a quarter of what the split will; one
 * that gains far less cannot pay for the box that must leave. */
bool sm_split_box(sm_selection *s, int32_t k, int32_t place, uint64_t state) {
    sm_climber *climber = s->leader->state;
    const sm_boxes *boxes = &s->model->boxes;
    sm_climb_to_part(climber, place, &state);
    s->pool->work += sm_take_work(climber);
    double least = boxes->at[least_useful(boxes)].gain;
    if (PART_TO_SPLIT * climber->box.gain < least)
        return false;
    save(s);
    add_climbed(s);
    /* Of three that merged, it may pay only to part all. */
    if (sm_random(&state) % 2) {
        sm_climb_to_part(climber, sm_find(boxes, &s->saved.at[place]), &state);
        if (PART_TO_SPLIT * climber->box.gain >= least)
            add_climbed(s);
    }
    return keep_if_better(s, k);
}
