#include "summary/slices.h"

#include "summary/regions.h"

sm_climber *sm_climber_new(pt_worker *worker, const sm_model *model) {
    pt_arena *arena = &worker->arena;
    const pt_cells *cells = model->tensor->cells;
    sm_climber *climber = PT_ZEROS(arena, sm_climber, 1);
    climber->worker = worker;
    climber->model = model;
    climber->box.n_dims = cells->n_dims;
    int64_t longest = 0;
    for (int d = 0; d < cells->n_dims; d++) {
        climber->box.labels[d] = PT_TAKE(arena, int32_t, cells->sizes[d]);
        climber->holds[d] = PT_ZEROS(arena, bool, cells->sizes[d]);
        if (cells->sizes[d] > longest)
            longest = cells->sizes[d];
    }
    climber->former = PT_TAKE(arena, int32_t, longest);
    climber->listed = PT_TAKE(arena, int32_t, longest + 1);
    climber->slices = PT_ZEROS(arena, sm_slice, longest);
    return climber;
}

void sm_hold(sm_climber *climber, int dim, const int32_t *labels, int32_t n) {
    sm_box *box = &climber->box;
    for (int32_t i = 0; i < box->sizes[dim]; i++)
        climber->holds[dim][box->labels[dim][i]] = false;
    for (int32_t i = 0; i < n; i++)
        climber->holds[dim][box->labels[dim][i] = labels[i]] = true;
    box->sizes[dim] = n;
}

/* What a cell adds to its slice because a box of the model is the densest to hold it. */
typedef struct {
    double closed; /* -1 if the cell is not open, else 0 */
    double credit_per_degree, credit_per_cell;
} cover;

typedef struct {
    sm_climber *climber;
    const sm_tree *tree;
    int along, last_level;
    const cover *covers; /* by place, from SM_NONE, so that the loops over cells need no branch */
    uint64_t *holders;   /* for each level, the boxes that hold the path down to it */
} walk;

/* The model's boxes that meet the climber's in every dimension but one; NULL if there is none. */
static uint64_t *neighbours(sm_climber *climber, int along) {
    const sm_model *model = climber->model;
    const sm_box *box = &climber->box;
    uint64_t *mask = PT_TAKE(&climber->worker->arena, uint64_t, box->n_dims * model->n_words);
    uint64_t any = 0;
    for (int32_t w = 0; w < model->n_words; w++) {
        mask[w] = 64 * w < model->boxes.n ? UINT64_MAX : 0;
        if (climber->ignored != SM_NONE && climber->ignored / 64 == w)
            mask[w] ^= (uint64_t)1 << climber->ignored % 64;
        for (int d = 0; d < box->n_dims && mask[w]; d++) {
            if (d == along)
                continue;
            uint64_t met = 0;
            for (int32_t i = 0; i < box->sizes[d]; i++)
                met |= sm_mask(model, d, box->labels[d][i])[w];
            mask[w] &= met;
        }
        any |= mask[w];
    }
    return any ? mask : NULL;
}

static const cover *list_covers(sm_climber *climber, const uint64_t *boxes) {
    const sm_model *model = climber->model;
    double own_height = sm_height(model->tensor, &climber->box);
    cover *covers = PT_TAKE(&climber->worker->arena, cover, model->boxes.n + 1) - SM_NONE;
    covers[SM_NONE] = (cover){0};
    for (int32_t w = 0; w < model->n_words; w++)
        for (uint64_t rest = boxes[w]; rest; rest &= rest - 1) {
            int32_t place = 64 * w + pt_lowest_bit(rest);
            double height = model->heights[place];
            covers[place] =
                height < own_height
                    ? (cover){0, 2 * height, -height * (height + 2 * model->tensor->mean)}
                    : (cover){.closed = -1};
        }
    return covers;
}

/* Until `finish`, open_sum holds minus the degrees of the cells that are not open. */
static inline void add_fibre(const walk *w, int32_t start, int32_t end, const uint64_t *holders) {
    sm_climber *climber = w->climber;
    const int32_t *labels = w->tree->levels[w->last_level].labels, *degrees = w->tree->degrees;
    sm_slice *slices = climber->slices;
    int32_t *listed = climber->listed, n_listed = climber->n_listed;
    for (int32_t i = start; i < end; i++) {
        listed[n_listed] = labels[i];
        n_listed += slices[labels[i]].sum < 1;
        slices[labels[i]].sum += degrees[i];
    }
    climber->n_listed = n_listed;
    int32_t n_words = climber->model->n_words;
    const uint64_t *masks = climber->model->masks[w->along];
    for (int32_t i = start; holders && i < end; i++) {
        const cover *first =
            w->covers + sm_first(holders, masks + (int64_t)labels[i] * n_words, n_words);
        slices[labels[i]].open_sum += first->closed * degrees[i];
        slices[labels[i]].credit += first->credit_per_degree * degrees[i];
    }
    sm_spend(climber, 15 + (int64_t)(end - start) * (holders ? 5 : 2));
}

static void descend(const walk *w, int level, int32_t node, int32_t label,
                    const uint64_t *holders) {
    const sm_model *model = w->climber->model;
    const sm_level *here = &w->tree->levels[level], *below = here + 1;
    if (holders) {
        uint64_t *fewer = w->holders + (level + 1) * model->n_words, any = 0;
        for (int32_t word = 0; word < model->n_words; word++)
            any |= fewer[word] = holders[word] & sm_mask(model, here->dim, label)[word];
        holders = any ? fewer : NULL;
    }
    int32_t start = here->children[node], end = here->children[node + 1];
    if (level + 1 == w->last_level) {
        add_fibre(w, start, end, holders);
        return;
    }
    const bool *holds = w->climber->holds[below->dim];
    for (int32_t child = start; child < end; child++)
        if (holds[below->labels[child]])
            descend(w, level + 1, child, below->labels[child], holders);
    sm_spend(w->climber, 15 + 2 * (int64_t)(end - start));
}

/* The part of a slice's sums that does not depend on its degrees. */
static sm_slice covered_part(const walk *w, const sm_regions *regions, const uint64_t *mask) {
    const sm_model *model = w->climber->model;
    sm_slice part = {0};
    for (int64_t r = 0; r < regions->n; r++) {
        const cover *first =
            w->covers + sm_first(regions->masks + r * model->n_words, mask, model->n_words);
        part.n_open += first->closed * regions->counts[r];
        part.credit += first->credit_per_cell * regions->counts[r];
    }
    sm_spend(w->climber, 30 + 5 * regions->n);
    return part;
}

static void add_covered_parts(const walk *w) {
    sm_climber *climber = w->climber;
    const sm_model *model = climber->model;
    sm_regions regions = sm_split(climber->worker, model, &climber->box, w->along, w->holders);
    sm_regions kinds = {.n_words = model->n_words}; /* labels of one mask share their part */
    sm_slice *parts = PT_TAKE(&climber->worker->arena, sm_slice, climber->n_listed);
    for (int32_t i = 0; i < climber->n_listed; i++) {
        int32_t label = climber->listed[i];
        const uint64_t *mask = sm_mask(model, w->along, label);
        if (sm_first(mask, w->holders, model->n_words) == SM_NONE)
            continue;
        int64_t n_known = kinds.n;
        int64_t kind = sm_count_region(climber->worker, &kinds, mask, w->holders, 1);
        if (kind == n_known)
            parts[kind] = covered_part(w, &regions, mask);
        climber->slices[label] = sm_plus(climber->slices[label], 1, parts[kind]);
        climber->work += 15;
    }
    sm_spend(climber, 300 + 30 * regions.n + 10 * sm_length(&climber->box));
}

static sm_slice finish(sm_climber *climber, int along) {
    const sm_box *box = &climber->box;
    double area = sm_cells(box) / box->sizes[along], mean = climber->model->tensor->mean;
    for (int32_t i = 0; i < climber->n_listed; i++) {
        sm_slice *slice = &climber->slices[climber->listed[i]];
        slice->n_open += area;
        slice->open_sum = slice->open_sum + slice->sum - mean * slice->n_open;
    }
    sm_slice total = {0};
    for (int32_t i = 0; i < box->sizes[along]; i++)
        total = sm_plus(total, 1, climber->slices[box->labels[along][i]]);
    sm_spend(climber, 100 + 5 * (int64_t)climber->n_listed);
    return total;
}

sm_slice sm_tally(sm_climber *climber, int along) {
    const sm_box *box = &climber->box;
    const sm_tensor *tensor = climber->model->tensor;
    pt_mark mark = pt_arena_mark(&climber->worker->arena);
    walk w = {.climber = climber,
              .tree = &tensor->along[along],
              .along = along,
              .last_level = box->n_dims - 1,
              .holders = neighbours(climber, along)};
    if (w.holders)
        w.covers = list_covers(climber, w.holders);
    for (int32_t i = 0; i < climber->n_listed; i++)
        climber->slices[climber->listed[i]] = (sm_slice){0};
    climber->n_listed = 0;
    int top = w.tree->levels[0].dim;
    for (int32_t i = 0; i < box->sizes[top]; i++)
        descend(&w, 0, box->labels[top][i], box->labels[top][i], w.holders);
    for (int32_t i = 0; i < box->sizes[along]; i++)
        if (climber->slices[box->labels[along][i]].sum == 0)
            climber->listed[climber->n_listed++] = box->labels[along][i];
    if (w.holders)
        add_covered_parts(&w);
    pt_arena_release(&climber->worker->arena, mark);
    return finish(climber, along);
}
