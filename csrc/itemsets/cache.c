#include "itemsets/cache.h"

#include "runtime/parallel.h"

static size_t table_words(size_t n_blocks, int key_words) {
    return (n_blocks + PT_CACHE_PROBES) * pt_block_words(key_words);
}

pt_count_cache pt_new_cache(pt_worker *worker, pt_arena *arena, size_t bytes, int key_words,
                            bool shared) {
    size_t n_blocks = bytes / 8 / pt_block_words(key_words) + 1;
    size_t n_words = table_words(n_blocks, key_words);
    if (shared)
        return (pt_count_cache){pt_zeros_by_all(worker, arena, n_words, 8), (uint32_t)n_blocks,
                                key_words, 0, 0};
    /* Memory that is taken but never touched costs nothing. */
    int n_growths = 0;
    for (; n_blocks > PT_FIRST_CACHE_BLOCKS; n_growths++)
        n_words += table_words(n_blocks /= PT_CACHE_GROWTH, key_words);
    void *words = PT_TAKE(arena, uint64_t, n_words);
    return (pt_count_cache){memset(words, 0, 8 * table_words(n_blocks, key_words)),
                            (uint32_t)n_blocks, key_words, n_growths, 0};
}

/* Writes into an empty slot if there is one, and else into the one that was written least often. */
static void store(pt_count_cache cache, const pt_cache_key *key, uint64_t count) {
    _Atomic uint64_t *slot = key->home;
    uint64_t head = atomic_load_explicit(slot, memory_order_relaxed);
    for (size_t probe = 1; probe < PT_CACHE_PROBES && head; probe++) {
        _Atomic uint64_t *other = key->home + probe * pt_block_words(cache.key_words);
        uint64_t other_head = atomic_load_explicit(other, memory_order_relaxed);
        if ((uint16_t)other_head < (uint16_t)head) {
            slot = other;
            head = other_head;
        }
    }
    /* A version never comes round again, so a reader cannot miss a write. */
    uint64_t version = (uint16_t)head;
    if (count >> (64 - PT_VERSION_BITS) || version % 2 || version == UINT16_MAX - 1 ||
        !atomic_compare_exchange_strong(slot, &head, head + 1))
        return;
    for (int w = 0; w < cache.key_words; w++)
        atomic_store_explicit(slot + 1 + w, key->words[w], memory_order_release);
    atomic_store_explicit(slot, count << PT_VERSION_BITS | (version + 2), memory_order_release);
}

static void grow(pt_worker *worker, pt_count_cache *cache) {
    _Atomic uint64_t *slot = cache->words;
    cache->words += table_words(cache->n_blocks, cache->key_words);
    cache->n_blocks *= PT_CACHE_GROWTH;
    cache->n_growths--;
    memset((void *)cache->words, 0, 8 * table_words(cache->n_blocks, cache->key_words));
    for (pt_cache_key key; slot < cache->words; slot += 1 + cache->key_words) {
        if (!*slot)
            continue;
        for (int w = 0; w < cache->key_words; w++)
            key.words[w] = slot[1 + w];
        pt_locate_key(*cache, &key);
        store(*cache, &key, *slot >> PT_VERSION_BITS);
        pt_tick(worker, 30);
    }
}

void pt_cache_count(pt_worker *worker, pt_count_cache *cache, const pt_cache_key *key,
                    int64_t count) {
    store(*cache, key, (uint64_t)count);
    if (cache->n_growths && ++cache->n_added > cache->n_blocks * PT_CACHE_BLOCK_SLOTS / 3)
        grow(worker, cache);
}
