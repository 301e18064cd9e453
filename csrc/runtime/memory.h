/* All of the kernel's memory: counted allocations, and arenas built on them. */
#ifndef PT_MEMORY_H
#define PT_MEMORY_H

#include "runtime/platform.h"

enum { PT_ALIGNMENT = 64 }; /* a cache line, and the widest vector */

/* Aligned to PT_ALIGNMENT; NULL on failure. */
void *pt_allocate(size_t bytes);
void *pt_allocate_zeros(size_t bytes);
void pt_free(void *memory);

typedef struct pt_worker pt_worker;
typedef struct pt_block pt_block;

typedef struct {
    pt_block *block;
    char *next, *end;
} pt_mark;

/* A stack of memory. Taking from it never returns NULL: it fails the search of its `owner`. */
typedef struct {
    pt_mark top;
    pt_block *spare;
    pt_worker *owner;
} pt_arena;

void *pt_arena_take_block(pt_arena *arena, size_t count, size_t size);
void pt_arena_drop_blocks(pt_arena *arena, const pt_block *kept);
void *pt_arena_take_zeros(pt_arena *arena, size_t count, size_t size);
/* Returns all of the arena's memory to the system. */
void pt_arena_clear(pt_arena *arena);

static inline void *pt_arena_take(pt_arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (PT_PRODUCT_OVERFLOWS(count, size, &bytes) ||
        bytes >= (uintptr_t)arena->top.end - (uintptr_t)arena->top.next)
        return pt_arena_take_block(arena, count, size);
    void *memory = arena->top.next;
    arena->top.next += (bytes + PT_ALIGNMENT - 1) & ~(size_t)(PT_ALIGNMENT - 1);
    return memory;
}

static inline pt_mark pt_arena_mark(const pt_arena *arena) {
    return arena->top;
}

/* Gives back all that was taken since the mark. */
static inline void pt_arena_release(pt_arena *arena, pt_mark mark) {
    if (arena->top.block != mark.block)
        pt_arena_drop_blocks(arena, mark.block);
    arena->top = mark;
}

#define PT_TAKE(arena, type, count) ((type *)pt_arena_take(arena, (size_t)(count), sizeof(type)))
#define PT_ZEROS(arena, type, count)                                                               \
    ((type *)pt_arena_take_zeros(arena, (size_t)(count), sizeof(type)))

#endif
