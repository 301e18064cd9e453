#include "summary/model.h"

#include "runtime/bits.h"

static void allocate(pt_worker *leader, sm_model *model, int32_t n_words) {
    pt_arena *arena = &leader->problem->arena;
    const pt_cells *cells = model->tensor->cells;
    model->n_words = n_words;
    model->heights = PT_TAKE(arena, double, 64 * (int64_t)n_words);
    for (int d = 0; d < cells->n_dims; d++)
        model->masks[d] = PT_ZEROS(arena, uint64_t, (int64_t)cells->sizes[d] * n_words);
}

/* Marks the boxes from this place on, or unmarks them if they are marked. */
static void toggle(pt_worker *leader, sm_model *model, int32_t from) {
    for (int32_t b = from; b < model->boxes.n; b++) {
        const sm_box *box = &model->boxes.at[b];
        model->heights[b] = sm_height(model->tensor, box);
        for (int d = 0; d < box->n_dims; d++)
            for (int32_t i = 0; i < box->sizes[d]; i++)
                model->masks[d][(int64_t)box->labels[d][i] * model->n_words + b / 64] ^= (uint64_t)1
                                                                                         << b % 64;
        pt_tick(leader, 20 + 2 * sm_length(box));
    }
}

static void mark(pt_worker *leader, sm_model *model, int32_t from) {
    int32_t needed = (int32_t)pt_words_for((size_t)model->boxes.n);
    if (needed > model->n_words) {
        allocate(leader, model, needed + needed / 2);
        from = 0;
    }
    toggle(leader, model, from);
}

void sm_model_start(pt_worker *leader, sm_model *model) {
    allocate(leader, model, 1);
}

void sm_model_add(pt_worker *leader, sm_model *model, const sm_box *box) {
    double height = sm_height(model->tensor, box);
    int32_t place = model->boxes.n;
    while (place && model->heights[place - 1] < height)
        place--;
    toggle(leader, model, place);
    sm_insert(&leader->problem->arena, &model->boxes, place, box);
    mark(leader, model, place);
}

void sm_model_drop(pt_worker *leader, sm_model *model, int32_t place) {
    toggle(leader, model, place);
    sm_remove(&model->boxes, place);
    mark(leader, model, place);
}

void sm_model_set(pt_worker *leader, sm_model *model, const sm_boxes *boxes) {
    toggle(leader, model, 0);
    sm_store_all(&leader->problem->arena, &model->boxes, boxes);
    mark(leader, model, 0);
}

double sm_residual(const sm_model *model, int32_t row) {
    const pt_cells *cells = model->tensor->cells;
    double above_mean = cells->degrees[row] - model->tensor->mean;
    for (int32_t w = 0; w < model->n_words; w++) {
        uint64_t holders = UINT64_MAX;
        for (int d = 0; d < cells->n_dims; d++)
            holders &= sm_mask(model, d, cells->ids[d][row])[w];
        if (holders)
            return above_mean - model->heights[64 * w + pt_lowest_bit(holders)];
    }
    return above_mean;
}
