/* A worker thread: takes tasks, passes rows on, and notices when to share, wait or stop. */
#include "runtime/search.h"

enum {
    WORK_PER_CHECK_IN = 100000,     /* work between two check-ins */
    FIRST_CHUNK_WORDS = 1 << 12,    /* chunks double, so that a small result touches few pages */
    CHUNK_WORDS = PT_HUGE_PAGE / 4, /* the first touch of one costs far less than of small pages */
    CHUNK_IDS = 1 << 21,            /* bitmaps are small here, but not once decoded */
    MAX_WAITING_CHUNKS = 4,         /* when streaming */
    ROW_OVERHEAD = 2 * sizeof(pt_entry)
};

static const double FLUSH_SECONDS = 0.02;     /* so that rare rows reach the reader promptly */
static const double ABANDONED_SECONDS = 0.15; /* a reader may be dropped long before it is freed */

static bool budget_spent(const pt_search *search) {
    return search->options.budget > 0 && search->work - search->lead_in >= search->options.budget;
}

static void update_wanted(pt_search *search) {
    bool wanted = search->n_allowed - search->n_busy > search->n_tasks || budget_spent(search);
    if (wanted != atomic_load_explicit(&search->wanted, memory_order_relaxed))
        atomic_store_explicit(&search->wanted, wanted, memory_order_relaxed);
}

pt_worker *pt_add_worker(pt_search *search) {
    assert(search->n_started < search->n_workers);
    pt_worker *worker = &search->workers[search->n_started++];
    search->n_alive++;
    *worker = (pt_worker){.search = search,
                          .problem = search->problem,
                          .wanted = &search->wanted,
                          .arena.owner = worker,
                          .no_lists = search->options.no_lists,
                          .chunk_words = FIRST_CHUNK_WORDS,
                          .work_left = WORK_PER_CHECK_IN};
    return worker;
}

void pt_start_thread(pt_search *search) {
    pt_worker *worker = pt_add_worker(search);
    if (pt_new_thread(&worker->thread, PT_STACK_BYTES, pt_work, worker))
        return;
    /* If the system grants fewer threads than asked, those give the same answer. */
    search->n_alive--;
    search->n_allowed = --search->n_started;
    search->refused = true;
}

void pt_offer_work(pt_search *search) {
    int64_t n_waiting = search->phase == PT_SEARCHING ? search->n_tasks : 0;
    for (const pt_loop *loop = search->loops; loop; loop = loop->next)
        n_waiting += pt_items_left(loop);
    while (search->status == PT_RUNNING && search->n_started < search->n_allowed &&
           search->n_started - search->n_busy < n_waiting)
        pt_start_thread(search);
    update_wanted(search);
    pthread_cond_broadcast(&search->for_workers);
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
    longjmp(*worker->escape, 1);
}

void pt_unlock_or_escape(pt_worker *worker) {
    bool ended = worker->search->status != PT_RUNNING;
    pthread_mutex_unlock(&worker->search->lock);
    if (ended)
        longjmp(*worker->escape, 1);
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
    if (search->phase == PT_PREPARING) /* whether a search prepares must not change its shards */
        worker->work_left = WORK_PER_CHECK_IN;
    search->work += WORK_PER_CHECK_IN - worker->work_left;
    search->lead_in += worker->leading_in ? WORK_PER_CHECK_IN - worker->work_left : 0;
    search->share_done += worker->share_done;
    worker->work_left = WORK_PER_CHECK_IN;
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
    double longest_wait = search->options.ordered ? 10 * FLUSH_SECONDS : FLUSH_SECONDS;
    bool due = worker->n_ids > CHUNK_IDS || waited > longest_wait;
    if (search->n_allowed < search->n_workers && !search->refused) {
        search->n_allowed = search->n_workers;
        pt_offer_work(search);
    }
    report(worker);
    if (due) {
        flush(worker);
        worker->chunk_words = FIRST_CHUNK_WORDS; /* a large chunk would again stay partly empty */
    }
    wait_for_reader(search);
    pt_unlock_or_escape(worker);
}

void pt_renew_chunk(pt_worker *worker, size_t n_words) {
    pthread_mutex_lock(&worker->search->lock);
    flush(worker);
    wait_for_reader(worker->search);
    pt_unlock_or_escape(worker);
    size_t usual = worker->chunk_words - sizeof(pt_chunk) / sizeof(uint32_t);
    n_words = n_words > usual ? n_words : usual;
    if (worker->chunk_words < CHUNK_WORDS)
        worker->chunk_words *= 2;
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
    pt_offer_work(search);
    pt_unlock_or_escape(worker);
}

void pt_run_until_stopped(pt_worker *worker, void (*step)(pt_worker *, void *), void *argument) {
    jmp_buf here, *outer = worker->escape;
    worker->escape = &here;
    if (!setjmp(here))
        step(worker, argument);
    worker->escape = outer;
}

static void prepare(pt_worker *worker, void *unused) {
    (void)unused;
    pt_problem *problem = worker->problem;
    if (!problem->prepared && problem->miner->prepare) {
        pt_arena_clear(&problem->arena); /* an earlier search may have stopped half-way */
        problem->arena.owner = worker;
        problem->miner->prepare(worker);
        pt_arena_clear(&worker->arena);
    }
    problem->prepared = true;
}

void pt_start_miner(pt_worker *worker) {
    if (worker->started || worker->search->phase != PT_SEARCHING)
        return;
    worker->started = true;
    if (worker->problem->miner->start)
        worker->problem->miner->start(worker);
}

static void run_task(pt_worker *worker, void *task) {
    pt_start_miner(worker);
    pt_mark mark = pt_arena_mark(&worker->arena);
    if (worker->problem->miner->run)
        worker->problem->miner->run(worker, *(pt_task *)task);
    pt_arena_release(&worker->arena, mark);
    pt_advance(worker, worker->share_left);
}

static void take_task(pt_worker *worker) {
    pt_search *search = worker->search;
    pt_queued *taken = search->tasks;
    search->tasks = taken->next;
    search->n_tasks--;
    worker->leading_in = true;
    worker->share_left = taken->task.share;
    update_wanted(search);
    pthread_mutex_unlock(&search->lock);
    pt_run_until_stopped(worker, run_task, &taken->task);
    pt_free(taken);
    pthread_mutex_lock(&search->lock);
}

static void sort_result(pt_worker *worker, void *unused) {
    (void)unused;
    pt_search *search = worker->search;
    search->sorted = pt_allocate((size_t)search->n_found * sizeof(pt_entry));
    if (!search->sorted)
        pt_fail(worker, PT_NO_MEMORY, 0);
    pt_row_sorter *sort_rows = PT_ISA_CHOOSE(pt_sort_rows);
    sort_rows(worker, search->sorted);
}

/* By the last worker that is busy, which may therefore tidy up for the others. */
static void finish(pt_worker *worker) {
    pt_search *search = worker->search;
    assert(search->n_busy == 1 && !search->loops && search->phase == PT_SEARCHING);
    search->phase = PT_SORTING;
    for (int32_t w = 0; w < search->n_started; w++) {
        flush(&search->workers[w]);
        pt_arena_clear(&search->workers[w].arena);
    }
    if (search->options.ordered && search->status == PT_RUNNING && search->n_found) {
        pthread_mutex_unlock(&search->lock);
        pt_run_until_stopped(worker, sort_result, NULL);
        pthread_mutex_lock(&search->lock);
    }
    pt_end_search(search, PT_DONE, 0);
}

/* Does one piece of work, if there is any. Loops come first, since their leaders wait for them. */
static bool serve(pt_worker *worker) {
    pt_search *search = worker->search;
    pt_loop *loop = search->loops;
    while (loop && !pt_items_left(loop))
        loop = loop->next;
    bool has_task = search->phase == PT_SEARCHING && search->tasks && !budget_spent(search);
    if (!loop && !has_task && search->n_busy)
        return false;
    search->n_busy++;
    assert(search->n_busy <= search->n_alive && (search->n_tasks > 0) == !!search->tasks);
    if (loop)
        pt_join_loop(worker, loop);
    else if (has_task)
        take_task(worker);
    else
        finish(worker);
    search->n_busy--;
    report(worker);
    worker->leading_in = false;
    return true;
}

void *pt_work(void *argument) {
    pt_worker *worker = argument;
    pt_search *search = worker->search;
    if (worker == search->workers) {
        pthread_mutex_lock(&worker->problem->lock);
        pt_run_until_stopped(worker, prepare, NULL);
        pthread_mutex_unlock(&worker->problem->lock);
    }
    pthread_mutex_lock(&search->lock);
    if (worker == search->workers) {
        report(worker);
        search->phase = PT_SEARCHING;
        if (search->n_tasks > 1)
            pt_offer_work(search);
        search->n_busy--;
    }
    while (search->status == PT_RUNNING) {
        if (serve(worker))
            continue;
        if (!search->options.ordered)
            flush(worker);
        pthread_cond_wait(&search->for_workers, &search->lock);
    }
    flush(worker);
    pthread_mutex_unlock(&search->lock);
    pt_arena_clear(&worker->arena);
    pthread_mutex_lock(&search->lock);
    if (!--search->n_alive)
        pthread_cond_signal(&search->for_reader);
    pthread_mutex_unlock(&search->lock);
    return NULL;
}
