/* The one parallel loop, for a miner's `prepare` as well as for its tasks.
 *
 * The caller leads: it runs items itself, and idle workers join it. It leaves, by return or by a
 * stop or failure, only after all of them have, so `context` may live on its stack or in any arena.
 *
 * A body may tick, fail, emit, and lead a loop of its own. It must tick, since that is when threads
 * are started. It takes scratch from the arena of the worker that it is given, which is released
 * after each item, and never from the problem's. Within a task, `worker->state` has been set.
 */
#ifndef PT_PARALLEL_H
#define PT_PARALLEL_H

#include "runtime/miner.h"

typedef void pt_loop_body(pt_worker *worker, void *context, int32_t item);
typedef void pt_range_body(pt_worker *worker, void *context, int64_t start, int64_t end);

/* Items start in order. No result may depend on who runs which. */
void pt_for_each(pt_worker *leader, pt_loop_body *body, void *context, int32_t n_items);

/* Covers [0, n) by ranges of `grain`, the last of which may be shorter. */
void pt_for_ranges(pt_worker *leader, pt_range_body *body, void *context, int64_t n, int64_t grain);

/* `pt_arena_take_zeros` for a large table, whose pages all workers touch first. */
void *pt_zeros_by_all(pt_worker *leader, pt_arena *arena, size_t count, size_t size);

/* The most workers that may join a loop, and this one's number below that: for tables by worker. */
int32_t pt_n_workers(const pt_worker *worker);
int32_t pt_worker_number(const pt_worker *worker);

#endif
