/* A parallel radix sort on successive 64-bit keys.
 *
 * Entries that tie on one key are sorted on the next, so an item is read only as far as it takes to
 * tell it from the others.
 */
#ifndef PT_SORT_H
#define PT_SORT_H

#include "runtime/miner.h"

typedef struct {
    uint64_t key;
    const void *item;
} pt_entry;

/* A `place` says, in the order's own terms, where in an item its key starts. The first is 0. */
typedef struct pt_order pt_order;
struct pt_order {
    /* Gives entries that agree before this place their keys at it. */
    void (*set_keys)(const pt_order *order, pt_entry *entries, int64_t n, uint64_t place);
    /* For entries that tie at a place, moves on to the next. False if they are equal. */
    bool (*advance)(pt_worker *worker, const pt_order *order, const pt_entry *entries, int64_t n,
                    uint64_t *place);
};

/* Sorts entries that have their first keys. An order with no `advance` has no other keys. */
void pt_sort(pt_worker *leader, const pt_order *order, pt_entry *entries, int64_t n);

#endif
