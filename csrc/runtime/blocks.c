/* Large blocks, of which some are kept for reuse once they are freed.
 *
 * The system must find and clear each fresh page, which can cost as much as a short search. One
 * step of a query mostly needs what the step or the query before has just let go. The system may
 * take the pages of a kept block back whenever it runs short.
 */
#include "runtime/api.h"
#include "runtime/memory.h"

#include <stdatomic.h>

enum { N_SLOTS = 128, MOST_KEPT = (256 << 20) / PT_HUGE_PAGE, LARGEST_KEPT = MOST_KEPT / 4 };

/* A block's address plus its number of huge pages, or 0. A lock could be left held by a fork. */
static _Atomic uintptr_t slots[N_SLOTS];
static _Atomic size_t n_kept, next_slot;

static void *unpack(uintptr_t entry) {
    n_kept -= entry % PT_HUGE_PAGE;
    return (void *)(entry - entry % PT_HUGE_PAGE);
}

/* Kept blocks count against a limit on the address space, so they go before anything fails. */
static void *allocate(size_t bytes) {
    void *block = pt_system_allocate(bytes, PT_ALIGNMENT);
    for (size_t i = 0; !block && i < N_SLOTS; i++)
        pt_system_free(unpack(atomic_exchange(&slots[i], 0)));
    return block ? block : pt_system_allocate(bytes, PT_ALIGNMENT);
}

void *pt_take_block(size_t bytes) {
    size_t n_pages = bytes / PT_HUGE_PAGE + (bytes % PT_HUGE_PAGE != 0);
    if (bytes < PT_HUGE_PAGE / 2 || n_pages > LARGEST_KEPT)
        return allocate(bytes);
    /* The block may be held for long, as part of a result, so it must not be much too large. */
    for (size_t wanted = n_pages; wanted <= n_pages + n_pages / 4; wanted++)
        for (size_t i = 0; i < N_SLOTS; i++) {
            uintptr_t entry = slots[i];
            if (entry % PT_HUGE_PAGE == wanted &&
                atomic_compare_exchange_strong(&slots[i], &entry, 0))
                return unpack(entry);
        }
    return allocate(n_pages * PT_HUGE_PAGE);
}

void pt_return_block(void *block) {
    size_t n_pages = pt_offer_huge_pages(block, LARGEST_KEPT);
    if (!n_pages) {
        pt_system_free(block);
        return;
    }
    /* The slots are a ring, so the blocks that have waited longest make room. */
    size_t own = next_slot++;
    n_kept += n_pages;
    pt_system_free(unpack(atomic_exchange(&slots[own % N_SLOTS], (uintptr_t)block + n_pages)));
    for (size_t i = 1; i < N_SLOTS && n_kept > MOST_KEPT; i++)
        pt_system_free(unpack(atomic_exchange(&slots[(own + i) % N_SLOTS], 0)));
}
