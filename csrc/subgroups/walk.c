/* Single labels, depth first. A node parts its rows by each later attribute, and visits the
 * parts that are promising, as in Beyer and Ramakrishnan's bottom-up cube (1999). */
#include "runtime/sort.h"
#include "subgroups/search.h"

/* The attributes that a node may add have ever fewer codes, and fall into three runs. */
typedef struct {
    sg_search *search;
    const sg_node *node;
    int32_t first;         /* too many codes for a histogram of so few rows: parted by sorting */
    int32_t first_counted; /* parted by the counts in the histogram */
    int32_t first_gridded; /* not parted, but left to `sg_visit_grids` */
    sg_sums *histogram;    /* from `first_counted` on */
} branching;

typedef struct {
    sg_search *search;
    sg_node *nodes;
    int32_t n_nodes;
} children;

void sg_for_branches(pt_worker *worker, const sg_search *search, const sg_node *node,
                     pt_loop_body *body, void *context, int32_t n_branches) {
    if ((int64_t)node->subgroup.sums.n * search->input->n_attributes >= SG_LEAST_SHARED_CELLS) {
        pt_for_each(worker, body, context, n_branches);
        return;
    }
    for (int32_t branch = 0; branch < n_branches; branch++) {
        pt_mark mark = pt_arena_mark(&worker->arena);
        body(worker, context, branch);
        pt_arena_release(&worker->arena, mark);
    }
}

static void visit_child(pt_worker *worker, void *context, int32_t c) {
    const children *all = context;
    if (sg_is_promising(all->search, &all->nodes[c].subgroup)) /* the bar may have risen */
        sg_visit(worker, all->search, &all->nodes[c]);
}

/* A counting sort, whose counts the histogram has already. */
static void part_by_counting(pt_worker *worker, const branching *b, int32_t attribute) {
    sg_search *search = b->search;
    const int32_t *rows = b->node->rows, *first_slot = search->first_slot;
    const sg_sums *slots = b->histogram + (first_slot[attribute] - first_slot[b->first_counted]);
    int32_t n_codes = search->input->attributes[attribute].n_codes;
    int64_t n_rows = b->node->subgroup.sums.n;
    children promising = {search, PT_TAKE(&worker->arena, sg_node, n_codes), 0};
    int32_t *parted = PT_TAKE(&worker->arena, int32_t, n_rows);
    int32_t **next = PT_TAKE(&worker->arena, int32_t *, n_codes + 1);
    for (int32_t code = 0; code <= n_codes; parted += slots[code++].n) {
        next[code] = parted;
        if (code == n_codes || !slots[code].n)
            continue;
        sg_condition condition = {attribute, code, code};
        sg_subgroup child = sg_refine(search, &b->node->subgroup, condition, &slots[code]);
        if (sg_is_promising(search, &child))
            promising.nodes[promising.n_nodes++] = (sg_node){child, parted};
        pt_tick(worker, 50);
    }
    for (int64_t i = 0; i < n_rows && promising.n_nodes; i++) {
        if (i + SG_ROWS_AHEAD < n_rows)
            pt_prefetch(&sg_record_of(search, rows[i + SG_ROWS_AHEAD])->slots[attribute]);
        *next[sg_code(search, rows[i], attribute)]++ = rows[i];
        pt_tick(worker, 2);
    }
    sg_for_branches(worker, search, b->node, visit_child, &promising, promising.n_nodes);
}

/* For an attribute that the histogram leaves out, so its children are offered here as well. */
static void part_by_sorting(pt_worker *worker, const branching *b, int32_t attribute) {
    sg_search *search = b->search;
    int64_t n_rows = b->node->subgroup.sums.n;
    pt_entry *entries = PT_TAKE(&worker->arena, pt_entry, n_rows);
    int32_t *parted = PT_TAKE(&worker->arena, int32_t, n_rows);
    for (int64_t i = 0; i < n_rows; i++) {
        int32_t row = b->node->rows[i];
        entries[i] = (pt_entry){.key = (uint64_t)sg_code(search, row, attribute) << 32 | row};
    }
    pt_sort(worker, &(pt_order){0}, entries, n_rows);
    for (int64_t start = 0, end = 0; start < n_rows; start = end) {
        int32_t code = (int32_t)(entries[start].key >> 32);
        if (code == search->input->attributes[attribute].n_codes)
            break;
        sg_sums sums = {0};
        for (; end < n_rows && (int32_t)(entries[end].key >> 32) == code; end++) {
            parted[end] = (int32_t)(entries[end].key & UINT32_MAX);
            sg_add(&sums, &sg_record_of(search, parted[end])->sums);
        }
        sg_condition condition = {attribute, code, code};
        sg_node child = {sg_refine(search, &b->node->subgroup, condition, &sums), parted + start};
        sg_offer(worker, search, &child.subgroup);
        if (sg_is_promising(search, &child.subgroup))
            sg_visit(worker, search, &child);
        pt_tick(worker, 100 + 2 * (end - start));
    }
}

static void branch_on(pt_worker *worker, void *context, int32_t branch) {
    const branching *b = context;
    int32_t attribute = b->first + branch;
    if (attribute < b->first_counted)
        part_by_sorting(worker, b, attribute);
    else if (attribute < b->first_gridded)
        part_by_counting(worker, b, attribute);
    else
        sg_visit_grids(worker, b->search, b->node, (sg_grid){.from = attribute});
}

/* The first attribute from this one on that is ordinal, or has at most so many codes. */
static int32_t first_with_few_codes(const pt_records *input, int32_t attribute, int64_t n_codes) {
    while (attribute < input->n_attributes && !input->attributes[attribute].range_prices &&
           input->attributes[attribute].n_codes > n_codes)
        attribute++;
    return attribute;
}

void sg_visit(pt_worker *worker, sg_search *search, const sg_node *node) {
    const pt_records *input = search->input;
    const sg_subgroup *own = &node->subgroup;
    int64_t n_rows = own->sums.n, n_to_add = input->max_conditions - own->n_conditions;
    branching b = {.search = search, .node = node};
    b.first = own->n_conditions ? own->conditions[own->n_conditions - 1].attribute + 1 : 0;
    b.first_counted = first_with_few_codes(input, b.first, n_rows * SG_MOST_CODES_PER_ROW);
    /* Parting the rows pays for itself by pruning, unless each part would be read only once. */
    bool grids_pay = n_to_add == 2 && n_rows >= SG_LEAST_GRIDDED_ROWS;
    b.first_gridded =
        first_with_few_codes(input, b.first_counted, grids_pay ? SG_MOST_GRIDDED_CODES : 0);

    pt_mark mark = pt_arena_mark(&worker->arena);
    sg_make_histograms(worker, search, node, &(sg_grid){.from = b.first_counted}, 1, &b.histogram);
    sg_offer_children(worker, search, own, b.histogram, b.first_counted);
    /* Children that can take no further condition are done with, if the histogram had them. One
     * branch stands for all the gridded attributes. */
    int32_t end = n_to_add == 1 ? b.first_counted : b.first_gridded + 1;
    sg_for_branches(worker, search, node, branch_on, &b, end - b.first);
    pt_arena_release(&worker->arena, mark);
}
