#include "summary/search/choice.h"

#include "summary/search/ranking.h"
#include "summary/tuning.h"

bool sm_obeys(const sm_climber *climber, int dim) {
    const pt_outline *outline = climber->tensor->outline;
    const int32_t *labels = climber->box.labels[dim], *reach = outline->reach[dim];
    int32_t n = climber->box.sizes[dim];
    for (int32_t i = 1; reach && i < n; i++)
        if (labels[i] > reach[labels[i - 1]])
            return false;
    return outline->fewest[dim] <= n && n <= outline->most[dim];
}

sm_terms sm_terms_along(const sm_climber *climber, int dim) {
    const sm_objective *objective = &climber->tensor->objective;
    const sm_box *box = &climber->box;
    sm_terms terms = {.dim = dim, .n_dims = box->n_dims};
    for (int d = 0; objective->law != PT_DEGREES && d < box->n_dims; d++) {
        if (d == dim)
            continue;
        terms.code_length += objective->code_lengths[d][box->sizes[d]];
        for (int32_t i = 0; objective->margins[d] && i < box->sizes[d]; i++)
            terms.margins[d] += objective->margins[d][box->labels[d][i]];
    }
    return terms;
}

/* ---- A label's priority: its gain if the box's effect stayed as it is ---- */

typedef struct {
    sm_effect open, uncovered;
    double density; /* if not 0, the priority is how far a label is above this instead */
} priority_function;

static inline double priority(const priority_function *m, const sm_slice *slice) {
    if (m->density > 0)
        return slice->all_sum - m->density * slice->all_size;
    return sm_apply(m->open, slice->sum, slice->size, slice->trials) - slice->credit -
           sm_apply(m->uncovered, slice->uncovered_sum, slice->uncovered_size, 0);
}

/* At this share of the box's effect. One that has no effect on the right side yet assumes one. */
static priority_function priority_at(const sm_climber *climber, double share) {
    const sm_objective *objective = &climber->tensor->objective;
    const sm_slice *total = &climber->box.total;
    if (objective->law == PT_DEGREES) {
        double background = sm_background(objective, climber->uncovered),
               density = sm_density(objective, total);
        if (density <= background || density > PT_FULL_DEGREE)
            density = PT_FULL_DEGREE;
        return (priority_function){
            sm_effect_of_density(objective, background + share * (density - background)),
            sm_effect_of_density(objective, background), 0};
    }
    double excess = total->sum - total->size, size = total->size, trials = total->trials;
    if (climber->sign * excess <= 0) {
        size = 1, trials = 4;
        excess = climber->sign * (objective->law == PT_NORMAL ? trials : 0.5);
    }
    return (priority_function){
        .open = sm_effect_of_sums(objective->law, size + share * excess, size, trials)};
}

/* Labels at exactly `min_density` still get a positive priority. */
static priority_function priority_by_density(const sm_climber *climber) {
    return (priority_function){
        .density = fmax(climber->tensor->objective.min_density * PT_FULL_DEGREE - 0.5, 0.5)};
}

static void swap(int32_t *a, int32_t *b) {
    int32_t kept = *a;
    *a = *b;
    *b = kept;
}

int32_t sm_list_own(sm_climber *climber, int dim) {
    int32_t n_own = 0;
    for (int32_t i = 0; i < climber->n_listed; i++)
        if (climber->holds[dim][climber->listed[i]])
            swap(&climber->listed[n_own++], &climber->listed[i]);
    return n_own;
}

int32_t sm_shortlist(sm_climber *climber, int dim, int32_t room) {
    assert(0 < room && room <= SM_MAX_ROOM);
    priority_function m = priority_at(climber, 1);
    double gains[SM_MAX_ROOM + 1];
    int32_t *listed = climber->listed, places[SM_MAX_ROOM + 1], n = 0;
    int32_t n_own = sm_list_own(climber, dim);
    for (int32_t i = n_own; i < climber->n_listed; i++) {
        double gain = priority(&m, &climber->slices[listed[i]]);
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
    sm_spend(climber, 6 * (int64_t)climber->n_listed);
    return n_own + n;
}

/* ---- Changing the set ---- */

/* Rewrites the box's set from `holds`, all of whose labels are among these. */
static void gather(sm_climber *climber, int dim, const int32_t *among, int32_t n_among,
                   int32_t n_held) {
    const bool *holds = climber->holds[dim];
    int32_t *labels = climber->box.labels[dim], size = climber->tensor->cells->sizes[dim];
    bool scan = size / SCAN_RATIO <= n_held;
    for (int32_t i = 0, n = 0; n < n_held; i++) {
        labels[n] = scan ? i : among[i];
        n += holds[labels[n]];
    }
    if (!scan) {
        uint64_t *entries = PT_TAKE(&climber->worker->arena, uint64_t, n_held);
        for (int32_t i = 0; i < n_held; i++)
            entries[i] = (uint64_t)labels[i] << 32;
        entries = sm_sort_entries(&climber->worker->arena, entries, n_held);
        for (int32_t i = 0; i < n_held; i++)
            labels[i] = (int32_t)(entries[i] >> 32);
    }
    sm_resize(climber, dim, n_held);
    sm_spend(climber, scan ? size : n_among + 30 * (int64_t)n_held);
}

/* The best set so far, as the first `n` of some labels; or, with none, the box's own. */
typedef struct {
    sm_climber *climber;
    int dim;
    sm_terms terms;
    const int32_t *labels;
    int32_t n;
    sm_slice total;
    double gain;
} best_set;

static inline double score(const best_set *c, const sm_slice *total, int32_t n) {
    return sm_score(c->climber, total, &c->terms, n);
}

static best_set start_best_set(sm_climber *climber, int dim, bool may_keep_own) {
    best_set c = {climber,  dim, sm_terms_along(climber, dim), NULL, 0, climber->box.total,
                  -INFINITY};
    if (may_keep_own)
        c.gain = score(&c, &c.total, climber->box.sizes[dim]);
    return c;
}

static inline void try_set(best_set *c, const int32_t *labels, int32_t n, const sm_slice *total) {
    double gain = score(c, total, n);
    if (sm_beats(&c->climber->tensor->objective, gain, c->gain)) {
        c->labels = labels;
        c->n = n;
        c->total = *total;
        c->gain = gain;
    }
}

static bool take_best_set(const best_set *c) {
    sm_climber *climber = c->climber;
    bool *holds = climber->holds[c->dim], same = c->n == climber->box.sizes[c->dim];
    for (int32_t i = 0; same && i < c->n; i++)
        same = holds[c->labels[i]];
    if (!c->labels || same)
        return false;
    sm_hold(climber, c->dim, NULL, 0);
    for (int32_t i = 0; i < c->n; i++)
        holds[c->labels[i]] = true;
    gather(climber, c->dim, c->labels, c->n, c->n);
    climber->box.total = c->total;
    return true;
}

/* ---- The ways to choose ---- */

/* Tries the labels of highest priority, in each number. At a given effect no other set of that size
 * gains more, and the code length depends on the size alone (Neill's linear-time subset scan).
 * Labels with no priority even by a `lenient` function are left out, unless the outline needs them.
 */
static void try_prefixes(best_set *c, priority_function m, priority_function lenient,
                         int32_t n_tried, int32_t fewest, int32_t most) {
    sm_climber *climber = c->climber;
    pt_arena *arena = &climber->worker->arena;
    uint64_t *entries = PT_TAKE(arena, uint64_t, n_tried);
    int32_t n = 0, needed = climber->tensor->outline->fewest[c->dim];
    for (int pass = 0; pass < 2 && n < needed; pass++) {
        n = 0;
        for (int32_t i = 0; i < n_tried; i++) {
            const sm_slice *slice = &climber->slices[climber->listed[i]];
            entries[n] = sm_entry(climber->listed[i], priority(&m, slice));
            n += pass || priority(&lenient, slice) > 0;
        }
    }
    entries = sm_sort_entries(arena, entries, n);
    sm_spend(climber, 100 + 5 * (int64_t)n_tried + 10 * (int64_t)n);
    n = n < most ? n : most;
    fewest = fewest < n ? fewest : n < needed ? needed : n;
    int32_t *labels = PT_TAKE(arena, int32_t, n);
    sm_slice total = {0};
    for (int32_t i = 0; i < n; i++) {
        total = sm_plus(total, 1, climber->slices[labels[i] = (int32_t)(uint32_t)entries[i]]);
        if (i + 1 >= fewest)
            try_set(c, labels, i + 1, &total);
    }
    sm_spend(climber, 15 * (int64_t)n);
}

/* Tries the best chain near the box's own, and what is left as its worse end is cut again and
 * again. Each label must pay about the code length of one more. */
static void try_chains(best_set *c, priority_function m, int32_t fewest, int32_t most) {
    sm_climber *climber = c->climber;
    const sm_objective *objective = &climber->tensor->objective;
    sm_window window = sm_window_of(climber, c->dim);
    int32_t n = window.last - window.first + 1, own = climber->box.sizes[c->dim];
    const double *costs = objective->code_lengths[c->dim];
    double fee = costs && own > 2 ? fmax(costs[own - 1] - costs[own - 2], 0) : 0;
    double *priorities = PT_TAKE(&climber->worker->arena, double, n);
    for (int32_t i = 0; i < n; i++)
        priorities[i] = priority(&m, &climber->slices[window.first + i]) - fee;
    int32_t *chain = PT_TAKE(&climber->worker->arena, int32_t, n);
    sm_axis axis = {window.first, n, priorities, climber->tensor->outline->reach[c->dim]};
    int32_t length = sm_best_chain(climber->worker, axis, fewest, most, chain);
    climber->work += (length == fewest || length == most ? 60 : 15) * (int64_t)n;
    sm_slice total = {0};
    for (int32_t i = 0; i < length; i++)
        total = sm_plus(total, 1, climber->slices[chain[i]]);
    for (; length >= fewest; length--) {
        try_set(c, chain, length, &total);
        bool first = priorities[chain[0] - axis.first] < priorities[chain[length - 1] - axis.first];
        total = sm_plus(total, -1, climber->slices[first ? *chain++ : chain[length - 1]]);
    }
}

static void try_sets(best_set *c, priority_function m, int32_t n_tried, int32_t fewest,
                     int32_t most) {
    if (c->climber->tensor->outline->reach[c->dim])
        try_chains(c, m, fewest, most);
    else
        try_prefixes(c, m, m.density > 0 ? m : priority_at(c->climber, 0.5), n_tried, fewest, most);
}

bool sm_may_hold_all(sm_climber *climber, int dim, sm_slice *total) {
    const sm_tensor *tensor = climber->tensor;
    if (!tensor->objective.allows_all[dim] || tensor->cells->sizes[dim] == climber->box.sizes[dim])
        return false;
    sm_slice all = {.size = climber->area * tensor->weight_sums[dim]};
    for (int32_t i = 0; i < climber->n_listed; i++) {
        all = sm_plus(all, 1, climber->slices[climber->listed[i]]);
        all.size -= climber->area * sm_weight(tensor, dim, climber->listed[i]);
    }
    sm_spend(climber, 3 * (int64_t)climber->n_listed);
    all.margin = tensor->objective.total_margin;
    *total = all;
    return true;
}

/* The set of all labels has a short code, so it may win although some of them add nothing. */
static bool take_all(const best_set *c) {
    sm_climber *climber = c->climber;
    int32_t n = climber->tensor->cells->sizes[c->dim];
    /* Where nothing gains they always would, and from then on each step would read all rows. */
    double to_beat = n <= SM_FEW_LABELS ? c->gain : fmax(c->gain, 0);
    sm_slice all;
    if (!sm_may_hold_all(climber, c->dim, &all) ||
        !sm_beats(&climber->tensor->objective, score(c, &all, n), to_beat))
        return false;
    sm_hold_all(climber, c->dim);
    climber->box.total = all;
    return true;
}

/* Adds and removes single labels while that gains. With no code length this needs no sorting,
 * and it sees how a label changes the density. */
static bool toggle(sm_climber *climber, int dim, int32_t n_tried) {
    const sm_tensor *tensor = climber->tensor;
    bool *holds = climber->holds[dim], changed = false;
    int32_t n = climber->box.sizes[dim];
    int32_t fewest = tensor->outline->fewest[dim], most = tensor->outline->most[dim];
    sm_slice total = climber->box.total;
    double best = sm_score_degrees(climber, &total);
    for (int pass = 0, moved = total.all_size > 0; moved && pass < MAX_PASSES; pass++) {
        moved = false;
        double background = sm_background(
            &tensor->objective, sm_without(&tensor->objective, climber->uncovered, 1, &total));
        double low = background + LOW_SHARE * (total.all_sum / total.all_size - background);
        for (int32_t i = 0; i < n_tried; i++) {
            int32_t label = climber->listed[i], sign = holds[label] ? -1 : 1;
            const sm_slice *slice = &climber->slices[label];
            if (sign > 0 ? slice->sum < low * slice->size || n >= most : n <= fewest)
                continue;
            sm_slice tried = sm_plus(total, sign, *slice);
            double gain = sm_score_degrees(climber, &tried);
            if (sm_beats(&tensor->objective, gain, best)) {
                holds[label] = sign > 0;
                n += sign;
                total = tried;
                best = gain;
                moved = changed = true;
            }
        }
        sm_spend(climber, 8 * (int64_t)n_tried);
    }
    if (changed) {
        gather(climber, dim, climber->listed, n_tried, n);
        climber->box.total = total;
    }
    return changed;
}

bool sm_choose(sm_climber *climber, int dim, int32_t n_tried) {
    const sm_tensor *tensor = climber->tensor;
    int32_t fewest = tensor->outline->fewest[dim], most = tensor->outline->most[dim];
    bool of_degrees = tensor->objective.law == PT_DEGREES, has_gap = tensor->outline->reach[dim];
    bool obeys = sm_obeys(climber, dim), changed = false;
    int32_t own = climber->box.sizes[dim];
    pt_mark mark = pt_arena_mark(&climber->worker->arena);
    /* At a limit of size, single moves cannot exchange labels. */
    if (!of_degrees || has_gap || !obeys || own == most || (own == fewest && own > 1)) {
        best_set c = start_best_set(climber, dim, obeys);
        try_sets(&c, priority_at(climber, 1), n_tried, fewest, most);
        if (tensor->objective.min_density > 0)
            try_sets(&c, priority_by_density(climber), n_tried, fewest, most);
        changed = take_all(&c) || take_best_set(&c);
    }
    if (of_degrees && !has_gap)
        changed |= toggle(climber, dim, n_tried);
    pt_arena_release(&climber->worker->arena, mark);
    return changed;
}

bool sm_choose_top(sm_climber *climber, int dim, int32_t size) {
    const pt_outline *outline = climber->tensor->outline;
    size = size < outline->fewest[dim] ? outline->fewest[dim] : size;
    size = size > outline->most[dim] ? outline->most[dim] : size;
    pt_mark mark = pt_arena_mark(&climber->worker->arena);
    best_set c = start_best_set(climber, dim, false);
    try_sets(&c, priority_at(climber, 1), climber->n_listed, size, size);
    bool changed = take_best_set(&c);
    pt_arena_release(&climber->worker->arena, mark);
    return changed;
}

bool sm_choose_one(sm_climber *climber, int dim) {
    const pt_outline *outline = climber->tensor->outline;
    bool *holds = climber->holds[dim];
    int32_t n = climber->box.sizes[dim], times = sm_has_twin(climber->tensor, dim) ? 2 : 1;
    best_set c = start_best_set(climber, dim, true);
    for (const int32_t *label = climber->listed; label < climber->listed + climber->n_listed;
         label++) {
        int32_t sign = holds[*label] ? -1 : 1;
        sm_slice tried = sm_plus(climber->box.total, sign * times, climber->slices[*label]);
        if (outline->fewest[dim] <= n + sign && n + sign <= outline->most[dim])
            try_set(&c, label, n + sign, &tried);
    }
    sm_spend(climber, 10 * (int64_t)climber->n_listed);
    if (!c.labels)
        return false;
    holds[*c.labels] = c.n > n;
    pt_mark mark = pt_arena_mark(&climber->worker->arena);
    gather(climber, dim, climber->listed, climber->n_listed, c.n);
    pt_arena_release(&climber->worker->arena, mark);
    climber->box.total = c.total;
    return true;
}
