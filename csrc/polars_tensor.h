/* The kernel's public interface. It works on integer ids and knows nothing of Python.
 *
 * A *problem* is a miner with its input. A *search* runs a problem on worker threads and hands
 * back rows. Constructors borrow their arguments, which must outlive the result, and return NULL
 * when out of memory. Nothing here prints or exits.
 */
#ifndef POLARS_TENSOR_H
#define POLARS_TENSOR_H

#include <stdbool.h>
#include <stdint.h>

/* ---- Runtime ---- */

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
    int32_t threads;
    /* Keep all rows until the end, then hand them over by their first number, largest first, and
     * by their lists. Otherwise rows stream in any order, and workers wait for the reader. */
    bool ordered;
    int64_t max_bytes; /* what ordered rows may take, counting `id_bytes` more for each id */
    int64_t id_bytes;
    /* If positive, the work past lead-ins after which a single thread leaves the rest as tasks. */
    int64_t budget;
} pt_options;

typedef struct {
    pt_status status; /* PT_RUNNING until the workers have ended */
    bool has_more;    /* another batch may follow */
    int64_t detail;
    int64_t n_rows; /* in the current batch */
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

void pt_problem_free(pt_problem *problem);

/* Starts workers on copies of the tasks. Several searches may share a problem. */
pt_search *pt_search_start(pt_problem *problem, const pt_options *options, const pt_task *tasks,
                           int64_t n_tasks);
/* Drops the current batch, and waits at most this long for the next. */
pt_report pt_search_next(pt_search *search, int32_t milliseconds);
/* Ends the search early. The rows found so far can still be taken, in any order. */
void pt_search_stop(pt_search *search);
/* Takes one of the tasks left by a search that spent its budget; valid until the next call. */
bool pt_search_leftover(pt_search *search, pt_task *task);
/* Stops and joins the workers. */
void pt_search_free(pt_search *search);

/* The current batch by columns. `offsets` takes n_rows + 1 entries, the last being the number of
 * values. Values are labels[id], each of `width` 4 or 8 bytes, or the ids if `labels` is NULL. */
void pt_batch_numbers(const pt_search *search, int32_t column, int64_t *numbers);
void pt_batch_offsets(const pt_search *search, int32_t column, int64_t *offsets);
void pt_batch_values(const pt_search *search, int32_t column, const void *labels, int32_t width,
                     void *values);

typedef enum { PT_BASELINE, PT_AVX2, PT_AVX512 } pt_isa;

/* The widest instruction set that this processor runs. */
pt_isa pt_best_isa(void);
/* Keeps problems made from now on to this instruction set or a narrower one. */
void pt_limit_isa(pt_isa widest);

/* For tests: fails the nth allocation from now, counting from 1; 0 fails none. */
void pt_fail_allocation(int64_t nth);
int64_t pt_live_allocations(void);

/* ---- Labels ---- */

/* A column of integers, each of `width` 1, 2, 4 or 8 bytes. A row's code is its own less `lowest`.
 */
typedef struct {
    const void *values;
    int64_t n_rows; /* under 2^31 */
    int32_t width;
    uint64_t lowest;
} pt_codes;

/* Writes a row for each code that occurs, and leaves the other entries. */
void pt_find_codes(pt_codes codes, int32_t *row_of_code);
void pt_replace_codes(pt_codes codes, const int32_t *id_of_code, int32_t *ids);

/* ---- Tensors of degrees ---- */

enum { PT_MAX_DIMS = 16, PT_FULL_DEGREE = 1000000 };

/* Degrees round up to whole millionths, but less than a twentieth of one is float dust. */
enum { PT_DUST_PER_UNIT = 20 };

/* The listed cells of a tensor, each once; all others have degree 0. */
typedef struct {
    int32_t n_dims;
    int32_t sizes[PT_MAX_DIMS];
    int64_t n_cells; /* under 2^31 */
    int32_t *ids[PT_MAX_DIMS];
    int32_t *degrees; /* in millionths */
} pt_cells;

/* Fills cells->degrees from values in [0, 1], rounding up. Fails with PT_BAD_VALUE or
 * PT_REPEATED_CELL. With NULL values, each cell's first row gets degree 1 and its repeats 0. */
pt_problem *pt_degrees_new(const pt_cells *cells, const double *values);

/* ---- Measures of a pattern ---- */

enum { PT_MAX_MEASURES = 64, PT_MAX_STACK = 64 };

typedef enum { PT_SIZE, PT_TOTAL, PT_LOWEST, PT_HIGHEST } pt_measure_kind;

/* A measure's exact value is an integer: a size, a sum of weights, or the id of a label. */
typedef struct {
    pt_measure_kind kind;
    int32_t n_dims; /* 1, except for a total */
    int32_t dims[PT_MAX_DIMS];
    /* A total's cells, grouped by their id in dims[0], whose size plus one is that of `starts`.
     * The weights' magnitudes sum to under 2^63. */
    const int64_t *starts;
    const int32_t *ids[PT_MAX_DIMS];
    const int64_t *weights;
    const double *below, *above; /* for lowest and highest: bounds on each label, by id */
} pt_measure;

typedef enum {
    PT_CONSTANT,
    PT_MEASURE,
    PT_ADD,
    PT_SUBTRACT,
    PT_MULTIPLY,
    PT_DIVIDE,
    PT_LESS,
    PT_EQUAL,
    PT_AND,
    PT_OR,
    PT_NOT
} pt_opcode;

typedef struct {
    pt_opcode opcode;
    int32_t measure;
    double below, above; /* bounds on a constant */
} pt_instruction;

/* Which closed patterns are wanted. The program is well-formed postfix code. It leaves the truth of
 * the condition on the stack, then each objective. */
typedef struct {
    int32_t n_measures, n_instructions, n_objectives;
    const pt_measure *measures;
    const pt_instruction *program;
    bool skyline;  /* want those that none beats on the objectives, */
    int64_t top_k; /* or else, if positive, the best by the one objective, or by cells if none */
} pt_goal;

/* ---- Closed patterns ---- */

typedef struct {
    int64_t epsilon[PT_MAX_DIMS]; /* in millionths: under 2^60, or INT64_MAX for no limit */
    int32_t min_size[PT_MAX_DIMS], max_size[PT_MAX_DIMS];
    int64_t min_cells, max_cells;
    /* The dimension that holds the same set, or the dimension itself. At most one pair are twins;
     * they have the same labels, and the same entries in the arrays here but `epsilon`. */
    int32_t twin[PT_MAX_DIMS];
    const int32_t *reach[PT_MAX_DIMS]; /* with a gap: the highest id that may follow each id */
    int32_t n_included[PT_MAX_DIMS];
    const int32_t *included[PT_MAX_DIMS];
    pt_goal goal;
} pt_pattern_query;

/* Shrinks the cells in place, to the labels that can be in a connected pattern of the least sizes,
 * and renumbers those in order. kept[d] gets their old ids. Reads `epsilon`, `min_size`, `twin`. */
pt_problem *pt_peel_new(pt_cells *cells, const pt_pattern_query *query, int32_t **kept);

/* A row's numbers, which the goal's measures follow. Its lists are the dimensions. */
enum {
    PT_PATTERN_CELLS,
    PT_PATTERN_DENSITY,  /* the bits of a double */
    PT_PATTERN_DOUBTFUL, /* only with a program: 1 if rounding hid whether the condition holds */
    PT_PATTERN_MEASURES
};

/* Details of PT_PAST_LIMIT. */
enum { PT_TOO_MANY_CELLS, PT_BAD_TASK };

/* For tests: makes problems from now on take, on any input, paths that suit only some. */
enum { PT_STAY_SPARSE = 1, PT_STAY_LARGE = 2, PT_GO_WIDE = 4, PT_SHARE_ALL = 8, PT_GO_DENSE = 16 };
void pt_force_paths(int32_t paths);

/* Mines cells that have been peeled for this query. With a skyline or top_k, the rows are the
 * wanted patterns and some others. */
pt_problem *pt_patterns_new(const pt_cells *cells, const pt_pattern_query *query);

/* ---- Summaries ---- */

/* Sub-tensors to start from. Each has a non-empty, ascending list of ids in every dimension. */
typedef struct {
    int64_t n;
    const int64_t *offsets[PT_MAX_DIMS]; /* n + 1 each */
    int32_t *ids[PT_MAX_DIMS];
} pt_fragments;

/* A row's numbers. Drafts come first, and are superseded by the final rows if there are any. */
enum {
    PT_SUMMARY_IS_FINAL,
    PT_SUMMARY_RANK,
    PT_SUMMARY_CELLS,
    PT_SUMMARY_SUM,       /* of degrees */
    PT_SUMMARY_EXPLAINED, /* the bits of a double */
    PT_SUMMARY_NUMBERS
};

/* Finds at most k sub-tensors that explain a tensor of two or more dimensions, with one list per
 * dimension in each row. `fragments` may be NULL, and `effort` scales the work from 1. The problem
 * serves a single search, with no budget. */
pt_problem *pt_summary_new(const pt_cells *cells, const pt_fragments *fragments, int32_t k,
                           double effort);

/* ---- Itemsets and rules ---- */

enum { PT_MAX_AXES = 14, PT_MAX_RULE_LENGTH = 64 };
enum { PT_ABSENT, PT_PRESENT, PT_UNKNOWN };

/* One dimension of a grid. Its coordinates are followed by `span` unused ones, so that no offset
 * wraps from one point to another. Gaps longer than `span` may have been cut to span + 1. */
typedef struct {
    const int32_t *ids;         /* each row's label */
    const int64_t *coordinates; /* each label's */
    int64_t stride;             /* from one coordinate to the next, in keys */
    int32_t span;
    /* For each extent: its first and last coordinate, and its number of points before any cut. */
    const int64_t *first, *last, *length;
} pt_axis;

/* Items at points. A point's *key* is the sum of its group and coordinates times their strides.
 * An *extended item* has the id item * P + place, under 2^31, where its place is its offsets read
 * as digits of radix 2 * span + 1, the first axis highest, and P is the number of places. */
typedef struct {
    int64_t n_rows; /* under 2^31, with no cell present or unknown twice */
    int32_t n_items, n_groups, n_axes;
    int32_t n_extents;             /* 1 if all groups share one, else n_groups */
    const int32_t *items, *groups; /* NULL groups are all 0 */
    const uint8_t *states;
    int64_t group_stride; /* times n_groups, under 2^61 */
    pt_axis axes[PT_MAX_AXES];
    int32_t nesting[PT_MAX_AXES]; /* the axes by falling stride, down to a stride of 1 */
} pt_events;

typedef enum { PT_ALL, PT_CLOSED, PT_MAXIMAL } pt_itemset_kind;
enum { PT_IN_ANTECEDENT = 1, PT_IN_CONSEQUENT = 2 };

typedef struct {
    const uint8_t *sides; /* for each item, where it may stand */
    /* A rule needs count * denominator - strict >= n_antecedent * numerator. */
    int64_t numerator, denominator, strict;
    int32_t max_consequent;
    int32_t leads[PT_MAX_AXES]; /* negative for none */
    bool self_prediction;       /* may one item stand on both sides? */
    bool skip_unknown;
} pt_rule_options;

/* Rows: count; the itemset. */
pt_problem *pt_itemsets_new(const pt_events *events, int32_t min_count, int32_t max_length,
                            pt_itemset_kind kind);
/* Rows: count, n_antecedent, n_consequent, n_windows; antecedent, consequent. Fails with
 * PT_PAST_LIMIT on an itemset longer than PT_MAX_RULE_LENGTH. */
pt_problem *pt_rules_new(const pt_events *events, int32_t min_count, int32_t max_length,
                         const pt_rule_options *options);

/* Rule r has the antecedent ids[starts[r]..splits[r]) and the consequent up to starts[r + 1]. */
typedef struct {
    int32_t n_rules;
    const int64_t *starts, *splits;
    const int32_t *ids;
} pt_rule_list;

/* Rows: minus the rule's number, then its four counts as in pt_rules_new. */
pt_problem *pt_scores_new(const pt_events *events, const pt_rule_list *rules, bool skip_unknown);
/* Rows: minus the rule's number, a window's key, and 1 if the consequent holds there; a list that
 * only serves to order them. Without `misses`, only windows that hold the whole rule. */
pt_problem *pt_occurrences_new(const pt_events *events, const pt_rule_list *rules,
                               bool skip_unknown, bool misses);
/* Sets redundant[r] if a rule with the same consequent and a proper subset of the antecedent has
 * at least r's confidence less `margin`. Ids are any numbers, ascending within each side. */
pt_problem *pt_redundancy_new(const pt_rule_list *rules, const double *confidences, double margin,
                              uint8_t *redundant);
/* For each row of count, n_antecedent, n_consequent and n_windows, writes the chance of at least
 * that count if the sides were independent. */
pt_problem *pt_fisher_new(int64_t n_rows, const int64_t *counts, double *chances);

#endif
