/* The one hash function of the kernel's tables. No result depends on it. */
#ifndef PT_HASH_H
#define PT_HASH_H

#include <stdint.h>

/* Adds a word to a hash, which may start at 0. This is Fibonacci hashing (Knuth), followed by a
 * shift that lets the well-mixed high bits reach the low ones, and so the next product. For a given
 * `hash` it is one to one. A table should take its slot from the high bits. */
static inline uint64_t pt_mix(uint64_t hash, uint64_t word) {
    hash = (hash + word + 1) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}

/* Two words at once, for a cache: neither product waits for the other. */
static inline uint64_t pt_mix_two(uint64_t first, uint64_t second) {
    return first * 0x9e3779b97f4a7c15 + second * 0xd6e8feb86659fd93;
}

/* Two rounds, after which every bit of the word affects all of the high half. For keys that users
 * choose, which may differ in their high bits alone. */
static inline uint64_t pt_hash(uint64_t word) {
    return pt_mix(pt_mix(0, word), 0);
}

#endif
