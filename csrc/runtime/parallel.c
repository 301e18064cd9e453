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
    pt_attempt(worker, start_and_run_items, loop);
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

    pt_attempt(leader, run_items, &loop);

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

int32_t pt_n_workers(const pt_worker *worker) {
    return worker->search->n_workers;
}

int32_t pt_worker_number(const pt_worker *worker) {
    return (int32_t)(worker - worker->search->workers);
}
