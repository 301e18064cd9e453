/* All that differs between compilers and systems: builtins, attributes and system calls. */
#ifndef PT_PLATFORM_H
#define PT_PLATFORM_H

#include <assert.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#ifdef _WIN32
#include <malloc.h>
#else
#include <sys/mman.h>
#endif
#ifdef __linux__
#include <malloc.h>
#endif

/* ---- The compiler ---- */

#define PT_INLINE __attribute__((always_inline)) static inline
#define PT_NOINLINE __attribute__((noinline))
#define PT_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define PT_VECTOR __attribute__((vector_size(PT_VECTOR_BYTES), may_alias))
#define PT_UNALIGNED_VECTOR __attribute__((vector_size(PT_VECTOR_BYTES), aligned(8), may_alias))
#define PT_PRODUCT_OVERFLOWS(a, b, product) __builtin_mul_overflow(a, b, product)
#define PT_CPU_HAS(feature) __builtin_cpu_supports(feature)

/* Put between an AVX-512 comparison and the widening of its mask. GCC 12 fuses the two, and if it
 * then spills the result, leaves the upper bits as they were on the stack. */
#define PT_SETTLE_MASK(mask) __asm__("" : "+k"(mask))

PT_INLINE int pt_count_bits(uint64_t bits) {
    return __builtin_popcountll(bits);
}

/* These three need a bit that is set. */
PT_INLINE int pt_lowest_bit(uint64_t bits) {
    return __builtin_ctzll(bits);
}

PT_INLINE int pt_leading_zeros(uint64_t bits) {
    return __builtin_clzll(bits);
}

PT_INLINE int pt_leading_zeros32(uint32_t bits) {
    return __builtin_clz(bits);
}

PT_INLINE uint32_t pt_swap_bytes(uint32_t bits) {
    return __builtin_bswap32(bits);
}

PT_INLINE void pt_prefetch(const void *address) {
    __builtin_prefetch(address);
}

/* ---- The system ---- */

/* Seconds, on a clock that never goes back. */
static inline double pt_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* False if the system refuses. */
static inline bool pt_new_thread(pthread_t *thread, size_t stack_bytes, void *(*run)(void *),
                                 void *argument) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes))
        return false;
    bool started = !pthread_attr_setstacksize(&attributes, stack_bytes) &&
                   !pthread_create(thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    return started;
}

enum { PT_HUGE_PAGE = 2 << 20 };

/* NULL on failure. */
static inline void *pt_system_allocate(size_t bytes, size_t alignment) {
#ifdef _WIN32
    return _aligned_malloc(bytes, alignment);
#else
    void *memory;
    bool huge = bytes >= PT_HUGE_PAGE;
    if (posix_memalign(&memory, huge ? PT_HUGE_PAGE : alignment, bytes))
        return NULL;
#ifdef MADV_HUGEPAGE
    if (huge) /* far fewer page faults, and random access stays cheap as tables grow */
        madvise(memory, bytes, MADV_HUGEPAGE);
#endif
    return memory;
#endif
}

/* Lets the system take back the whole huge pages of an allocation, and so their content, if it runs
 * short. Returns their number, or 0 where that cannot be done or would blind a sanitizer. */
static inline size_t pt_offer_huge_pages(void *memory, size_t most) {
#if defined(__linux__) && defined(MADV_FREE) && !defined(PT_SANITIZED)
    size_t n = (uintptr_t)memory % PT_HUGE_PAGE ? 0 : malloc_usable_size(memory) / PT_HUGE_PAGE;
    return n && n <= most && !madvise(memory, n * PT_HUGE_PAGE, MADV_FREE) ? n : 0;
#else
    (void)memory, (void)most;
    return 0;
#endif
}

static inline void pt_system_free(void *memory) {
#ifdef _WIN32
    _aligned_free(memory);
#else
    free(memory);
#endif
}

#endif
