/* The state that a search's workers and its reader share. Private to the runtime. */
#ifndef PT_SEARCH_H
#define PT_SEARCH_H

#include "runtime/miner.h"

struct pt_chunk {
    pt_chunk *next;
    int64_t n_rows;
    uint32_t words[];
};

typedef struct pt_queued {
    struct pt_queued *next;
    pt_task task;
    int32_t words[];
} pt_queued;

typedef struct {
    uint64_t key;
    const uint32_t *row;
} pt_entry;

struct pt_search {
    /* Read at every node, so kept off the cache lines that are written often. */
    _Alignas(PT_ALIGNMENT) atomic_bool wanted;
    pt_problem *problem;
    pt_options options;
    pt_worker *workers;
    int32_t n_started;

    _Alignas(PT_ALIGNMENT) pthread_mutex_t lock; /* guards this block */
    pthread_cond_t for_workers, for_reader;
    pt_status status;
    int64_t detail;
    pt_queued *tasks;
    int64_t n_tasks;
    int32_t n_busy, n_idle, n_alive;
    pt_chunk *chunks, **last_chunk;
    int64_t n_chunks, n_found, bytes, work, lead_in;
    double share_done, read_at;
    bool reading;
    pt_entry *sorted; /* all rows of an ordered search that is done */

    /* The reader's own. */
    pt_chunk *taken;
    pt_entry *entries;
    int64_t n_entries, batch_start, batch_end;
    pt_queued *leftover;
};

void *pt_work(void *worker);

/* These need the lock. */
void pt_end_search(pt_search *search, pt_status status, int64_t detail);
bool pt_queue_task(pt_search *search, pt_task task);

/* Writes an entry for each row of one chunk. */
void pt_list_rows(const pt_layout *layout, const pt_chunk *chunk, pt_entry *entries);

/* Orders rows by their first number, largest first, then by their lists. */
void pt_sort_rows(pt_worker *worker, pt_entry *entries, int64_t n_entries);

#endif
