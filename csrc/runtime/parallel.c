#include "runtime/search.h"

static void run_items(pt_worker *worker, void *argument) {
    pt_loop *loop = argument;
    for (int64_t item; (item = atomic_fetch_add(&loop->n_taken, 1)) < loop->n_items;) {
        pt_mark mark = pt_arena_mark(&worker->arena);
        loop->body(worker, loop->context, (int32_t)item);
        pt_arena_release(&worker->arena, mark);
    }
}

static void start_and_run_items(pt_worker *worker, void *loop) {
    pt_start_miner(worker);
    run_items(worker, loop);
}

int64_t pt_items_left(const pt_loop *loop) {
    int64_t n_left = loop->n_items - atomic_load(&loop->n_taken);
    return n_left > 0 ? n_left : 0;
}

void pt_join_loop(pt_worker *worker, pt_loop *loop) {
    pt_search *search = worker->search;
    loop->n_helpers++;
    pthread_mutex_unlock(&search->lock);
    pt_run_until_stopped(worker, start_and_run_items, loop);
    pthread_mutex_lock(&search->lock);
    if (!--loop->n_helpers)
        pthread_cond_broadcast(&search->for_leaders);
}

void pt_for_each(pt_worker *leader, pt_loop_body *body, void *context, int32_t n_items) {
    pt_search *search = leader->search;
    pt_loop loop = {.body = body, .context = context, .n_items = n_items};
    if (n_items < 2 || pt_n_workers(leader) == 1) {
        run_items(leader, &loop);
        return;
    }
    pthread_mutex_lock(&search->lock);
    loop.next = search->loops;
    search->loops = &loop;
    pt_offer_work(search);
    pthread_mutex_unlock(&search->lock);

    pt_run_until_stopped(leader, run_items, &loop);

    pthread_mutex_lock(&search->lock);
    pt_loop **link = &search->loops;
    while (*link != &loop)
        link = &(*link)->next;
    *link = loop.next;
    while (loop.n_helpers)
        pthread_cond_wait(&search->for_leaders, &search->lock);
    pt_unlock_or_escape(leader); /* an item that was cut short has ended the search */
}

typedef struct {
    pt_range_body *body;
    void *context;
    int64_t n, grain;
} ranges;

static void run_range(pt_worker *worker, void *context, int32_t item) {
    const ranges *all = context;
    int64_t start = item * all->grain, end = start + all->grain;
    all->body(worker, all->context, start, end < all->n ? end : all->n);
}

void pt_for_ranges(pt_worker *leader, pt_range_body *body, void *context, int64_t n,
                   int64_t grain) {
    assert(n >= 0 && grain > 0 && n / grain < INT32_MAX);
    pt_for_each(leader, run_range, &(ranges){body, context, n, grain},
                (int32_t)((n + grain - 1) / grain));
}

static void clear(pt_worker *worker, void *memory, int64_t start, int64_t end) {
    memset((char *)memory + start, 0, (size_t)(end - start));
    pt_tick(worker, (end - start) / 8);
}

void *pt_zeros_by_all(pt_worker *leader, pt_arena *arena, size_t count, size_t size) {
    enum { STRIDE = 8 << 20 }; /* several huge pages, so that workers seldom wait for the same */
    void *memory = pt_arena_take(arena, count, size);
    pt_for_ranges(leader, clear, memory, (int64_t)(count * size), STRIDE);
    return memory;
}

typedef struct {
    pt_problem base;
    ranges all;
} ranges_problem;

static void lead_ranges(pt_worker *leader) {
    const ranges *all = &((ranges_problem *)leader->problem)->all;
    pt_check_in(leader); /* which lets threads start */
    pt_for_ranges(leader, all->body, all->context, all->n, all->grain);
}

void pt_for_ranges_here(int32_t threads, pt_range_body *body, void *context, int64_t n,
                        int64_t grain) {
    static const pt_miner miner = {.prepare = lead_ranges};
    ranges_problem *p = threads > 1 && n > grain ? pt_problem_new(sizeof *p, &miner) : NULL;
    pt_search *search = NULL;
    if (p) {
        p->all = (ranges){body, context, n, grain};
        pt_options options = {.threads = threads, .on_caller = true};
        search = pt_search_start(&p->base, &options, NULL, 0);
    }
    if (search)
        pt_search_free(search);
    else
        body(NULL, context, 0, n);
    if (p)
        pt_problem_free(&p->base);
}

int32_t pt_n_workers(const pt_worker *worker) {
    return worker->search->n_workers;
}

int32_t pt_worker_number(const pt_worker *worker) {
    return (int32_t)(worker - worker->search->workers);
}
