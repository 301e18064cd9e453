#include "summary/search/slices.h"

#include "summary/model/regions.h"
#include "summary/search/walk.h"
#include "summary/tuning.h"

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

/* Returns whether any of these boxes is closed at this density and was not before, or the reverse.
 */
static bool set_covers(sm_cover *covers, const sm_model *model, const uint64_t *boxes,
                       double density, bool is_first) {
    bool changed = false;
    for (int32_t w = 0; w < model->n_words; w++)
        for (uint64_t rest = boxes[w]; rest; rest &= rest - 1) {
            int32_t place = 64 * w + pt_lowest_bit(rest);
            const sm_box *box = &model->boxes.at[place];
            bool closed = box->density >= density;
            changed = changed || is_first || covers[place].closed != closed;
            covers[place] = (sm_cover){closed, 1, closed ? (sm_effect){0} : box->effect};
        }
    return changed;
}

/* Labels with no data matter if they are the box's own, fill it up, bridge a gap, or are low. */
static void list_empty_slices(sm_climber *climber, int along) {
    const sm_tensor *tensor = climber->tensor;
    const sm_box *box = &climber->box;
    for (int32_t i = 0; i < box->sizes[along]; i++)
        if (sm_is_empty(&climber->slices[box->labels[along][i]]))
            climber->listed[climber->n_listed++] = box->labels[along][i];
    sm_window window = {0, tensor->cells->sizes[along] - 1};
    int32_t enough =
        tensor->complete && climber->sign < 0 ? INT32_MAX : tensor->outline->fewest[along];
    if (tensor->outline->reach[along] && box->sizes[along]) {
        window = sm_window_of(climber, along);
        enough = INT32_MAX;
    }
    for (int32_t label = window.first; label <= window.last && climber->n_listed < enough; label++)
        if (!climber->holds[along][label] && sm_is_empty(&climber->slices[label]))
            climber->listed[climber->n_listed++] = label;
}

/* The part of a slice's sums that does not depend on its rows. */
static sm_slice covered_part(const sm_walk *w, const sm_regions *regions, const uint64_t *mask) {
    int32_t n_words = regions->n_words;
    sm_slice part = {0};
    for (int64_t r = 0; r < regions->n; r++)
        sm_cover_cells(&part, w->covers + sm_first(regions->masks + r * n_words, mask, n_words),
                       regions->counts[r]);
    sm_spend(w->climber, 30 + 5 * regions->n);
    return part;
}

static void add_covered_parts(const sm_walk *w) {
    sm_climber *climber = w->climber;
    pt_worker *worker = climber->worker;
    const sm_model *model = climber->model;
    int along = w->along, twin = model->tensor->outline->twin[along];
    sm_regions regions = sm_regions_of(worker, model, &climber->box, 1u << along, w->holders),
               loops;
    if (twin != along)
        loops = sm_regions_of(worker, model, &climber->box, 1u << along | 1u << twin, w->holders);
    sm_regions kinds = {.n_words = model->n_words}; /* labels of one mask share their part */
    sm_slice *parts = PT_TAKE(&worker->arena, sm_slice, climber->n_listed);
    for (int32_t i = 0; i < climber->n_listed; i++) {
        int32_t label = climber->listed[i];
        const uint64_t *mask = sm_mask(model, along, label);
        if (sm_first(mask, w->holders, model->n_words) == SM_NONE)
            continue;
        int64_t n_known = kinds.n;
        int64_t kind = sm_count_region(worker, &kinds, mask, w->holders, 1);
        if (kind == n_known)
            parts[kind] = covered_part(w, &regions, mask);
        sm_slice *slice = &climber->slices[label];
        *slice = sm_plus(*slice, sm_weight(model->tensor, along, label), parts[kind]);
        if (twin != along && climber->holds[along][label])
            *slice = sm_plus(*slice, -1, covered_part(w, &loops, mask));
        climber->work += 15;
    }
    sm_spend(climber, 300 + 30 * regions.n + 10 * sm_length(&climber->box));
}

static double area_of(const sm_climber *climber, int along) {
    const sm_tensor *tensor = climber->tensor;
    const sm_box *box = &climber->box;
    double area = 1;
    for (int d = 0; d < box->n_dims; d++) {
        if (d == along)
            continue;
        double weight = tensor->weights[d] ? 0 : box->sizes[d];
        for (int32_t i = 0; tensor->weights[d] && i < box->sizes[d]; i++)
            weight += tensor->weights[d][box->labels[d][i]];
        area *= weight - (d == tensor->twin && tensor->outline->twin[d] != along); /* self-loops */
    }
    return area;
}

/* Moves the sums into the slices, and drops from the list what is hopeless. */
static void move_sums(const sm_walk *w) {
    sm_climber *climber = w->climber;
    const sm_tensor *tensor = climber->tensor;
    const sm_model *model = climber->model;
    int along = w->along;
    double *sums = climber->sums, least = 0;
    int32_t n_kept = 0, n_own = climber->box.sizes[along];
    if (climber->n_listed > MANY_LABELS && tensor->outline->fewest[along] == 1 &&
        !tensor->outline->reach[along]) {
        for (int32_t i = 0; i < n_own; i++)
            least += HOPELESS_SHARE * sums[climber->box.labels[along][i]] / n_own;
        sm_slice own = {.uncovered_sum = least / HOPELESS_SHARE * n_own,
                        .uncovered_size = climber->area * n_own};
        least += (1 - HOPELESS_SHARE) * climber->area *
                 fmin(sm_background(&tensor->objective, climber->uncovered),
                      sm_background(&tensor->objective,
                                    sm_without(&tensor->objective, climber->uncovered, 1, &own)));
    }
    for (int32_t i = 0; i < climber->n_listed; i++) {
        int32_t label = climber->listed[i];
        if (sums[label] >= least || climber->holds[along][label] ||
            (w->holders &&
             sm_first(sm_mask(model, along, label), w->holders, model->n_words) != SM_NONE)) {
            climber->slices[label].all_sum = sums[label];
            climber->listed[n_kept++] = label;
        }
        sums[label] = 0;
    }
    sm_spend(climber, 5 * (int64_t)climber->n_listed);
    climber->n_listed = n_kept;
}

static void finish(sm_climber *climber, int along) {
    const sm_tensor *tensor = climber->tensor;
    sm_box *box = &climber->box;
    double area = climber->area;
    if (tensor->objective.law == PT_DEGREES) {
        for (int32_t i = 0; sm_has_twin(tensor, along) && i < box->sizes[along]; i++)
            climber->slices[box->labels[along][i]].all_size -= area / box->sizes[along];
        for (int32_t i = 0; i < climber->n_listed; i++) {
            sm_slice *slice = &climber->slices[climber->listed[i]];
            slice->all_size += area;
            slice->sum += slice->all_sum;
            slice->size += slice->all_size;
            slice->uncovered_sum += slice->all_sum;
            slice->uncovered_size += slice->all_size;
        }
    } else {
        const double *margins = tensor->objective.margins[along];
        for (int32_t i = 0; margins && i < climber->n_listed; i++) {
            int32_t label = climber->listed[i];
            climber->slices[label].size += area * sm_weight(tensor, along, label);
            climber->slices[label].margin = margins[label];
        }
    }
    climber->summed_dim = along;
    sm_slice total = {0};
    for (int32_t i = 0; i < box->sizes[along]; i++)
        total = sm_plus(total, 1, climber->slices[box->labels[along][i]]);
    box->total = total;
    sm_spend(climber, 100 + 8 * (int64_t)climber->n_listed);
}

static void sum_slices(const sm_walk *w) {
    sm_climber *climber = w->climber;
    for (int32_t i = 0; i < climber->n_listed; i++)
        climber->slices[climber->listed[i]] = (sm_slice){0};
    climber->n_listed = 0;
    sm_add_rows(w);
    bool has_twin = sm_has_twin(climber->tensor, w->along);
    climber->area = climber->tensor->complete ? area_of(climber, w->along) : 0;
    if (climber->tensor->objective.law == PT_DEGREES && !climber->tensor->has_unknown)
        move_sums(w);
    list_empty_slices(climber, w->along);
    for (int32_t i = 0; has_twin && i < climber->n_listed; i++) {
        sm_slice *slice = &climber->slices[climber->listed[i]];
        *slice = sm_plus((sm_slice){0}, 0.5, *slice);
    }
    if (w->holders && climber->tensor->complete)
        add_covered_parts(w);
    finish(climber, w->along);
}

void sm_sum_slices(sm_climber *climber, int along) {
    const sm_model *model = climber->model;
    const sm_objective *objective = &climber->tensor->objective;
    pt_mark mark = pt_arena_mark(&climber->worker->arena);
    double guess = sm_density(objective, &climber->box.total);
    assert(sm_box_is_valid(&climber->box, climber->tensor->cells));
    sm_walk w = {.climber = climber,
                 .along = along,
                 .last_level = climber->box.n_dims - 1,
                 .covers = PT_TAKE(&climber->worker->arena, sm_cover, model->boxes.n + 1) - SM_NONE,
                 .holders = neighbours(climber, along)};
    w.covers[SM_NONE] = (sm_cover){0};
    if (w.holders)
        set_covers(w.covers, model, w.holders, guess, true);
    sum_slices(&w);
    /* The box may turn out to be on the other side of a neighbour. */
    double density = w.holders ? sm_density(objective, &climber->box.total) : guess;
    if (density != guess && set_covers(w.covers, climber->model, w.holders, density, false))
        sum_slices(&w);
    pt_arena_release(&climber->worker->arena, mark);
}
