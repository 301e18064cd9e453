/* A binary heap in an array, with the worst element on top: the usual way to keep the k best.
 *
 * These functions are inlined, so that the element's size and the comparison become constants.
 */
#ifndef PT_HEAP_H
#define PT_HEAP_H

#include "runtime/platform.h"

#include <string.h>

typedef struct {
    size_t size; /* of an element, in bytes */
    bool (*is_worse)(const void *a, const void *b, const void *context);
    const void *context;
} pt_heap_order;

/* Adds an element to a heap of n that has room for it. `added` must lie outside the array. */
PT_INLINE void pt_heap_push(pt_heap_order order, void *heap, size_t n, const void *added) {
    char *at = heap;
    for (; n && order.is_worse(added, at + (n - 1) / 2 * order.size, order.context);
         n = (n - 1) / 2)
        memcpy(at + n * order.size, at + (n - 1) / 2 * order.size, order.size);
    memcpy(at + n * order.size, added, order.size);
}

/* Puts an element in the place of the top of a heap of n. `added` must lie outside the array. */
PT_INLINE void pt_heap_replace_top(pt_heap_order order, void *heap, size_t n, const void *added) {
    char *at = heap;
    size_t hole = 0;
    for (size_t child; (child = 2 * hole + 1) < n; hole = child) {
        const char *left = at + child * order.size;
        child += child + 1 < n && order.is_worse(left + order.size, left, order.context);
        if (!order.is_worse(at + child * order.size, added, order.context))
            break;
        memcpy(at + hole * order.size, at + child * order.size, order.size);
    }
    memcpy(at + hole * order.size, added, order.size);
}

/* Keeps the k best elements offered, of which there are *n so far. Once there are k, the top is the
 * k-th best. */
PT_INLINE void pt_heap_offer(pt_heap_order order, void *heap, int64_t *n, int64_t k,
                             const void *offered) {
    if (*n < k)
        pt_heap_push(order, heap, (size_t)(*n)++, offered);
    else if (order.is_worse(heap, offered, order.context))
        pt_heap_replace_top(order, heap, (size_t)k, offered);
}

#endif
