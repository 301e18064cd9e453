#include "runtime/parallel.h"

void pt_help(pt_worker *worker, pt_team *team) {
    pthread_mutex_t *lock = &worker->problem->lock;
    pthread_mutex_lock(lock);
    while (team->n_taken < team->n_items) {
        pt_team taken = *team;
        team->n_taken++;
        pthread_mutex_unlock(lock);
        pt_mark mark = pt_arena_mark(&worker->arena);
        taken.job(worker, taken.context, taken.n_taken);
        pt_arena_release(&worker->arena, mark);
        pthread_mutex_lock(lock);
        team->n_done++;
    }
    pthread_mutex_unlock(lock);
}

static bool all_done(pt_worker *leader, const pt_team *team) {
    pthread_mutex_lock(&leader->problem->lock);
    bool done = team->n_done == team->n_items;
    pthread_mutex_unlock(&leader->problem->lock);
    return done;
}

void pt_parallel_for(pt_worker *leader, pt_team *team, pt_loop_body *job, void *context,
                     int32_t n_items) {
    static const int32_t HELP = 0;
    pthread_mutex_lock(&leader->problem->lock);
    *team = (pt_team){.job = job, .context = context, .n_items = n_items};
    pthread_mutex_unlock(&leader->problem->lock);
    for (int32_t asked = 1; asked < n_items && pt_wanted(leader); asked++)
        pt_give(leader, (pt_task){&HELP, 1, 0});
    pt_help(leader, team);
    /* A helper that is stopped never reports back, so the leader polls rather than blocks. */
    while (!all_done(leader, team)) {
        pt_nap();
        pt_check_in(leader);
    }
}
