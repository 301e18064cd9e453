#include "runtime/memory.h"

#include "runtime/miner.h"

#include <stdatomic.h>
#include <string.h>

struct pt_block {
    pt_block *below;
    size_t bytes;
};

#ifdef PT_SANITIZED
/* One exact block for each take, so that the sanitizer sees overruns and use after release. */
enum { FIRST_BLOCK = 0, SECOND_BLOCK = 0, BLOCK_UNIT = 1, LARGEST_SPARE = 0 };
#else
enum {
    FIRST_BLOCK = 96 << 10,   /* under the size from which malloc maps fresh pages for each call */
    SECOND_BLOCK = 256 << 10, /* touching more in small pages costs more than one huge page */
    BLOCK_UNIT = PT_HUGE_PAGE,
    LARGEST_SPARE = 64 << 20 /* larger blocks go back to the system at once */
};
#endif

static _Atomic int64_t until_failure, live;

void pt_fail_allocation(int64_t nth) {
    until_failure = nth;
}

int64_t pt_live_allocations(void) {
    return live;
}

void *pt_allocate(size_t bytes) {
    if (until_failure > 0 && --until_failure == 0)
        return NULL;
    void *memory = pt_take_block(bytes ? bytes : 1);
    if (memory)
        live++;
    return memory;
}

void *pt_allocate_zeros(size_t bytes) {
    void *memory = pt_allocate(bytes);
    return memory ? memset(memory, 0, bytes) : NULL;
}

void pt_free(void *memory) {
    if (memory)
        live--;
    pt_return_block(memory);
}

static void free_spares(pt_arena *arena) {
    while (arena->spare) {
        pt_block *block = arena->spare;
        arena->spare = block->below;
        pt_free(block);
    }
}

static pt_block *find_block(pt_arena *arena, size_t bytes) {
    for (pt_block **link = &arena->spare; *link; link = &(*link)->below) {
        pt_block *block = *link;
        if (block->bytes >= bytes) {
            *link = block->below;
            return block;
        }
    }
    free_spares(arena);
    const pt_block *top = arena->top.block;
    if (!top && bytes <= FIRST_BLOCK)
        bytes = FIRST_BLOCK;
    else if ((!top || !top->below) && bytes <= SECOND_BLOCK)
        bytes = SECOND_BLOCK;
    else
        bytes = (PT_ALIGNMENT + bytes + BLOCK_UNIT - 1) / BLOCK_UNIT * BLOCK_UNIT - PT_ALIGNMENT;
    pt_block *block = pt_allocate(PT_ALIGNMENT + bytes);
    if (!block)
        pt_fail(arena->owner, PT_NO_MEMORY, 0);
    block->bytes = bytes;
    return block;
}

void *pt_arena_take_block(pt_arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (PT_PRODUCT_OVERFLOWS(count, size, &bytes) || bytes > SIZE_MAX / 2)
        pt_fail(arena->owner, PT_NO_MEMORY, 0);
    pt_block *block = find_block(arena, bytes);
    block->below = arena->top.block;
    char *memory = (char *)block + PT_ALIGNMENT;
    size_t used = (bytes + PT_ALIGNMENT - 1) & ~(size_t)(PT_ALIGNMENT - 1);
    size_t usable = block->bytes & ~(size_t)(PT_ALIGNMENT - 1);
    arena->top = (pt_mark){block, memory + (used < usable ? used : usable), memory + usable};
    return memory;
}

void *pt_arena_take_zeros(pt_arena *arena, size_t count, size_t size) {
    enum { STRIDE = 16 << 20 };
    char *memory = pt_arena_take(arena, count, size);
    /* First touching gigabytes takes seconds, so a stop must be noticed on the way. */
    size_t done = 0;
    for (; count * size - done > STRIDE; done += STRIDE) {
        memset(memory + done, 0, STRIDE);
        pt_tick(arena->owner, STRIDE / 8);
    }
    memset(memory + done, 0, count * size - done);
    return memory;
}

void pt_arena_drop_blocks(pt_arena *arena, const pt_block *kept) {
    while (arena->top.block != kept) {
        pt_block *block = arena->top.block;
        arena->top.block = block->below;
        if (block->bytes > LARGEST_SPARE) {
            pt_free(block);
        } else {
            block->below = arena->spare;
            arena->spare = block;
        }
    }
}

void pt_arena_clear(pt_arena *arena) {
    pt_arena_release(arena, (pt_mark){0});
    free_spares(arena);
}
