/* A worker thread: takes tasks, passes rows on, and notices when to share, wait or stop. */
#include "runtime/search.h"

enum {
    FUEL = 100000,          /* work between two check-ins */
    CHUNK_WORDS = 1 << 18,  /* a megabyte */
    CHUNK_IDS = 1 << 21,    /* bitmaps are small here, but not once decoded */
    MAX_WAITING_CHUNKS = 4, /* when streaming */
    ROW_OVERHEAD = 2 * sizeof(pt_entry)
};

static const double FLUSH_SECONDS = 0.02;     /* so that rare rows reach the reader promptly */
static const double ABANDONED_SECONDS = 0.15; /* a reader may be dropped long before it is freed */

static bool budget_spent(const pt_search *search) {
    return search->options.budget > 0 && search->work - search->lead_in >= search->options.budget;
}

static void update_wanted(pt_search *search) {
    bool wanted = search->n_idle > search->n_tasks || budget_spent(search);
    if (wanted != atomic_load_explicit(&search->wanted, memory_order_relaxed))
        atomic_store_explicit(&search->wanted, wanted, memory_order_relaxed);
}

void pt_end_search(pt_search *search, pt_status status, int64_t detail) {
    if (search->status == PT_RUNNING) {
        search->status = status;
        search->detail = detail;
    }
    pthread_cond_broadcast(&search->for_workers);
}

void pt_fail(pt_worker *worker, pt_status status, int64_t detail) {
    pthread_mutex_lock(&worker->search->lock);
    pt_end_search(worker->search, status, detail);
    pthread_mutex_unlock(&worker->search->lock);
    longjmp(worker->escape, 1);
}

static void unlock_or_escape(pt_worker *worker) {
    bool ended = worker->search->status != PT_RUNNING;
    pthread_mutex_unlock(&worker->search->lock);
    if (ended)
        longjmp(worker->escape, 1);
}

/* Rows are held twice while they are decoded: packed, and as columns. */
static double held_bytes(const pt_search *search, double n_rows, double n_words, double n_ids) {
    const pt_layout *layout = &search->problem->layout;
    double row_bytes = ROW_OVERHEAD + 8.0 * (layout->n_numbers + layout->n_lists);
    return n_rows * row_bytes + 4 * n_words + n_ids * (double)search->options.id_bytes;
}

static void flush(pt_worker *worker) {
    pt_search *search = worker->search;
    if (!worker->n_rows)
        return;
    pt_chunk *chunk = worker->chunk;
    chunk->n_rows = worker->n_rows;
    chunk->next = NULL;
    *search->last_chunk = chunk;
    search->last_chunk = &chunk->next;
    search->n_chunks++;
    search->n_found += worker->n_rows;
    if (search->options.ordered) {
        search->bytes +=
            (int64_t)held_bytes(search, (double)worker->n_rows,
                                (double)(worker->next_word - chunk->words), (double)worker->n_ids);
        if (search->bytes > search->options.max_bytes && search->options.may_stream)
            search->options.ordered = false;
        else if (search->bytes > search->options.max_bytes)
            pt_end_search(search, PT_RESULT_TOO_LARGE, 0);
    }
    if (!search->options.ordered)
        pthread_cond_signal(&search->for_reader);
    worker->chunk = NULL;
    worker->next_word = worker->end_word = NULL;
    worker->n_rows = worker->n_ids = 0;
    worker->flushed_at = pt_now();
}

static bool must_wait_for_reader(const pt_search *search) {
    bool ordered = search->options.ordered;
    if ((ordered && !search->options.may_stream) || search->status != PT_RUNNING)
        return false;
    return (!ordered && search->n_chunks >= MAX_WAITING_CHUNKS) ||
           (!search->reading && pt_now() - search->read_at > ABANDONED_SECONDS);
}

static void report(pt_worker *worker) {
    pt_search *search = worker->search;
    search->work += FUEL - worker->fuel;
    search->lead_in += worker->leading_in ? FUEL - worker->fuel : 0;
    search->share_done += worker->share_done;
    worker->fuel = FUEL;
    worker->share_done = 0;
    update_wanted(search);
}

void pt_end_lead_in(pt_worker *worker) {
    pthread_mutex_lock(&worker->search->lock);
    report(worker);
    worker->leading_in = false;
    pthread_mutex_unlock(&worker->search->lock);
}

static void wait_for_reader(pt_search *search) {
    while (must_wait_for_reader(search))
        pthread_cond_wait(&search->for_workers, &search->lock);
}

void pt_check_in(pt_worker *worker) {
    pt_search *search = worker->search;
    double waited = worker->n_rows ? pt_now() - worker->flushed_at : 0;
    pthread_mutex_lock(&search->lock);
    /* An ordered search shows its rows only as a count, so it can wait ten times as long. */
    double patience = search->options.ordered ? 10 * FLUSH_SECONDS : FLUSH_SECONDS;
    bool due = worker->n_ids > CHUNK_IDS || waited > patience;
    if (worker->preparing) /* whether a search prepares its problem must not change its shards */
        worker->fuel = FUEL;
    report(worker);
    if (due)
        flush(worker);
    wait_for_reader(search);
    unlock_or_escape(worker);
}

void pt_renew_chunk(pt_worker *worker, size_t n_words) {
    pthread_mutex_lock(&worker->search->lock);
    flush(worker);
    wait_for_reader(worker->search);
    unlock_or_escape(worker);
    if (n_words < CHUNK_WORDS)
        n_words = CHUNK_WORDS;
    worker->chunk = pt_allocate(sizeof(pt_chunk) + n_words * sizeof(uint32_t));
    if (!worker->chunk)
        pt_fail(worker, PT_NO_MEMORY, 0);
    worker->next_word = worker->chunk->words;
    worker->end_word = worker->next_word + n_words;
}

void pt_expect(pt_worker *worker, double n_rows, double ids_per_row) {
    const pt_search *search = worker->search;
    /* A shard holds only the rows that its budget pays for. */
    if (!search->options.may_stream && search->options.ordered && !search->options.budget &&
        held_bytes(search, n_rows, 0, n_rows * ids_per_row) > (double)search->options.max_bytes)
        pt_fail(worker, PT_RESULT_TOO_LARGE, 0);
}

bool pt_queue_task(pt_search *search, pt_task task) {
    size_t bytes = (size_t)task.n_words * sizeof(int32_t);
    pt_queued *queued = pt_allocate(sizeof *queued + bytes);
    if (!queued)
        return false;
    if (bytes)
        memcpy(queued->words, task.words, bytes);
    queued->task = (pt_task){queued->words, task.n_words, task.share};
    queued->next = search->tasks;
    search->tasks = queued;
    search->n_tasks++;
    return true;
}

void pt_give(pt_worker *worker, pt_task task) {
    pt_search *search = worker->search;
    worker->share_left -= task.share;
    pthread_mutex_lock(&search->lock);
    if (!pt_queue_task(search, task))
        pt_end_search(search, PT_NO_MEMORY, 0);
    update_wanted(search);
    pthread_cond_broadcast(&search->for_workers);
    unlock_or_escape(worker);
}

/* Waits for a task. False once there will be no more. */
static bool take_task(pt_worker *worker) {
    pt_search *search = worker->search;
    pthread_mutex_lock(&search->lock);
    if (worker->task) {
        pt_free(worker->task);
        worker->task = NULL;
        pt_advance(worker, worker->share_left);
        report(worker);
        worker->leading_in = false;
        search->n_busy--;
    }
    if (!search->tasks && !search->options.ordered)
        flush(worker);
    search->n_idle++;
    update_wanted(search);
    while (search->status == PT_RUNNING && !search->tasks && search->n_busy)
        pthread_cond_wait(&search->for_workers, &search->lock);
    search->n_idle--;
    if (search->status == PT_RUNNING && search->tasks && !budget_spent(search)) {
        worker->task = search->tasks;
        search->tasks = worker->task->next;
        search->n_tasks--;
        search->n_busy++;
        worker->leading_in = true;
        worker->share_left = worker->task->task.share;
        update_wanted(search);
    } else {
        pthread_cond_broadcast(&search->for_workers);
    }
    pthread_mutex_unlock(&search->lock);
    return worker->task;
}

static void set_up(pt_worker *worker) {
    pt_problem *problem = worker->problem;
    pthread_mutex_lock(&problem->lock);
    worker->preparing = true;
    if (!problem->prepared && problem->miner->prepare) {
        pt_arena_clear(&problem->arena); /* an earlier search may have stopped half-way */
        problem->arena.owner = worker;
        problem->miner->prepare(worker);
        pt_arena_clear(&worker->arena);
    }
    problem->prepared = true;
    worker->preparing = false;
    worker->fuel = FUEL;
    pthread_mutex_unlock(&problem->lock);
    if (problem->miner->start)
        problem->miner->start(worker);
}

static void run_tasks(pt_worker *worker) {
    if (!take_task(worker))
        return;
    set_up(worker);
    do {
        pt_mark mark = pt_arena_mark(&worker->arena);
        worker->problem->miner->run(worker, worker->task->task);
        pt_arena_release(&worker->arena, mark);
    } while (take_task(worker));
}

static void sort_result(pt_worker *worker) {
    pt_search *search = worker->search;
    search->sorted = pt_allocate((size_t)search->n_found * sizeof(pt_entry));
    if (!search->sorted)
        pt_fail(worker, PT_NO_MEMORY, 0);
    pt_entry *next = search->sorted;
    for (const pt_chunk *chunk = search->chunks; chunk; chunk = chunk->next) {
        pt_list_rows(&search->problem->layout, chunk, next);
        next += chunk->n_rows;
        pt_tick(worker, 5 * chunk->n_rows);
    }
    pt_sort_rows(worker, search->sorted, search->n_found);
}

static void attempt(pt_worker *worker, void (*step)(pt_worker *)) {
    if (!setjmp(worker->escape))
        step(worker);
    if (worker->preparing)
        pthread_mutex_unlock(&worker->problem->lock);
    worker->preparing = false;
    pt_arena_clear(&worker->arena);
}

void *pt_work(void *argument) {
    pt_worker *worker = argument;
    pt_search *search = worker->search;
    worker->fuel = FUEL;
    attempt(worker, run_tasks);
    pt_free(worker->task);

    pthread_mutex_lock(&search->lock);
    flush(worker);
    bool last = search->n_alive == 1;
    if (last && search->options.ordered && search->status == PT_RUNNING) {
        pthread_mutex_unlock(&search->lock);
        attempt(worker, sort_result);
        pthread_mutex_lock(&search->lock);
    }
    if (last)
        pt_end_search(search, PT_DONE, 0);
    search->n_alive--;
    pthread_cond_signal(&search->for_reader);
    pthread_mutex_unlock(&search->lock);
    return NULL;
}
