/* The search for hotspots from start to end, and the same evidence for any boxes. */
#include "summary/levels.h"
#include "summary/search.h"

enum { SCORED_AT_ONCE = 256 };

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
    double naming = price->toll;
    for (int d = 0; d < box->n_dims; d++)
        naming += sm_obeys(climber, d) ? price->naming[d][box->sizes[d]]
                                       : sm_cost_of_subset(tensor->cells->sizes[d], box->sizes[d]);
    const sm_slice *total = &box->total;
    if (price->direction * (total->sum - total->size) < 0)
        return -naming;
    double trials = total->trials + (tensor->complete ? sm_cells(box) : 0);
    return sm_log_ratio(price->law, total->sum, total->size, trials) / price->spread - naming;
}

static void emit(pt_worker *leader, bool final, int32_t rank, double merit) {
    const sm_box *box = &((sm_climber *)leader->state)->box;
    sm_emit(leader, box, final, rank, box->total.sum, box->total.size, merit);
}

static void find(hotspots_problem *p) {
    sm_selection *s = &p->search.selection;
    double n_rows = p->search.tensor.n_rows;
    double work = 3e6 + 1000 * fmin(n_rows, 1e5) + 200 * n_rows;
    s->pool.seeds.screening = (int64_t)(work / 256);
    sm_weigh(s->leader, &s->pool.seeds, &s->model, 0, true);
    for (int64_t round = 0; s->model.boxes.n < p->search.k && round < 2 * (int64_t)p->search.k;
         round++) {
        const sm_box *box = sm_nominate(s, (int64_t)(work / (2 + 2 * round)));
        if (!box)
            box = sm_nominate(s, (int64_t)(work / 2));
        if (!box)
            return;
        sm_extend(s, box);
        sm_refit(s->leader, &p->levels);
        for (int32_t b = 0; p->levels.of[0] && b < s->pool.boxes.n; b++)
            s->pool.boxes.at[b].stale = true;
        sm_polish(s);
        pt_advance(s->leader, 0.5 / p->search.k);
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
    price->toll += p->least_evidence;
    find(p);
    price->toll = toll;
    sm_store_all(&search->base.arena, &s->saved, &s->model.boxes);
    sm_model_set(s->leader, &s->model, &(sm_boxes){0}, (sm_rest){0});
    sm_unfit(s->leader, &p->levels);
    for (int32_t b = 0; b < s->saved.n; b++) {
        sm_load(s->leader->state, &s->saved.at[b]);
        double found = evidence(s->leader->state);
        if (found >= p->least_evidence)
            emit(s->leader, true, b, found);
    }
}

static void score_some(pt_worker *worker, void *context, int64_t start, int64_t end) {
    const hotspots_problem *p = context;
    sm_climber *climber = worker->state;
    for (int64_t f = start; f < end; f++) {
        sm_box box = sm_fragment(p->boxes, climber->box.n_dims, f);
        sm_load(climber, &box);
        p->scores[3 * f + 2] = evidence(climber);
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
