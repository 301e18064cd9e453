#include "summary/slices.h"

#include "summary/regions.h"

/* Of more labels than this, those under this share of the box's height get no slice. Joining pays
 * from about half of it, and on sparse data nearly all labels are far below. */
enum { MANY_LABELS = 256 };
static const double HOPELESS_SHARE = 0.25;

/* More slices than the second cache holds are fetched so many cells before they are needed. */
enum { CACHED_SLICES = 8192, SLICES_AHEAD = 16 };
/* The nodes of a box's labels, their fibres and their first slices are fetched so far apart. */
enum { NODES_AHEAD = 2 };

/* In a shorter fibre, one more loop costs more than it saves. */
enum { LONG_FIBRE = 24 };

/* What a cell adds to its slice because a box of the model is the highest to hold it. */
typedef struct {
    double closed, covered; /* 1 or 0 */
    sm_effect credit;
} cover;

typedef struct {
    sm_climber *climber;
    const sm_tree *tree;
    int along, last_level;
    cover *covers;     /* by place, from SM_NONE, so that the loops over cells need no branch */
    uint64_t *holders; /* for each level, the boxes that hold the path down to it */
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

/* Returns whether any of these boxes is closed at this height and was not before, or the reverse.
 */
static bool set_covers(cover *covers, const sm_model *model, const uint64_t *boxes, double height,
                       bool is_first) {
    bool changed = false;
    for (int32_t w = 0; w < model->n_words; w++)
        for (uint64_t rest = boxes[w]; rest; rest &= rest - 1) {
            int32_t place = 64 * w + pt_lowest_bit(rest);
            const sm_box *box = &model->boxes.at[place];
            bool closed = box->height >= height;
            changed = changed || is_first || covers[place].closed != closed;
            covers[place] = (cover){closed, 1, closed ? (sm_effect){0} : box->effect};
        }
    return changed;
}

static inline const cover *cover_of(const walk *w, const uint64_t *holders, int32_t label) {
    const sm_model *model = w->climber->model;
    return w->covers + sm_first(holders, sm_mask(model, w->along, label), model->n_words);
}

/* Until `finish`, the sums of open and of fresh degrees hold only what they lack of all. */
static inline void cover_cells(sm_slice *slice, const cover *first, double size) {
    slice->size -= first->closed * size;
    slice->fresh_size -= first->covered * size;
    slice->credit += first->credit.per_size * size;
}

static inline void cover_degree(sm_slice *slice, const cover *first, double degree) {
    slice->sum -= first->closed * degree;
    slice->fresh_sum -= first->covered * degree;
    slice->credit += first->credit.per_sum * degree;
}

static inline bool is_blank(const sm_slice *slice) {
    return slice->all_sum == 0 && slice->all_size == 0;
}

static inline bool is_mostly_listed(const walk *w) {
    return w->climber->n_listed > w->climber->tensor->cells->sizes[w->along] / 2;
}

static void list_the_rest(const walk *w) {
    sm_climber *climber = w->climber;
    int32_t *listed = climber->listed, n_listed = 0;
    for (int32_t label = 0, n = climber->tensor->cells->sizes[w->along]; label < n; label++) {
        listed[n_listed] = label;
        n_listed += climber->sums[label] >= 1;
    }
    climber->n_listed = n_listed;
}

static inline void add_degrees(const walk *w, int32_t start, int32_t end, const uint64_t *holders) {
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
PT_NOINLINE static void add_doubtful_degrees(const walk *w, int32_t start, int32_t end,
                                             const uint64_t *holders) {
    sm_climber *climber = w->climber;
    const int32_t *labels = w->tree->levels[w->last_level].labels, *degrees = w->tree->degrees;
    for (int32_t i = start; i < end; i++) {
        sm_slice *slice = &climber->slices[labels[i]];
        bool unknown = degrees[i] == PT_UNKNOWN_DEGREE;
        climber->listed[climber->n_listed] = labels[i];
        climber->n_listed += is_blank(slice);
        slice->all_sum += unknown ? 0 : degrees[i];
        slice->all_size -= unknown;
        if (holders && unknown)
            cover_cells(slice, cover_of(w, holders, labels[i]), -1);
        else if (holders)
            cover_degree(slice, cover_of(w, holders, labels[i]), degrees[i]);
    }
    sm_spend(climber, 15 + (int64_t)(end - start) * (holders ? 7 : 3));
}

static inline bool has_many_slices(const walk *w) {
    return w->climber->tensor->cells->sizes[w->along] > CACHED_SLICES;
}

/* For the first cells of a fibre. */
PT_INLINE void fetch_slices(const walk *w, int32_t start, int32_t end) {
    const int32_t *labels = w->tree->levels[w->last_level].labels;
    const double *weights = w->climber->tensor->weights[w->along];
    for (int32_t i = start; i < end && i - start < SLICES_AHEAD; i++) {
        pt_prefetch(&w->climber->slices[labels[i]]);
        if (weights)
            pt_prefetch(&weights[labels[i]]);
    }
}

PT_INLINE void add_some_observations(const walk *w, int32_t start, int32_t end,
                                     const uint64_t *holders) {
    sm_climber *climber = w->climber;
    const int32_t *labels = w->tree->levels[w->last_level].labels;
    const double *sums = w->tree->observed, *sizes = w->tree->expected, *tries = w->tree->trials;
    double one_trial = !climber->tensor->complete;
    int32_t *listed = climber->listed, n_listed = climber->n_listed;
    bool fetches = has_many_slices(w);
    if (fetches && w->last_level > 1)
        fetch_slices(w, start, end);
    for (int32_t i = start; i < end; i++) {
        if (fetches && end - i > SLICES_AHEAD)
            fetch_slices(w, i + SLICES_AHEAD, i + SLICES_AHEAD + 1);
        sm_slice *slice = &climber->slices[labels[i]];
        double sum = sums[i], size = sizes ? sizes[i] : 0, trials = tries ? tries[i] : one_trial;
        double open = 1;
        if (holders) {
            const cover *first = cover_of(w, holders, labels[i]);
            slice->credit += sm_credit(&climber->tensor->price, first->credit, sum, size, trials);
            open -= first->closed;
        }
        listed[n_listed] = labels[i];
        n_listed += slice->all_sum++ < 1;
        slice->sum += open * sum;
        slice->size += open * size;
        slice->trials += open * trials;
    }
    climber->n_listed = n_listed;
    sm_spend(climber, 15 + (int64_t)(end - start) * (holders ? 5 : 2));
}

/* Built twice, so that the loop over cells in no box is short. */
PT_NOINLINE static void add_observations(const walk *w, int32_t start, int32_t end,
                                         const uint64_t *holders) {
    if (holders)
        add_some_observations(w, start, end, holders);
    else
        add_some_observations(w, start, end, NULL);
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
        add_observations(w, start, end, holders);
    } else if (model->tensor->has_unknown) {
        add_doubtful_degrees(w, start, end, holders);
    } else {
        add_degrees(w, start, end, holders);
    }
}

/* Both ends of a top node's children, which is all of a short fibre. */
PT_INLINE void fetch_children(const walk *w, const int32_t *ends) {
    pt_prefetch(&w->tree->levels[1].labels[ends[0]]);
    pt_prefetch(&w->tree->levels[1].labels[ends[1]]);
    if (w->last_level == 1 && w->tree->observed) {
        pt_prefetch(&w->tree->observed[ends[0]]);
        pt_prefetch(&w->tree->observed[ends[0] + (ends[1] - ends[0]) / 2]);
        pt_prefetch(&w->tree->observed[ends[1]]);
    }
}

static void add_rows(walk w, int along) {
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

/* Labels with no data matter if they are the box's own, fill it up, bridge a gap, or are low. */
static void list_blanks(sm_climber *climber, int along) {
    const sm_tensor *tensor = climber->tensor;
    const sm_box *box = &climber->box;
    for (int32_t i = 0; i < box->sizes[along]; i++)
        if (is_blank(&climber->slices[box->labels[along][i]]))
            climber->listed[climber->n_listed++] = box->labels[along][i];
    sm_window window = {0, tensor->cells->sizes[along] - 1};
    int32_t enough =
        tensor->complete && climber->sign < 0 ? INT32_MAX : tensor->outline->fewest[along];
    if (tensor->outline->reach[along] && box->sizes[along]) {
        window = sm_window_of(climber, along);
        enough = INT32_MAX;
    }
    for (int32_t label = window.first; label <= window.last && climber->n_listed < enough; label++)
        if (!climber->holds[along][label] && is_blank(&climber->slices[label]))
            climber->listed[climber->n_listed++] = label;
}

/* The part of a slice's sums that does not depend on its rows. */
static sm_slice covered_part(const walk *w, const sm_regions *regions, const uint64_t *mask) {
    int32_t n_words = regions->n_words;
    sm_slice part = {0};
    for (int64_t r = 0; r < regions->n; r++)
        cover_cells(&part, w->covers + sm_first(regions->masks + r * n_words, mask, n_words),
                    regions->counts[r]);
    sm_spend(w->climber, 30 + 5 * regions->n);
    return part;
}

static void add_covered_parts(const walk *w) {
    sm_climber *climber = w->climber;
    pt_worker *worker = climber->worker;
    const sm_model *model = climber->model;
    int along = w->along, twin = model->tensor->outline->twin[along];
    sm_regions regions = sm_split(worker, model, &climber->box, 1u << along, w->holders), loops;
    if (twin != along)
        loops = sm_split(worker, model, &climber->box, 1u << along | 1u << twin, w->holders);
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
static void move_sums(const walk *w) {
    sm_climber *climber = w->climber;
    const sm_tensor *tensor = climber->tensor;
    const sm_model *model = climber->model;
    int along = w->along;
    double *sums = climber->sums, least = 0;
    int32_t n_kept = 0, n_own = climber->box.sizes[along];
    if (is_mostly_listed(w))
        list_the_rest(w);
    if (climber->n_listed > MANY_LABELS && tensor->outline->fewest[along] == 1 &&
        !tensor->outline->reach[along]) {
        for (int32_t i = 0; i < n_own; i++)
            least += HOPELESS_SHARE * sums[climber->box.labels[along][i]] / n_own;
        sm_slice own = {.fresh_sum = least / HOPELESS_SHARE * n_own,
                        .fresh_size = climber->area * n_own};
        least +=
            (1 - HOPELESS_SHARE) * climber->area *
            fmin(sm_background(&tensor->price, climber->rest),
                 sm_background(&tensor->price, sm_without(&tensor->price, climber->rest, 1, &own)));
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
    if (tensor->price.law == PT_DEGREES) {
        for (int32_t i = 0; sm_has_twin(tensor, along) && i < box->sizes[along]; i++)
            climber->slices[box->labels[along][i]].all_size -= area / box->sizes[along];
        for (int32_t i = 0; i < climber->n_listed; i++) {
            sm_slice *slice = &climber->slices[climber->listed[i]];
            slice->all_size += area;
            slice->sum += slice->all_sum;
            slice->size += slice->all_size;
            slice->fresh_sum += slice->all_sum;
            slice->fresh_size += slice->all_size;
        }
    } else if (tensor->complete) {
        for (int32_t i = 0; i < climber->n_listed; i++)
            climber->slices[climber->listed[i]].size +=
                area * tensor->weights[along][climber->listed[i]];
    }
    sm_slice total = {0};
    for (int32_t i = 0; i < box->sizes[along]; i++)
        total = sm_plus(total, 1, climber->slices[box->labels[along][i]]);
    box->total = total;
    sm_spend(climber, 100 + 8 * (int64_t)climber->n_listed);
}

static void tally(const walk *w) {
    sm_climber *climber = w->climber;
    for (int32_t i = 0; i < climber->n_listed; i++)
        climber->slices[climber->listed[i]] = (sm_slice){0};
    climber->n_listed = 0;
    add_rows(*w, w->along);
    bool has_twin = sm_has_twin(climber->tensor, w->along);
    if (has_twin)
        add_rows(*w, climber->tensor->outline->twin[w->along]);
    climber->area = climber->tensor->complete ? area_of(climber, w->along) : 0;
    if (climber->tensor->price.law == PT_DEGREES && !climber->tensor->has_unknown)
        move_sums(w);
    list_blanks(climber, w->along);
    for (int32_t i = 0; has_twin && i < climber->n_listed; i++) {
        sm_slice *slice = &climber->slices[climber->listed[i]];
        *slice = sm_plus((sm_slice){0}, 0.5, *slice);
    }
    if (w->holders && climber->tensor->complete)
        add_covered_parts(w);
    finish(climber, w->along);
}

/* Takes its memory from the worker's arena. */
static walk start_walk(sm_climber *climber, int along, double height) {
    const sm_model *model = climber->model;
    assert(sm_box_is_valid(&climber->box, climber->tensor->cells));
    walk w = {.climber = climber,
              .along = along,
              .last_level = climber->box.n_dims - 1,
              .covers = PT_TAKE(&climber->worker->arena, cover, model->boxes.n + 1) - SM_NONE,
              .holders = neighbours(climber, along)};
    w.covers[SM_NONE] = (cover){0};
    if (w.holders)
        set_covers(w.covers, model, w.holders, height, true);
    return w;
}

void sm_tally(sm_climber *climber, int along) {
    const sm_price *price = &climber->tensor->price;
    pt_mark mark = pt_arena_mark(&climber->worker->arena);
    double guess = sm_height(price, &climber->box.total);
    walk w = start_walk(climber, along, guess);
    tally(&w);
    /* The box may turn out to be on the other side of a neighbour. */
    double height = w.holders ? sm_height(price, &climber->box.total) : guess;
    if (height != guess && set_covers(w.covers, climber->model, w.holders, height, false))
        tally(&w);
    pt_arena_release(&climber->worker->arena, mark);
}

void sm_tally_rest(sm_climber *climber, int along) {
    pt_mark mark = pt_arena_mark(&climber->worker->arena);
    walk w = start_walk(climber, along, -INFINITY);
    tally(&w);
    pt_arena_release(&climber->worker->arena, mark);
}

void sm_tally_lifted(sm_climber *climber, int along) {
    const sm_boxes *boxes = &climber->model->boxes;
    assert(climber->tensor->price.law == PT_POISSON);
    pt_mark mark = pt_arena_mark(&climber->worker->arena);
    walk w = start_walk(climber, along, INFINITY);
    for (int32_t place = 0; place < boxes->n; place++)
        w.covers[place] = (cover){.credit.per_size = -boxes->at[place].effect.per_size};
    tally(&w);
    pt_arena_release(&climber->worker->arena, mark);
}
