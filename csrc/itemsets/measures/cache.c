#include "itemsets/measures/cache.h"

/* The last growths are one step, into the shared table. */
enum { SHARED_GROWTHS = 2 };

static size_t table_words(size_t n_blocks, int key_words) {
    return (n_blocks + PT_CACHE_PROBES) * pt_block_words(key_words);
}

static size_t most_words(int64_t n_cells) {
    int64_t bytes = PT_CACHE_BYTES_PER_CELL * n_cells;
    return (size_t)(bytes < PT_MOST_CACHE_BYTES ? bytes : PT_MOST_CACHE_BYTES) / 8;
}

/* Memory that is taken but never touched costs nothing, so all tables are taken at the start. */
pt_shared_table *pt_new_shared_table(pt_worker *worker, int64_t n_cells) {
    pt_shared_table *shared = PT_ZEROS(&worker->problem->arena, pt_shared_table, 1);
    shared->words = PT_TAKE(&worker->problem->arena, uint64_t,
                            most_words(n_cells) + table_words(1, PT_MOST_KEY_WORDS));
    return shared;
}

pt_count_cache pt_new_cache(pt_worker *worker, int64_t n_cells, int key_words,
                            pt_shared_table *shared) {
    size_t n_blocks = most_words(n_cells) / pt_block_words(key_words) + 1, n_words = 0;
    int n_growths = 0;
    for (; n_blocks > PT_FIRST_CACHE_BLOCKS; n_blocks /= PT_CACHE_GROWTH, n_growths++)
        n_words += shared && n_growths < SHARED_GROWTHS ? 0 : table_words(n_blocks, key_words);
    size_t first_words = table_words(n_blocks, key_words);
    void *words = PT_TAKE(&worker->arena, uint64_t, first_words + n_words);
    return (pt_count_cache){
        memset(words, 0, 8 * first_words), (uint32_t)n_blocks, key_words, n_growths, 0, shared};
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

static void move_to_shared_table(pt_worker *worker, pt_count_cache *cache) {
    for (; cache->n_growths; cache->n_growths--)
        cache->n_blocks *= PT_CACHE_GROWTH;
    cache->words = cache->shared->words;
    pthread_mutex_lock(&worker->problem->lock);
    if (!cache->shared->is_cleared)
        memset(cache->shared->words, 0, 8 * table_words(cache->n_blocks, cache->key_words));
    cache->shared->is_cleared = true;
    pthread_mutex_unlock(&worker->problem->lock);
}

static void grow(pt_worker *worker, pt_count_cache *cache) {
    _Atomic uint64_t *slot = cache->words,
                     *end = slot + table_words(cache->n_blocks, cache->key_words);
    if (cache->shared && (cache->n_growths <= SHARED_GROWTHS || cache->shared->is_cleared)) {
        move_to_shared_table(worker, cache);
    } else {
        cache->n_blocks *= PT_CACHE_GROWTH;
        cache->n_growths--;
        cache->words = memset((void *)end, 0, 8 * table_words(cache->n_blocks, cache->key_words));
    }
    for (pt_cache_key key; slot < end; slot += 1 + cache->key_words) {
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
    if (cache->n_growths && (++cache->n_added > cache->n_blocks * PT_CACHE_BLOCK_SLOTS / 3 ||
                             (cache->shared && cache->shared->is_cleared)))
        grow(worker, cache);
}
