/* Parallel loops for a search that one worker leads. Items must not depend on who runs them. */
#ifndef PT_SUMMARY_TEAM_H
#define PT_SUMMARY_TEAM_H

#include "runtime/miner.h"

typedef void sm_job(pt_worker *worker, void *context, int32_t item);

/* Guarded by the problem's lock. */
typedef struct {
    sm_job *job;
    void *context;
    int32_t n_items, n_taken, n_done;
} sm_team;

/* Runs the items on the leader and on idle workers, and returns once all are done. What they share
 * must live in the problem: a stop unwinds the leader while others are still at work. */
void sm_run_all(pt_worker *leader, sm_team *team, sm_job *job, void *context, int32_t n_items);

/* What a worker does with a task that has words: runs items until none is left. */
void sm_help(pt_worker *worker, sm_team *team);

#endif
