/* Sequential covering: find the best subgroup, take its rows away, and search the others. */
#include "subgroups/search.h"

typedef struct {
    pt_problem base;
    const pt_records *input;
} subgroups_problem;

static void write_slots(pt_worker *worker, void *context, int64_t start, int64_t end) {
    const sg_search *search = context;
    for (int32_t a = 0; a < search->input->n_attributes; a++) {
        const pt_attribute *attribute = &search->input->attributes[a];
        for (int64_t row = start; row < end; row++)
            sg_record_of(search, (int32_t)row)->slots[a] =
                search->first_slot[a] + attribute->codes[attribute->ids[row]];
        pt_tick(worker, end - start);
    }
}

/* Lays out the records, all but their sums, which depend on the rows that are left. */
static void make_records(pt_worker *worker, sg_search *search) {
    const pt_records *input = search->input;
    int32_t *first_slot = PT_ZEROS(&worker->arena, int32_t, input->n_attributes + 1);
    for (int32_t a = 0; a < input->n_attributes; a++) {
        int64_t end = (int64_t)first_slot[a] + input->attributes[a].n_codes + 1;
        if (end > INT32_MAX) /* one histogram would take 64 GB */
            pt_fail(worker, PT_NO_MEMORY, 0);
        first_slot[a + 1] = (int32_t)end;
    }
    search->first_slot = first_slot;
    size_t n_pairs = ((size_t)input->n_attributes + 1) / 2; /* which keep the sums aligned */
    search->record_bytes = sizeof(sg_record) + n_pairs * 2 * sizeof(int32_t);
    search->records = pt_arena_take(&worker->arena, (size_t)input->n_rows, search->record_bytes);
    pt_for_ranges(worker, write_slots, search, input->n_rows, SG_BLOCK_ROWS);
}

/* False if no subgroup of these rows has enough evidence. */
static bool find_best(pt_worker *worker, sg_search *search, const int32_t *rows, int32_t n_rows) {
    const pt_records *input = search->input;
    search->population = sg_describe(input, rows, n_rows);
    for (int32_t i = 0; i < n_rows; i++) {
        sg_record_of(search, rows[i])->sums =
            sg_sums_of_row(&search->population, input->values[rows[i]], input->after[rows[i]]);
        pt_tick(worker, 10);
    }
    search->best = (sg_subgroup){0};
    search->bar = input->least_evidence;
    sg_node root = {{.price = input->base_price, .sums = search->population.all}, rows};
    sg_visit(worker, search, &root);
    return search->best.n_conditions > 0;
}

static void emit_best(pt_worker *worker, const sg_search *search, int32_t rank) {
    int64_t numbers[PT_SUBGROUP_NUMBERS] = {[PT_SUBGROUP_MINUS_RANK] = -rank};
    double evidence = search->bar;
    memcpy(&numbers[PT_SUBGROUP_EVIDENCE], &evidence, sizeof evidence);
    size_t bytes = (size_t)search->best.n_conditions * sizeof(sg_condition);
    uint32_t length = (uint32_t)(bytes / sizeof(uint32_t));
    memcpy(pt_emit(worker, numbers, &length), search->best.conditions, bytes);
}

static void run(pt_worker *worker, pt_task task) {
    (void)task; /* there is one, whose work is shared by parallel loops */
    const pt_records *input = ((const subgroups_problem *)worker->problem)->input;
    if (!input->n_attributes)
        return;
    int32_t *left = PT_TAKE(&worker->arena, int32_t, input->n_rows), n_left = input->n_rows;
    int32_t *taken = PT_TAKE(&worker->arena, int32_t, input->n_rows);
    for (int32_t row = 0; row < n_left; row++)
        left[row] = row;
    sg_search search = {.input = input, .taken = taken, .lock = &worker->problem->lock};
    make_records(worker, &search);

    for (int32_t rank = 0; rank < input->k && n_left && find_best(worker, &search, left, n_left);
         rank++) {
        emit_best(worker, &search, rank);
        pt_advance(worker, 1.0 / input->k);
        int32_t n_kept = 0;
        for (int32_t i = 0; i < n_left; i++) {
            if (sg_holds(&search, &search.best, left[i]))
                taken[search.n_taken++] = left[i];
            else
                left[n_kept++] = left[i];
        }
        n_left = n_kept;
    }
}

pt_problem *pt_subgroups_new(const pt_records *records) {
    static const pt_miner miner = {.run = run};
    subgroups_problem *p = pt_problem_new(sizeof *p, &miner);
    if (!p)
        return NULL;
    p->input = records;
    p->base.layout = (pt_layout){.n_numbers = PT_SUBGROUP_NUMBERS, .n_lists = 1};
    return &p->base;
}
