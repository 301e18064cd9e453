/* The search for hotspots from start to end, and the same evidence for any boxes. */
#include "summary/levels.h"
#include "summary/search.h"

#include "summary/plain.h"

enum {
    /* The work of the first round. A table of a few rows has few boxes. Past some size, the work
     * follows the rows at about the cost of reading them. */
    BASE_WORK = 1000000,
    EARLY_ROWS = 100000,
    WORK_PER_EARLY_ROW = 500,
    WORK_PER_ROW = 100,
    /* A seed that screens cells gets one part in so many of a round's work. Where few cells have
     * rows, the rows of a small box are rare, and a start that hits one is cheap and sure. */
    DENSE_PARTS = 128,
    SPARSE_PARTS = 24,
    CELLS_PER_SPARSE_ROW = 16,
    /* The first findings move the levels most. Doing as much for all would take k squared. */
    CAREFUL_BOXES = 5,
    SCORED_AT_ONCE = 256 /* boxes, so that a thread takes the lock seldom */
};

/* Under this share of its evidence, a box adds little to those around it. */
static const double RESTATED_SHARE = 0.5;

typedef struct {
    sm_search search;
    sm_levels levels;
    double least_evidence;
    const pt_fragments *boxes;
    double *scores;
} hotspots_problem;

static void fit(hotspots_problem *p) {
    pt_worker *leader = p->search.selection.leader;
    sm_fit(leader, &p->levels);
    sm_set_naming(leader, &p->search.tensor.price, p->levels.observations);
}

/* Of the climber's box on its own. The model must be empty, and the toll that of `fit`. */
static double evidence(sm_climber *climber) {
    const sm_tensor *tensor = climber->tensor;
    const sm_price *price = &tensor->price;
    sm_box *box = &climber->box;
    climber->sign = 1; /* which lists no more labels than it must */
    sm_judge(climber);
    sm_terms terms = sm_terms_along(climber, 0);
    for (int d = 0; d < box->n_dims; d++)
        if (!sm_obeys(climber, d)) /* the lower cost under a gap is not for it */
            terms.naming += sm_cost_of_subset(tensor->cells->sizes[d], box->sizes[d]) -
                            price->naming[d][box->sizes[d]];
    const sm_slice *total = &box->total;
    double trials = total->trials + (tensor->complete ? sm_cells(box) : 0);
    bool agrees = price->direction * (total->sum - total->size) >= 0;
    double ratio = agrees ? sm_log_ratio(price->law, total->sum, total->size, trials) : 0;
    return sm_evidence(&terms, ratio, box->sizes[0]);
}

static void add_shown(sm_climber *climber, const pt_observations *given, int level, int32_t node) {
    const sm_tree *tree = &climber->tensor->along[0];
    if (level == climber->box.n_dims - 1) {
        climber->box.total.sum += given->shown_values[tree->rows[node]];
        climber->box.total.size += given->shown_expected[tree->rows[node]];
        return;
    }
    const sm_level *here = &tree->levels[level], *below = here + 1;
    for (int32_t child = here->children[node]; child < here->children[node + 1]; child++)
        if (climber->holds[below->dim][below->labels[child]])
            add_shown(climber, given, level + 1, child);
    pt_tick(climber->worker, 4 * (int64_t)(here->children[node + 1] - here->children[node]));
}

/* Puts the total of the climber's box in the units to report. */
static void show(sm_climber *climber, const pt_observations *given) {
    if (!given->shown_values)
        return;
    int top = climber->tensor->along[0].levels[0].dim;
    climber->box.total = (sm_slice){0};
    for (int32_t i = 0; i < climber->box.sizes[top]; i++)
        add_shown(climber, given, 0, climber->box.labels[top][i]);
}

static double full_work(const sm_tensor *tensor) {
    return BASE_WORK + WORK_PER_EARLY_ROW * fmin(tensor->n_rows, EARLY_ROWS) +
           (double)WORK_PER_ROW * tensor->n_rows;
}

static const sm_box *nominate(sm_search *search, double work) {
    const sm_tensor *tensor = &search->tensor;
    bool sparse = sm_volume(tensor) > (double)CELLS_PER_SPARSE_ROW * tensor->n_rows;
    search->selection.pool.seeds.screening =
        (int64_t)(work / (sparse ? SPARSE_PARTS : DENSE_PARTS));
    return sm_nominate(&search->selection, (int64_t)work);
}

/* Adds the best box to the model; false if none is significant, given those that it has. */
static bool add_finding(hotspots_problem *p, int64_t round) {
    sm_selection *s = &p->search.selection;
    sm_climber *climber = s->leader->state;
    double work = full_work(&p->search.tensor);
    /* Early seeds stay in the pool, and so serve later rounds too. Only giving up needs as many. */
    const sm_box *best = nominate(&p->search, work / (double)(round + 1));
    if (!best && !(best = nominate(&p->search, work)))
        return false;
    sm_load(climber, best);
    sm_climb(climber, 0, INFINITY, 0);
    if (!p->levels.observations->expected)
        sm_prefer_small_corner(climber);
    sm_make_plain(climber);
    climber->box.round = round;
    sm_extend(s, &climber->box);
    bool careful = s->model.boxes.n <= CAREFUL_BOXES;
    if (sm_refit(s->leader, &p->levels)) {
        sm_outdate(&s->pool.boxes);
        if (careful)
            sm_outdate(&s->model.boxes);
    }
    sm_polish(s);
    if (careful)
        sm_level_within(s->leader, &p->levels);
    return true;
}

/* True if the box owes most of its evidence to an earlier one that was made plain, and has more
 * than that. It is then the detail that was given up. */
static bool restates(const sm_boxes *found, const double *evidences, int32_t b) {
    const sm_box *box = &found->at[b];
    for (const sm_box *other = found->at; other < found->at + found->n; other++)
        if (other->pinned && other->round < box->round &&
            evidences[other - found->at] < evidences[b] &&
            box->gain < RESTATED_SHARE * evidences[b] && sm_meet(other, box))
            return true;
    return false;
}

/* Each box is judged on its own against the first fit, as any other pattern would be. */
static void report(hotspots_problem *p) {
    sm_selection *s = &p->search.selection;
    sm_climber *climber = s->leader->state;
    sm_boxes *found = &s->saved;
    sm_store_all(&p->search.base.arena, found, &s->model.boxes);
    sm_model_set(s->leader, &s->model, &(sm_boxes){0}, (sm_rest){0});
    sm_unfit(s->leader, &p->levels);
    double *evidences = PT_TAKE(&s->leader->arena, double, found->n);
    for (int32_t b = 0; b < found->n; b++) {
        sm_load(climber, &found->at[b]);
        evidences[b] = evidence(climber);
        show(climber, p->levels.observations);
        found->at[b].total = climber->box.total;
    }
    for (int32_t b = 0; b < found->n; b++) {
        const sm_box *box = &found->at[b];
        if (evidences[b] >= p->least_evidence && sm_find(found, box) == b &&
            !restates(found, evidences, b))
            sm_emit(s->leader, box, true, b, box->total.sum, box->total.size, evidences[b]);
    }
}

static void lead_search(sm_search *search) {
    hotspots_problem *p = (hotspots_problem *)search;
    sm_selection *s = &search->selection;
    sm_price *price = &search->tensor.price;
    fit(p);
    if (isinf(price->spread) || !sm_can_obey(&search->tensor))
        return;
    double toll = price->toll;
    price->toll += p->least_evidence; /* so that a box gains only if it is significant */
    sm_weigh(s->leader, &s->pool.seeds, &s->model, 0, true);
    /* A finding may make an earlier one needless, so there can be more rounds than findings. */
    for (int64_t round = 0;
         s->model.boxes.n < search->k && round < 2 * (int64_t)search->k && add_finding(p, round);
         round++)
        pt_advance(s->leader, 1 / ((double)(round + 1) * (double)(round + 2)));
    price->toll = toll;
    report(p);
}

static void score_some(pt_worker *worker, void *context, int64_t start, int64_t end) {
    const hotspots_problem *p = context;
    sm_climber *climber = worker->state;
    for (int64_t f = start; f < end; f++) {
        sm_box box = sm_fragment(p->boxes, climber->box.n_dims, f);
        sm_load(climber, &box);
        p->scores[3 * f + 2] = evidence(climber);
        show(climber, p->levels.observations);
        p->scores[3 * f] = climber->box.total.sum;
        p->scores[3 * f + 1] = climber->box.total.size;
    }
}

static void lead_scoring(sm_search *search) {
    hotspots_problem *p = (hotspots_problem *)search;
    fit(p);
    pt_for_ranges(search->selection.leader, score_some, p, p->boxes->n, SCORED_AT_ONCE);
}

static hotspots_problem *make(const pt_observations *given, void (*lead)(sm_search *), int32_t k) {
    assert(given->law != PT_DEGREES && !(given->complete && (given->expected || given->trials)));
    hotspots_problem *p = sm_search_new(sizeof *p, lead, given->cells, given->outline, k);
    if (!p)
        return NULL;
    sm_tensor *tensor = &p->search.tensor;
    tensor->complete = given->complete;
    tensor->price = (sm_price){.law = given->law, .direction = given->direction};
    p->levels = (sm_levels){.observations = given, .tensor = tensor};
    return p;
}

pt_problem *pt_hotspots_new(const pt_observations *observations, int32_t k, double least_evidence) {
    hotspots_problem *p = make(observations, lead_search, k);
    if (!p)
        return NULL;
    p->least_evidence = least_evidence;
    return &p->search.base;
}

pt_problem *pt_evidence_new(const pt_observations *observations, const pt_fragments *boxes,
                            double *scores) {
    hotspots_problem *p = make(observations, lead_scoring, 0);
    if (!p)
        return NULL;
    p->boxes = boxes;
    p->scores = scores;
    return &p->search.base;
}
