/* The tuning numbers of the search for subgroups. None of them changes an answer. */
#ifndef PT_SUBGROUPS_TUNING_H
#define PT_SUBGROUPS_TUNING_H

enum {
    /* A node sorts its rows by an attribute that has more codes than this for each of them, since
     * a histogram would be nearly empty. On a shop's receipts, 4 was a little faster than 1 or 16.
     */
    SG_MOST_CODES_PER_ROW = 4,
    /* A node with at least so many rows takes its last two conditions from grids. That halves the
     * time on a million rows, but on nodes of 300 rows, clearing the grids made it thrice as long.
     */
    SG_LEAST_GRIDDED_ROWS = 1024,
    /* The most codes of a nominal attribute in a grid. With 20 such attributes, a grid then stays
     * within the second cache. */
    SG_MOST_GRIDDED_CODES = 32,
    /* Grids that one pass over a node's rows fills. More save reads from main memory, and cost each
     * worker memory. On 20 columns, 16 was about a tenth faster than 8. */
    SG_GRIDS_AT_ONCE = 16,
    /* Fewer are filled if their number times the slots of the grid that they refine would pass
     * this. With ten codes to an attribute, a batch then takes about 11 MB. */
    SG_BATCH_SLOTS = 1 << 15,
    /* A node shares its branches among workers if its rows times its attributes reach this: tens
     * of microseconds of work, against about one for the locks of a parallel loop. */
    SG_LEAST_SHARED_CELLS = 1 << 14,
    /* A node's rows lie scattered, so each is fetched this many rows early, which covers the wait
     * for main memory. */
    SG_ROWS_AHEAD = 16,
    /* Rows between two reports of work: under a millisecond even with hundreds of attributes, and
     * with dozens, few enough to stay in the second cache. */
    SG_BLOCK_ROWS = 1024
};

#endif
