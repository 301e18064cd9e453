#include "summary/model/model.h"

#include "runtime/bits.h"

static void allocate(pt_worker *leader, sm_model *model, int32_t n_words) {
    pt_arena *arena = &leader->problem->arena;
    const pt_cells *cells = model->tensor->cells;
    model->n_words = n_words;
    for (int d = 0; d < cells->n_dims; d++)
        model->masks[d] = PT_ZEROS(arena, uint64_t, (int64_t)cells->sizes[d] * n_words);
}

/* Marks the boxes from this place on, or unmarks them if they are marked. */
static void toggle(pt_worker *leader, sm_model *model, int32_t from) {
    for (int32_t b = from; b < model->boxes.n; b++) {
        const sm_box *box = &model->boxes.at[b];
        for (int d = 0; d < box->n_dims; d++)
            for (int32_t i = 0; i < box->sizes[d]; i++)
                model->masks[d][(int64_t)box->labels[d][i] * model->n_words + b / 64] ^= (uint64_t)1
                                                                                         << b % 64;
        pt_tick(leader, 20 + 2 * sm_length(box));
    }
}

/* The boxes are in order, and the masks hold their labels and no others. */
static inline bool is_valid(const sm_model *model) {
    const pt_cells *cells = model->tensor->cells;
    int64_t n_marks = 0;
    for (int d = 0; d < cells->n_dims; d++)
        for (int64_t w = 0; w < (int64_t)cells->sizes[d] * model->n_words; w++)
            n_marks += pt_count_bits(model->masks[d][w]);
    for (int32_t b = 0; b < model->boxes.n; b++) {
        const sm_box *box = &model->boxes.at[b];
        if (!sm_box_is_valid(box, cells) || (b && box[-1].density < box->density))
            return false;
        for (int d = 0; d < cells->n_dims; d++)
            for (int32_t i = 0; i < box->sizes[d]; i++)
                if (!pt_has_bit(sm_mask(model, d, box->labels[d][i]), (size_t)b))
                    return false;
        n_marks -= sm_length(box);
    }
    return n_marks == 0;
}

static void mark(pt_worker *leader, sm_model *model, int32_t from) {
    int32_t needed = (int32_t)pt_words_for((size_t)model->boxes.n);
    if (needed > model->n_words) {
        allocate(leader, model, needed + needed / 2);
        from = 0;
    }
    toggle(leader, model, from);
    model->n_changes++;
    assert(is_valid(model));
}

void sm_model_start(pt_worker *leader, sm_model *model) {
    allocate(leader, model, 1);
}

void sm_model_add(pt_worker *leader, sm_model *model, const sm_box *box) {
    const sm_objective *objective = &model->tensor->objective;
    sm_box added = *box;
    added.density = sm_density(objective, &box->total);
    added.effect = sm_effect_of_density(objective, added.density);
    int32_t place = model->boxes.n;
    while (place && model->boxes.at[place - 1].density < added.density)
        place--;
    toggle(leader, model, place);
    sm_insert(&leader->problem->arena, &model->boxes, place, &added);
    model->uncovered = sm_without(objective, model->uncovered, 1, &box->total);
    mark(leader, model, place);
}

void sm_model_drop(pt_worker *leader, sm_model *model, int32_t place) {
    model->uncovered =
        sm_without(&model->tensor->objective, model->uncovered, -1, &model->boxes.at[place].total);
    toggle(leader, model, place);
    sm_remove(&model->boxes, place);
    mark(leader, model, place);
}

void sm_model_set(pt_worker *leader, sm_model *model, const sm_boxes *boxes,
                  sm_uncovered uncovered) {
    toggle(leader, model, 0);
    sm_store_all(&leader->problem->arena, &model->boxes, boxes);
    model->uncovered = uncovered;
    mark(leader, model, 0);
}

const sm_box *sm_holder(const sm_model *model, int32_t leaf) {
    const pt_cells *cells = model->tensor->cells;
    for (int32_t w = 0; 64 * w < model->boxes.n; w++) {
        uint64_t holders = UINT64_MAX;
        for (int d = 0; d < cells->n_dims; d++)
            holders &= sm_mask(model, d, model->tensor->ids[d][leaf])[w];
        if (holders)
            return &model->boxes.at[64 * w + pt_lowest_bit(holders)];
    }
    return NULL;
}
