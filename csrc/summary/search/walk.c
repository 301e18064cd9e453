#include "summary/search/walk.h"

#include "summary/tuning.h"

static inline const sm_cover *cover_of(const sm_walk *w, const uint64_t *holders, int32_t label) {
    const sm_model *model = w->climber->model;
    return w->covers + sm_first(holders, sm_mask(model, w->along, label), model->n_words);
}

static inline void cover_degree(sm_slice *slice, const sm_cover *first, double degree) {
    slice->sum -= first->closed * degree;
    slice->uncovered_sum -= first->covered * degree;
    slice->credit += first->credit.per_sum * degree;
}

static inline bool is_mostly_listed(const sm_walk *w) {
    return w->climber->n_listed > w->climber->tensor->cells->sizes[w->along] / 2;
}

static void list_the_rest(const sm_walk *w) {
    sm_climber *climber = w->climber;
    int32_t *listed = climber->listed, n_listed = 0;
    for (int32_t label = 0, n = climber->tensor->cells->sizes[w->along]; label < n; label++) {
        listed[n_listed] = label;
        n_listed += climber->sums[label] >= 1;
    }
    climber->n_listed = n_listed;
}

static inline void add_degrees(const sm_walk *w, int32_t start, int32_t end,
                               const uint64_t *holders) {
    sm_climber *climber = w->climber;
    const int32_t *labels = w->tree->levels[w->last_level].labels, *degrees = w->tree->degrees;
    double *sums = climber->sums;
    int32_t *listed = climber->listed, n_listed = climber->n_listed;
    /* Once most labels have been met, `list_the_rest` finds the others at less cost. */
    if (is_mostly_listed(w)) {
#pragma GCC unroll 4
        for (int32_t i = start; i < end; i++)
            sums[labels[i]] += degrees[i];
    } else {
        for (int32_t i = start; i < end; i++) {
            listed[n_listed] = labels[i];
            n_listed += sums[labels[i]] < 1;
            sums[labels[i]] += degrees[i];
        }
    }
    climber->n_listed = n_listed;
    sm_spend(climber, 15 + (int64_t)(end - start) * (holders ? 5 : 2));
    if (!holders)
        return;
    if (end - start < LONG_FIBRE || climber->model->n_words > 1) {
        for (int32_t i = start; i < end; i++)
            cover_degree(&climber->slices[labels[i]], cover_of(w, holders, labels[i]), degrees[i]);
        return;
    }
    /* The cells in boxes are sifted out first, with no branch, since they are mostly few. */
    const uint64_t *masks = climber->model->masks[w->along], boxes = *holders;
    int32_t *covered = climber->spare, n_covered = 0;
    for (int32_t i = start; i < end; i++) {
        covered[n_covered] = i;
        n_covered += (masks[labels[i]] & boxes) != 0;
    }
    for (int32_t c = 0; c < n_covered; c++) {
        int32_t i = covered[c];
        cover_degree(&climber->slices[labels[i]],
                     w->covers + pt_lowest_bit(masks[labels[i]] & boxes), degrees[i]);
    }
}

/* An unknown cell takes back what it counts for as a cell with no row. */
PT_NOINLINE static void add_degrees_with_unknown(const sm_walk *w, int32_t start, int32_t end,
                                                 const uint64_t *holders) {
    sm_climber *climber = w->climber;
    const int32_t *labels = w->tree->levels[w->last_level].labels, *degrees = w->tree->degrees;
    for (int32_t i = start; i < end; i++) {
        sm_slice *slice = &climber->slices[labels[i]];
        bool unknown = degrees[i] == PT_UNKNOWN_DEGREE;
        climber->listed[climber->n_listed] = labels[i];
        climber->n_listed += sm_is_empty(slice);
        slice->all_sum += unknown ? 0 : degrees[i];
        slice->all_size -= unknown;
        if (holders && unknown)
            sm_cover_cells(slice, cover_of(w, holders, labels[i]), -1);
        else if (holders)
            cover_degree(slice, cover_of(w, holders, labels[i]), degrees[i]);
    }
    sm_spend(climber, 15 + (int64_t)(end - start) * (holders ? 7 : 3));
}

static inline bool has_many_slices(const sm_walk *w) {
    return w->climber->tensor->cells->sizes[w->along] > CACHED_SLICES;
}

/* For the first cells of a fibre. */
PT_INLINE void fetch_slices(const sm_walk *w, int32_t start, int32_t end) {
    const int32_t *labels = w->tree->levels[w->last_level].labels;
    const double *weights = w->climber->tensor->weights[w->along];
    for (int32_t i = start; i < end && i - start < SLICES_AHEAD; i++) {
        pt_prefetch(&w->climber->slices[labels[i]]);
        if (weights)
            pt_prefetch(&weights[labels[i]]);
    }
}

/* The caller has set the rows of removed boxes to 0, so the model does not matter here. */
PT_NOINLINE static void add_observations(const sm_walk *w, int32_t start, int32_t end) {
    sm_climber *climber = w->climber;
    const int32_t *labels = w->tree->levels[w->last_level].labels;
    const double *sums = w->tree->observed, *sizes = w->tree->expected, *tries = w->tree->trials;
    int32_t *listed = climber->listed, n_listed = climber->n_listed;
    bool fetches = has_many_slices(w);
    if (fetches && w->last_level > 1)
        fetch_slices(w, start, end);
    for (int32_t i = start; i < end; i++) {
        if (fetches && end - i > SLICES_AHEAD)
            fetch_slices(w, i + SLICES_AHEAD, i + SLICES_AHEAD + 1);
        sm_slice *slice = &climber->slices[labels[i]];
        listed[n_listed] = labels[i];
        n_listed += slice->all_sum++ < 1;
        slice->sum += sums[i];
        slice->size += sizes ? sizes[i] : 0;
        slice->trials += tries ? tries[i] : 0;
    }
    climber->n_listed = n_listed;
    sm_spend(climber, 15 + 2 * (int64_t)(end - start));
}

static void descend(const sm_walk *w, int level, int32_t node, int32_t label,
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
    if (level + 1 < w->last_level) {
        const bool *holds = w->climber->holds[below->dim];
        for (int32_t first = start; first < end; first += end - first < 64 ? end - first : 64) {
            uint64_t held = 0; /* a branch on each child would be a toss-up */
            for (int32_t i = end - first < 64 ? end - first : 64; i-- > 0;)
                held = 2 * held + holds[below->labels[first + i]];
            for (; held; held &= held - 1) {
                int32_t child = first + pt_lowest_bit(held);
                descend(w, level + 1, child, below->labels[child], holders);
            }
        }
        sm_spend(w->climber, 15 + 2 * (int64_t)(end - start));
    } else if (w->tree->observed) {
        add_observations(w, start, end);
    } else if (model->tensor->has_unknown) {
        add_degrees_with_unknown(w, start, end, holders);
    } else {
        add_degrees(w, start, end, holders);
    }
}

/* Both ends of a top node's children, which is all of a short fibre. */
PT_INLINE void fetch_children(const sm_walk *w, const int32_t *ends) {
    pt_prefetch(&w->tree->levels[1].labels[ends[0]]);
    pt_prefetch(&w->tree->levels[1].labels[ends[1]]);
    if (w->last_level == 1 && w->tree->observed) {
        pt_prefetch(&w->tree->observed[ends[0]]);
        pt_prefetch(&w->tree->observed[ends[0] + (ends[1] - ends[0]) / 2]);
        pt_prefetch(&w->tree->observed[ends[1]]);
    }
}

static void add_rows(sm_walk w, int along) {
    const sm_box *box = &w.climber->box;
    w.tree = &w.climber->tensor->along[w.along = along];
    int top = w.tree->levels[0].dim;
    const sm_level *levels = w.tree->levels;
    const int32_t *labels = box->labels[top];
    int32_t n = box->sizes[top];
    bool fetches = w.last_level == 1 && w.tree->observed && has_many_slices(&w);
    for (int64_t i = -3 * NODES_AHEAD; i < n; i++) {
        int64_t near = i + NODES_AHEAD, middle = near + NODES_AHEAD, far = middle + NODES_AHEAD;
        if (far < n)
            pt_prefetch(&levels[0].children[labels[far]]);
        if (middle >= 0 && middle < n)
            fetch_children(&w, levels[0].children + labels[middle]);
        if (fetches && near >= 0 && near < n)
            fetch_slices(&w, levels[0].children[labels[near]],
                         levels[0].children[labels[near] + 1]);
        if (i >= 0)
            descend(&w, 0, labels[i], labels[i], w.holders);
    }
}

void sm_add_rows(const sm_walk *w) {
    const sm_tensor *tensor = w->climber->tensor;
    add_rows(*w, w->along);
    if (sm_has_twin(tensor, w->along))
        add_rows(*w, tensor->outline->twin[w->along]);
    if (tensor->objective.law == PT_DEGREES && !tensor->has_unknown && is_mostly_listed(w))
        list_the_rest(w);
}
