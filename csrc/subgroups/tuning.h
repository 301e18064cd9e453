/* The tuning numbers of the search for subgroups. None of them changes an answer. */
#ifndef PT_SUBGROUPS_TUNING_H
#define PT_SUBGROUPS_TUNING_H

enum {
    /* A node sorts its rows by an attribute that has more codes than this for each of them, since
     * a histogram would be nearly empty. Clearing and reading a histogram's entry costs about a
     * sixteenth of sorting a row. */
    SG_MOST_CODES_PER_ROW = 4,
    /* A node with at least so many rows takes its last two conditions from grids, for attributes
     * with at most so many codes. */
    SG_LEAST_GRIDDED_ROWS = 1024,
    SG_MOST_GRIDDED_CODES = 32,
    /* Grids that are filled in one pass over a node's rows. */
    SG_GRIDS_AT_ONCE = 16,
    /* A node shares its branches among workers if its rows times its attributes reach this: tens
     * of microseconds of work, against about one for the locks of a parallel loop. */
    SG_LEAST_SHARED_CELLS = 1 << 14,
    /* A node's rows lie scattered, so each is fetched this many rows early, which covers the wait
     * for main memory. */
    SG_ROWS_AHEAD = 16,
    /* Rows between two reports of work, and in one item of a parallel loop: under a millisecond
     * even with hundreds of attributes. */
    SG_BLOCK_ROWS = 1024
};

#endif
