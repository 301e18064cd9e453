/* What all representations share: the problem, and the state of one worker as it walks the tree.
 *
 * A subtree starts on sparse cells. Once it is small or dense enough, sparse/plan.c hands it to the
 * *solver* of another representation: tiles, graph, bitsets or dense. Each has a folder, and
 * depends on this one. Nothing here depends on them.
 */
#ifndef PT_WALKER_H
#define PT_WALKER_H

#include "patterns/search/node.h"

typedef struct pt_walker pt_walker;
typedef struct pt_sparse_index pt_sparse_index;
typedef struct pt_goal_state pt_goal_state;

/* A node with the listed cells of its live elements, which are numbered as in its space. */
typedef struct {
    pt_node *node;
    int64_t n_cells;
    int32_t *at[PT_MAX_DIMS];
    int32_t *degrees;
    /* Each cell stands for its reverse too. Only peeling and the bitsets take such cells. */
    bool one_way;
    /* Only for a root that suits the tiles: its cells again, as a row of bits for each item. */
    const uint64_t *item_rows;
} pt_sparse;

typedef void pt_solver(pt_walker *walker, const pt_sparse *sparse);

enum { PT_LOG_FACTORIALS = 256 };       /* so many are kept in a table */
enum { PT_SHORT_CAP = INT16_MAX };      /* where the processor's own sums saturate */
enum { PT_NARROW_CAP = (1 << 30) - 1 }; /* two such sums still fit in 32 bits */

typedef struct {
    pt_problem base;
    const pt_pattern_query *query;
    int32_t n_dims;
    int32_t forced_paths;
    bool has_gaps;
    bool no_absent_cells;   /* some epsilon is below 1 */
    bool selects;           /* among the closed patterns, by more than their least sizes */
    bool has_limits;        /* it selects, or has gaps */
    bool limits_only_cells; /* those come down to a least number of cells */
    bool measures_labels;   /* the goal reads more of a pattern than its sizes */
    pt_solver *search_dense, *search_bitsets, *search_tiles, *search_graph;

    /* Set by `prepare`. */
    const pt_cells *cells;
    pt_sparse root;
    const pt_sparse_index *root_index; /* if the root stays sparse */
    pt_solver *root_solver;            /* if it goes to another representation as it is */
    int32_t unit;                      /* divides every noise; vector lanes count in it */
    bool wide;                         /* 32-bit lanes would not do */
    bool noiseless;                    /* a pattern holds only cells of degree 1 */
    float log_factorials[PT_LOG_FACTORIALS];
    float log_hops[PT_MAX_DIMS]; /* with a gap: of the mean number of labels within it */

    _Atomic double threshold; /* top_k patterns are known to reach it */
} pt_patterns;

/* A node whose children are being visited in turn; it stands for those not visited yet. */
typedef struct pt_level {
    pt_node *node;
    /* In place of `node`, for a solver with frames of its own: makes the node in the arena. */
    pt_node *(*make_node)(pt_walker *walker, const struct pt_level *level);
    /* Optional with that: gives away about half of the children that are left, or returns false. */
    bool (*halve)(pt_walker *walker, struct pt_level *level);
    int32_t dim;       /* of its latest branch */
    float *priorities; /* of its elements, 64 for each word; NULL if not worth splitting */
    uint64_t *spare;   /* with priorities: room for the bits of any one dimension */
    bool given;        /* to other tasks, entirely */
    int32_t next, end; /* for the sparse root alone: a range of its index's order */
} pt_level;

struct pt_walker {
    pt_worker *worker;
    pt_arena *arena;
    pt_patterns *problem;
    const pt_pattern_query *query;
    pt_goal_state *goal_state;
    int64_t work;       /* in the current task */
    int64_t setup_work; /* what the task took to reach its first branch */
    /* Not 0 during a warm start, which emits no row and gives no task. At this much work, it
     * abandons whatever it would have given. */
    int64_t warm_start_until;
    int64_t test_goal_at, probe_at; /* the work until which these ways to prune wait */
    int64_t held_cells;
    int32_t depth;
    pt_level *levels[PT_MAX_DEPTH + 64]; /* a small node may add that many */
};

/* Counts work, in units of about a nanosecond. A stopped search leaves from here. */
static inline void pt_spend(pt_walker *walker, int64_t work) {
    walker->work += work;
    pt_tick(walker->worker, work);
}

/* Reports the work of a run of cells, short enough for a stop to be prompt. Returns its end. */
static inline int64_t pt_report_cells(pt_walker *walker, int64_t start, int64_t end, int64_t work) {
    end = end - start > CELLS_PER_REPORT ? start + CELLS_PER_REPORT : end;
    pt_spend(walker, 10 + work * (end - start));
    return end;
}

/* Loops over cells that each take this much work. It must not be left by `break`. */
#define PT_FOR_CELLS(c, walker, n_cells, work)                                                     \
    for (int64_t c = 0, c##_all = (n_cells), c##_end;                                              \
         c < c##_all && (c##_end = pt_report_cells(walker, c, c##_all, work));)                    \
        for (; c < c##_end; c++)

/* For a counting sort. Turns counts at [key + 2] into where each key's run starts. Entry key + 1 is
 * then the place of that key's next item, until all have been placed. */
static inline void pt_start_runs(pt_walker *walker, int32_t *starts, int64_t n_keys) {
    PT_FOR_CELLS (key, walker, n_keys, 1)
        starts[key + 2] += starts[key + 1];
}

static inline int64_t pt_saturated_product(int64_t a, int64_t b) {
    int64_t product;
    return PT_PRODUCT_OVERFLOWS(a, b, &product) ? INT64_MAX : product;
}

/* ---- limits.c ---- */

/* Raises the least sizes to what `min_cells` and `top_k` call for. */
void pt_raise_for_cells(pt_walker *walker, pt_node *node);
/* For a node with `required` elements: false if it can take none. Clears them if it has one. */
bool pt_can_meet_requirement(pt_node *node);
/* False if the node has no wanted pattern. May raise `least`, and exclude or drop elements. */
bool pt_apply_limits(pt_walker *walker, pt_node *node);
/* Does more than pt_apply_limits, at a higher cost, and may also choose elements. */
bool pt_propagate(pt_walker *walker, pt_node *node);

/* ---- gaps.c ---- */

/* Drops what gaps cut off from the chosen elements. False if they cut those apart. */
bool pt_apply_gaps(const pt_pattern_query *query, pt_node *node, int d);
/* True if no two consecutive labels of the span are further apart than their gap. */
bool pt_span_has_shape(const pt_pattern_query *query, const pt_node *node);
/* Clears the bits of elements that might break the shape of one of the node's patterns. */
void pt_keep_near(const pt_pattern_query *query, const pt_node *node, int d, uint64_t *elements);
/* The same for elements that each closed pattern holds if they keep its shape. The open ones among
 * them bring others within reach. */
void pt_keep_chained(const pt_pattern_query *query, const pt_node *node, int d, uint64_t *elements);
/* Lists the open elements among which any pattern meets its deficit, and returns their number. */
int32_t pt_list_needed(const pt_pattern_query *query, const pt_node *node, int d,
                       int32_t *elements);

/* ---- emit.c ---- */

/* Emits the span, a closed pattern with this mean degree, if it is wanted. */
void pt_emit_span(pt_walker *walker, const pt_node *node, double density);
/* Emits the numbers of a closed pattern of these sizes, if it is wanted. Returns where its lists
 * go, or NULL if there are none to write. The node may be NULL unless the goal `measures_labels`.
 */
uint32_t *pt_start_row(pt_walker *walker, const pt_node *node, const int32_t *sizes,
                       double density);

/* ---- tasks.c ---- */

/* Queues the node as a task, with its share of the progress. */
void pt_give_node(pt_walker *walker, pt_node *node);
/* Gives away unvisited children, the shallowest first, for as long as they are asked for. */
void pt_share_work(pt_walker *walker);
/* Leaves all that remains of the walk to other tasks, with this node as the next to run. */
void pt_give_all(pt_walker *walker, pt_node *node);
/* The node that a task names, in the root's space. */
pt_node *pt_read_task(pt_walker *walker, pt_task task);
/* The range of the sparse root that a task names, if it names one. */
bool pt_read_range(pt_walker *walker, pt_task task, int32_t n_ranks, int32_t *start, int32_t *end);

static inline void pt_end_setup(pt_walker *walker) {
    if (!walker->setup_work)
        walker->setup_work = walker->work;
}

/* A task first does enough work to repay its setup and the waking of a thread. Otherwise workers
 * could spend their time handing tiny tasks back and forth. */
static inline bool pt_should_share(pt_walker *walker) {
    if (walker->warm_start_until)
        return walker->work >= walker->warm_start_until;
    return (pt_wanted(walker->worker) && walker->work >= 2 * walker->setup_work + HANDOVER_WORK) ||
           walker->problem->forced_paths & PT_SHARE_ALL;
}

/* Call before visiting a child, which the level's node must no longer stand for. */
static inline void pt_push_level(pt_walker *walker, pt_level *level) {
    walker->levels[walker->depth++] = level;
    pt_end_setup(walker);
    if (pt_should_share(walker))
        pt_share_work(walker);
}

#endif
