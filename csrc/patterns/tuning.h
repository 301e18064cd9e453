/* Every number that steers the closed-pattern search. None of them changes a result.
 *
 * Each says how it was chosen. "Reasoned" follows from the argument given. "By hand" was set while
 * profiling the queries of tests/benchmarks/patterns.py; the other values that were tried are not
 * on record, so nothing is known of how much it matters. "Measured" names the evidence.
 */
#ifndef PT_PATTERNS_TUNING_H
#define PT_PATTERNS_TUNING_H

/* ---- Which representation takes a node (sparse/plan.c). All by hand, unless stated. ---- */

/* A dense tensor beats sparse cells when it is tiny, or takes few bytes for each listed cell. It
 * may take far more than bitsets may, since its bounds prune what sparse cells would search. */
static const double DENSE_TINY_BYTES = 1 << 20, DENSE_BYTES_PER_CELL = 2000;
static const double BITSETS_TINY_BYTES = 1 << 14, BITSETS_BYTES_PER_CELL = 16;
/* Past both of these, neither is made while there is an element to branch on. Reasoned: this is
 * what keeps memory in proportion to the rows. */
static const double HUGE_BYTES = 1 << 28, HUGE_BYTES_PER_CELL = 64;
/* The costs of sparse cells, in words of bits that could be read in the same time: of indexing a
 * cell and making children from it, and of adding it to an overlap. */
static const double READS_PER_CELL = 100, READS_PER_OVERLAP = 25;
/* Making an index at all costs as much as this many cells. */
static const double CELLS_PER_INDEX = 100;
/* In a dimension with fewer elements than this, each child keeps much of its parent. */
static const double FEW_ELEMENTS = 1000;

enum {
    /* Reasoned: the graph keeps its sets on the stack, and these take 512 bytes each. */
    GRAPH_MOST_VERTICES = 4096,
    /* Up to here, a pass over the graph costs less than making one child from sparse cells. */
    GRAPH_FEW_VERTICES = 256,
    /* So does one that links one pair in so many, since each child would keep much of it. Measured
     * only in that it saved a quarter on the 852-vertex core of the squirrel graph. */
    GRAPH_SPARSEST = 8,
    /* A matrix goes to a dense tensor, not to the graph, if it has over so many vertices and lists
     * one cell in so many; and if it either has degrees and at most this deficit, or allows over so
     * many absent cells in a slice, which leaves the graph next to no bound. */
    DENSE_LEAST_VERTICES = 64,
    DENSE_SPARSEST = 16,
    DENSE_SMALL_DEFICIT = 6,
    DENSE_LARGE_EPSILON = 16,
    /* Each step on a dense tensor reads all labels of a dimension with a gap, so a longer series
     * is cut first. */
    LONG_SERIES = 256,
    /* With finer degrees than hundredths, few small nodes could count their noise in 16 bits. */
    FINEST_FOR_16_BITS = 100
};

/* ---- Where to branch (search/branching.h). Costs are logarithms of numbers of branches. All by
 * hand. ---- */

/* Following runs has its own overhead, so it must save this much: a factor of about 50. */
static const float RUN_ADVANTAGE = 4;
/* Puts a dimension that has met its deficit after those that have a moderate one. */
static const float NO_DEFICIT_COST = 40;
/* A deficit under one part in SLIGHT_DEFICIT of the chosen elements adds little to the bounds. One
 * over LONG_DEFICIT is met too deep down to prune, and each further element costs LONG_STEP_COST.
 */
enum { SLIGHT_DEFICIT = 8, LONG_DEFICIT = 8 };
static const float LONG_STEP_COST = 4;
/* Divides the cost of twins. Their elements count in two dimensions, so bounds tighten faster. */
static const float TWIN_DISCOUNT = 5;

/* ---- The shared search ---- */

enum {
    /* One exclusion changes little, so a node is refined again only once its children have cost
     * this many times its last refinement. By hand. */
    WORK_PER_REFINEMENT = 20,
    /* A goal that takes less work than this is tested at every node. Reasoned: one on sizes alone
     * takes about a tenth of it. */
    CHEAP_GOAL_WORK = 2000,
    /* The work that a task does before it shares any. Reasoned: about the time to wake a thread. */
    HANDOVER_WORK = 50000,
    /* What a task takes to copy, peel and compact each of the root's cells. By hand: on a tall
     * tensor of two million cells, it halved the time on two threads. */
    TASK_WORK_PER_CELL = 25,
    /* With fewer children left, giving them all away splits the work about as well. By hand. */
    LEAST_TO_HALVE = 4,
    /* Between two reports of work. Reasoned: a stop is then noticed within a millisecond or so. */
    CELLS_PER_REPORT = 1 << 16,
    VECTORS_PER_REPORT = 1 << 14,
    /* Quicksort leaves runs of this many to insertion sort. The customary value. */
    INSERTION_SORT_LENGTH = 16,
    /* A larger top_k is not used to prune. Reasoned: each worker's heap would pass 128 MB. */
    MOST_RANKED = 1 << 24,
    /* Each node is compared with every point kept, so a large skyline prunes by a part of itself.
     * By hand. */
    MOST_SKYLINE_POINTS = 1 << 10
};

/* ---- Sparse cells. By hand, unless stated. ---- */

enum {
    /* Peeling goes on while a pass removes one cell in WORTH_A_PASS, or a round around one element
     * one fibre in WORTH_A_ROUND. Reasoned: any fixed share makes the total cost linear. */
    WORTH_A_PASS = 16,
    WORTH_A_ROUND = 8,
    /* Peeling and the query's limits take turns. Later turns seldom drop enough to pay. */
    MOST_PEEL_ROUNDS = 3,
    /* A thread's part of the cells must be worth waking it for, and worth its own table of sums. */
    CELLS_PER_THREAD = 1 << 18,
    CELLS_PER_SUM = 2,
    /* Each thread that fills a part of an index reads all the cells, so more would gain little. */
    INDEX_MOST_THREADS = 8,
    /* Cells that go through each step together. Reasoned: they stay in the nearest cache. */
    PEEL_BLOCK = 1024,
    INDEX_BLOCK = 256,
    /* With up to so many entries for each cell, a table of all possible fibres beats hashing. */
    FIBRE_TABLE_PER_CELL = 3,
    /* How far ahead memory is fetched. More might be evicted before it is read. */
    PREFETCHED_PARTNERS = 32,
    PREFETCHED_FIBRES = 16,
    /* A path down the tree holds at most MOST_HELD times the root's cells, and ALWAYS_HELD more.
     * Deeper nodes become tasks. Reasoned: memory must follow the rows. */
    MOST_HELD = 3,
    ALWAYS_HELD = 1 << 22
};

enum {
    /* The warm start stops at this much work, and this much more for each cell. Reasoned: it is
     * about what peeling the cells costs anyway. Measured: twice as much gained nothing on 18
     * queries for the largest groups of eight graphs. */
    WARM_START_WORK = 500000,
    WARM_START_WORK_PER_CELL = 2,
    /* One round thins out about one part in so many of the data, at most. Measured on the same
     * queries: with no limit it lost the best group of one graph, and at 8 it was a twentieth
     * slower. The limit on a slice's sum is sought in steps of one part in WARM_START_STEP. */
    WARM_START_MOST_THINNED = 5,
    WARM_START_STEP = 8,
    /* Links are peeled with a row of bits for each vertex. Reasoned: past 256 words in a row, that
     * costs more for each link than making the children that it would save. */
    TRUSS_MOST_VERTICES = 16384,
    /* So it does if the rows take over this much for each cell. Measured on nine queries of five
     * graphs: at 64, three were a tenth to a third slower, and one a fifth faster. */
    TRUSS_BYTES_PER_CELL = 16
};

/* ---- Tiles, the graph and bitsets. By hand. ---- */

/* Renumbering costs a few times more than reading, so it must leave at most this part. */
static const double TILES_PACKED_PART = 0.75, GRAPH_PACKED_PART = 0.7;

enum {
    /* Fewer excluded items are read about as fast as the equal ones among them could be found. */
    TILES_MANY_EXCLUDED = 32,
    /* The table that finds them has two to this power slots. */
    TILES_SLOT_BITS = 8,
    /* Rows that are tested with no branch among them, so that they go in vectors. */
    TILES_ROWS_AT_ONCE = 32,
    /* With fewer open vertices, a subtree is over before renumbering has paid. */
    GRAPH_OPEN_TO_PACK = 6,
    /* The most vertices that have code of their own. Their loads then fit in the registers. */
    GRAPH_MOST_UNROLLED = 128,
    /* For the progress bar alone: a child is taken to be this part of what its parent has left. */
    TYPICAL_CHILDREN = 4,
    /* A frame tries so many pivots, and sorts its branches if they are more than so many. Measured
     * on ten Boolean tensors: 1 and 99, or 8 and 2, were about a tenth slower. */
    BITSETS_PIVOTS = 3,
    BITSETS_UNSORTED = 8,
    /* A sweep over time is declined if one time has more starts of links than the first number plus
     * one in so many of all, or if a link has more common neighbours than the last. Reasoned. */
    SWEEP_FEW_STARTS = 1000,
    SWEEP_LEAST_STEPS = 8,
    SWEEP_MOST_NEIGHBOURS = 128
};

/* ---- Dense tensors. By hand, unless stated. ---- */

/* Compacting must shrink the tensor by this factor, and follow this much work for each vector. */
static const double DENSE_LEAST_SHRINK = 1.3, DENSE_WORK_PER_COPY = 3;

enum {
    /* A small node has at most so many live elements, and at most this logarithm of the ways to
     * meet its deficits: the second from four dimensions on, where counters cost more. */
    SMALL_ELEMENTS = 48,
    SMALL_LOG_WAYS = 11,
    SMALL_LOG_WAYS_DEEP = 6,
    /* With fewer open elements, trying each costs less than examining the span. */
    SMALL_OPEN_TO_EXAMINE = 3,
    /* Keeping the k smallest rows sorted costs 2k steps a row. Past this k, a few bisections cost
     * less. WITH_CONSTANT has a case for each k up to it. */
    MOST_KEPT_SORTED = 6,
    BISECTIONS = 4,
    /* Reasoned: with a deficit of 2, so many rows fill 12 of 16 vector registers. */
    BOUND_ROWS_AT_ONCE = 4,
    /* Cells that go through each step together, so that the steps vectorize. */
    DENSE_FILL_BLOCK = 512
};

#endif
