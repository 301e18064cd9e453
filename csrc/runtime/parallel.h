/* Parallel loops for a search that one worker leads. Items must not depend on who runs them. */
#ifndef PT_PARALLEL_H
#define PT_PARALLEL_H

#include "runtime/miner.h"

typedef void pt_loop_body(pt_worker *worker, void *context, int32_t item);

/* Guarded by the problem's lock. */
typedef struct {
    pt_loop_body *job;
    void *context;
    int32_t n_items, n_taken, n_done;
} pt_team;

/* Runs the items on the leader and on idle workers, and returns once all are done. What they share
 * must live in the problem: a stop unwinds the leader while others are still at work. */
void pt_parallel_for(pt_worker *leader, pt_team *team, pt_loop_body *job, void *context,
                     int32_t n_items);

/* What a worker does with a task that has words: runs items until none is left. */
void pt_help(pt_worker *worker, pt_team *team);

#endif
