/* Running any problem, and reading its rows. */
#ifndef PT_RUNTIME_API_H
#define PT_RUNTIME_API_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct pt_problem pt_problem;
typedef struct pt_search pt_search;

typedef enum {
    PT_RUNNING,
    PT_DONE,
    PT_STOPPED,
    PT_NO_MEMORY,
    PT_NO_THREAD,
    PT_RESULT_TOO_LARGE,
    PT_REPEATED_CELL, /* detail: a row that repeats another's cell */
    PT_BAD_VALUE,     /* detail: the row */
    PT_PAST_LIMIT     /* the input is past a limit of the miner; detail: the miner's own code */
} pt_status;

typedef struct {
    int32_t threads; /* the most to start */
    /* The caller is the first worker, so `pt_search_start` returns when the search is over. That
     * must be soon, need little stack and emit no row. */
    bool on_caller;
    /* Keep all rows until the end, then hand them over by their first number, largest first, and
     * by their lists. Otherwise rows stream in any order, and workers wait for the reader. */
    bool ordered;
    int64_t max_bytes; /* what ordered rows may take, counting `id_bytes` more for each id */
    int64_t id_bytes;
    bool may_stream; /* past `max_bytes`, an ordered search streams instead of failing */
    bool no_lists;   /* the reader takes only numbers, so a miner may leave its lists empty */
    /* If positive, one thread searches until it has done this much work, not counting `lead_in`,
     * and leaves the rest as tasks. That is how a search is cut into shards. */
    int64_t budget;
} pt_options;

typedef struct {
    pt_status status; /* PT_RUNNING until the workers have ended */
    bool has_more;    /* another batch may follow */
    int64_t detail;
    int64_t n_rows;             /* in the current batch */
    int32_t n_numbers, n_lists; /* the columns of each kind, if the batch has rows */
    int64_t n_found;
    int64_t work;
    int64_t lead_in; /* the part of `work` that tasks spent on reaching their subtrees */
    double share_done;
} pt_report;

/* A subtree, named by words that mean the same in any process. No words name the whole tree. */
typedef struct {
    const int32_t *words;
    int64_t n_words;
    double share; /* an estimate of its part of the whole search */
} pt_task;

/* A problem lasts until its searches are freed too, so they may be freed in any order. */
void pt_problem_free(pt_problem *problem);

/* A search of copies of the tasks, whose workers start at the first `pt_search_next`. Several
 * searches may share a problem. */
pt_search *pt_search_start(pt_problem *problem, const pt_options *options, const pt_task *tasks,
                           int64_t n_tasks);
/* Runs a problem that emits no row `on_caller`, with no other thread. */
pt_report pt_run_briefly(pt_problem *problem);
/* Drops the current batch, and waits at most this long for the next. */
pt_report pt_search_next(pt_search *search, int32_t milliseconds);
/* Ends the search early. The rows found so far can still be taken, in any order. */
void pt_search_stop(pt_search *search);
/* Takes one of the tasks left by a search that spent its budget; valid until the next call. */
bool pt_search_leftover(pt_search *search, pt_task *task);
/* Stops and joins the workers. */
void pt_search_free(pt_search *search);

/* The current batch by columns. `offsets` has n_rows + 1 entries, the last being the number of
 * values. Values are labels[id], each of `width` 4, 8 or 16 bytes, or the ids if `labels` is NULL.
 */
void pt_batch_numbers(const pt_search *search, int32_t column, int64_t *numbers);
void pt_batch_offsets(const pt_search *search, int32_t column, int64_t *offsets);
void pt_batch_values(const pt_search *search, int32_t column, const int64_t *offsets,
                     const void *labels, int32_t width, void *values);

/* Memory for the reader's own arrays, from the blocks that the kernel reuses. NULL on failure. */
void *pt_take_block(size_t bytes);
void pt_return_block(void *block);

typedef enum { PT_BASELINE, PT_AVX2, PT_AVX512 } pt_isa;

/* The widest instruction set that this processor runs. */
pt_isa pt_best_isa(void);
/* Keeps problems made from now on to this instruction set or a narrower one. */
void pt_limit_isa(pt_isa widest);

/* For tests: fails the nth allocation from now, counting from 1; 0 fails none. */
void pt_fail_allocation(int64_t nth);
int64_t pt_live_allocations(void);

#endif
