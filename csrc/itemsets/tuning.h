/* The tuning numbers of the itemset and rule search. None of them can change an answer.
 *
 * Each says how it was chosen. "Timed" means that other values were tried on the benchmarks, on one
 * x86-64 machine. "Reasoned" means that it follows from the remark beside it, and was not varied.
 */
#ifndef PT_ITEMSETS_TUNING_H
#define PT_ITEMSETS_TUNING_H

/* ---- The index ---- */

enum {
    /* An item that is at one point in so many is dense: its bitmap is then no larger than its list
     * of 32-bit points. Reasoned. */
    PT_DENSE_FROM = 32,
    /* Sparse items get bitmaps too, from the most frequent down, within this many words for each
     * cell, which is about what a listed cell takes. Reasoned. */
    PT_BITMAP_WORDS_PER_CELL = 2,
    /* If those cannot cover all items, one in so many is drawn. Tuned; measurements not kept. */
    PT_SPARSE_BITMAPS_DIVISOR = 4,
    /* An item's unknown points are compared with those of so many others, to share one set. The
     * bins of a measurement have like counts, and so tend to be near in rank. Tuned; measurements
     * not kept. */
    PT_UNKNOWNS_COMPARED = 16,
    /* The radix sort's digit, whose counters fit the first cache. Reasoned. */
    PT_DIGIT_BITS = 11,
    /* Bitmaps are intersected so many words at a time, to stay in the first cache. Reasoned. */
    PT_BLOCK_WORDS = 512
};

/* Nanoseconds that decide if a log's runs are only drawn as bitmaps, or listed too. Tuned;
 * measurements not kept. */
static const double PT_NS_PER_WORD_DRAWN = 3, PT_NS_PER_WORD_COUNTED = 0.25;
static const double PT_NS_PER_CELL_LISTED = 25, PT_NS_PER_PAIR_OF_CELLS = 1;

/* ---- A node's data ---- */

enum {
    /* With at most so many items, an itemset is a bitmap of two words, which is no longer than a
     * usual list, and sorts faster. Reasoned. */
    PT_FEW_ITEMS = 128,
    /* Each worker has a counter for every extended item, if they are at most the first number plus
     * the second for each row, so that they never outweigh the index. Reasoned. */
    PT_LEAST_TALLY = 1 << 16,
    PT_TALLY_PER_ROW = 4,
    /* Baskets are copied so many items at a time. Most are no longer, so the loop's end is well
     * predicted. Tuned; measurements not kept. */
    PT_RANKS_AT_ONCE = 16,
    /* A basket is fetched so many baskets ahead, which covers the wait for memory. Tuned;
       measurements not kept. */
    PT_PREFETCH_DISTANCE = 16,
    /* Lists are processed so many entries at a time, within the first cache. Reasoned. */
    PT_BLOCK_ENTRIES = 1024,
    /* Costs in words of a bitmap that are read in sequence: one that is picked out, and a key that
     * is looked up. Then the counters that are zeroed in the time of one at random. Tuned;
     * measurements not kept. */
    PT_PICKED_WORD_COST = 4,
    PT_KEY_COST = 16,
    PT_CLEARED_AT_ONCE = 16,
    /* Dominated candidates are sought among so many open ones or more, with up to so many anchors
     * for each. Timed at 8 and 16, and at 1 and 4, which differed little. */
    PT_LEAST_WIDE = 8,
    PT_WIDE_ANCHORS_EACH = 3,
    /* Columns are drawn for that unless lists would be this many times faster if no candidate were
     * dominated. Timed at 4, 10 and 25. */
    PT_WIDE_PREFERENCE = 4,
    /* Up to here, insertion is the fastest sort. The usual figure; not timed. */
    PT_FEW_TO_SORT = 16
};

/* Nanoseconds that decide if a node keeps lists or bitsets. Tuned; measurements not kept. */
static const double PT_NS_PER_PAIR_LISTED = 4, PT_NS_PER_ENTRY = 10, PT_NS_PER_LIST = 100;
static const double PT_NS_PER_PAIR_TRIED = 3, PT_NS_PER_BIT = 1.0 / 256;

/* Packing a column costs as much as counting it so often, and must save at least this share of its
 * words, since less is lost again in rounding to whole vectors. A branch counts a column about so
 * often, if it has levels below it and if not. The first was timed from 3 to 30, and mattered
 * little. */
static const double PT_COUNTS_PER_PACKING = 15, PT_LEAST_PACKING_SAVES = 0.25;
static const double PT_COUNTS_PER_DEEP_BRANCH = 1.5, PT_COUNTS_PER_SHALLOW_BRANCH = 0.4;

/* ---- The caches of counts ---- */

enum {
    /* At most so many bytes for each cell, and in all. A count that is not found costs a pass over
     * the data, so larger data deserve a larger cache. Timed at 24 and 48 bytes. */
    PT_CACHE_BYTES_PER_CELL = 48,
    PT_MOST_CACHE_BYTES = 64 << 20,
    /* A table starts with at most so many blocks, and grows by this factor whenever it is a third
     * full, so that a small search touches little memory. Reasoned. */
    PT_FIRST_CACHE_BLOCKS = 64,
    PT_CACHE_GROWTH = 4,
    /* A block holds the combinations of the four most frequent items. Timed against no blocks. */
    PT_CACHE_BLOCK_SLOTS = 16,
    /* Slots tried for a key. At half full, under 1% of the keys find all of them taken. Reasoned.
     */
    PT_CACHE_PROBES = 8,
    /* A key that is a list has room for so many terms; few rules have more. Reasoned. */
    PT_CACHED_TERMS = 16,
    /* The cache of counts by stratum serves up to so many strata, since with more, most of a side's
     * counts are 0 and a list is shorter. It holds so many sides. Reasoned. */
    PT_MOST_CACHED_STRATA = 256,
    PT_MOST_CACHED_SIDES = 1 << 14
};

/* ---- Limits on a search. All are reasoned. ---- */

enum {
    /* Each worker reserves a heap for top_k. Past this k, the answer itself is most of the work. */
    PT_MOST_RANKED = 1 << 24,
    /* More ties for the last place in top_k are refused. Ordering them takes about a second. */
    PT_MOST_TIES = 1000000,
    /* Nodes spent on raising a first threshold that is of some use already: some tens of
     * milliseconds, in which only one thread works. */
    PT_FIRST_THRESHOLD_NODES = 50000,
    /* The subsets of so many candidates cannot fill the memory, so their size is not worked out. */
    PT_FEW_CANDIDATES = 16,
    /* A search for rules looks for hopeless subtrees after so many splits for each cell. Looking
     * costs about a pass over the cells, which is then a small share of the time so far. */
    PT_PREVIEW_SPLITS_PER_CELL = 8
};

#endif
