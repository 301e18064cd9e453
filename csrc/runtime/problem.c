#include "runtime/miner.h"

void *pt_problem_new(size_t bytes, const pt_miner *miner) {
    pt_problem *problem = pt_allocate_zeros(bytes);
    if (!problem)
        return NULL;
    if (pthread_mutex_init(&problem->lock, NULL)) {
        pt_free(problem);
        return NULL;
    }
    problem->miner = miner;
    atomic_init(&problem->n_owners, 1);
    return problem;
}

void pt_problem_free(pt_problem *problem) {
    if (atomic_fetch_sub(&problem->n_owners, 1) > 1)
        return;
    pt_arena_clear(&problem->arena);
    pthread_mutex_destroy(&problem->lock);
    pt_free(problem);
}
