#include "summary/search/ranking.h"

#include "summary/tuning.h"

#include <math.h>

uint64_t *sm_sort_entries(pt_arena *arena, uint64_t *entries, int32_t n) {
    if (n < FEW_ENTRIES) {
        for (int32_t i = 1; i < n; i++) {
            uint64_t entry = entries[i];
            int32_t place = i;
            for (; place && entries[place - 1] >> 32 > entry >> 32; place--)
                entries[place] = entries[place - 1];
            entries[place] = entry;
        }
        return entries;
    }
    int32_t counts[4][256] = {{0}};
    for (int32_t i = 0; i < n; i++)
        for (int byte = 0; byte < 4; byte++)
            counts[byte][entries[i] >> (32 + 8 * byte) & 255]++;
    uint64_t *to = PT_TAKE(arena, uint64_t, n);
    for (int byte = 0; byte < 4; byte++) {
        int32_t *next = counts[byte], shift = 32 + 8 * byte;
        if (next[entries[0] >> shift & 255] == n)
            continue;
        for (int32_t digit = 0, start = 0; digit < 256; digit++) {
            int32_t count = next[digit];
            next[digit] = start;
            start += count;
        }
        for (int32_t i = 0; i < n; i++)
            to[next[entries[i] >> shift & 255]++] = entries[i];
        uint64_t *spare = entries;
        entries = to;
        to = spare;
    }
    return entries;
}

/* The chain with the highest sum, when each label brings a bonus too. */
static int32_t free_chain(pt_worker *worker, sm_axis axis, double bonus, int32_t *chain) {
    pt_mark mark = pt_arena_mark(&worker->arena);
    double *sums = PT_TAKE(&worker->arena, double, axis.n); /* of the best chain that ends here */
    int32_t *before = PT_TAKE(&worker->arena, int32_t, axis.n);
    int32_t *queue = PT_TAKE(&worker->arena, int32_t, axis.n); /* in reach, with falling sums */
    int32_t head = 0, tail = 0, best = 0, length = 0;
    for (int32_t i = 0; i < axis.n; i++) {
        while (head < tail && axis.reach[axis.first + queue[head]] < axis.first + i)
            head++;
        before[i] = head < tail && sums[queue[head]] > 0 ? queue[head] : -1;
        sums[i] = axis.priorities[i] + bonus + (before[i] < 0 ? 0 : sums[before[i]]);
        while (head < tail && sums[queue[tail - 1]] <= sums[i])
            tail--;
        queue[tail++] = i;
        best = sums[i] > sums[best] ? i : best;
    }
    for (int32_t i = best; i >= 0; i = before[i])
        length++;
    for (int32_t i = best, place = length; i >= 0; i = before[i])
        chain[--place] = axis.first + i;
    pt_arena_release(&worker->arena, mark);
    pt_tick(worker, 8 * (int64_t)axis.n);
    return length;
}

/* Cuts a chain down to its best run of this length. */
static int32_t best_run(sm_axis axis, int32_t *chain, int32_t n, int32_t length) {
    double change = 0, highest = 0;
    int32_t best = 0;
    for (int32_t start = 1; start + length <= n; start++) {
        change += axis.priorities[chain[start + length - 1] - axis.first] -
                  axis.priorities[chain[start - 1] - axis.first];
        if (change > highest) {
            highest = change;
            best = start;
        }
    }
    memmove(chain, chain + best, (size_t)length * sizeof *chain);
    return length;
}

int32_t sm_best_chain(pt_worker *worker, sm_axis axis, int32_t fewest, int32_t most,
                      int32_t *chain) {
    assert(axis.n > 0 && 0 < fewest && fewest <= most);
    int32_t n = free_chain(worker, axis, 0, chain);
    if (fewest <= n && n <= most)
        return n;
    /* Look for the lowest bonus that gives enough labels. At the highest, only length counts. */
    int32_t length = n < fewest ? fewest : most;
    double widest = 1;
    for (int32_t i = 0; i < axis.n; i++)
        widest = fmax(widest, fabs(axis.priorities[i]));
    double low = n < fewest ? 0 : -widest, high = n < fewest ? widest : 0;
    while (n < fewest && free_chain(worker, axis, high, chain) < length) {
        if (high > 2 * widest * axis.n)
            return 0;
        high *= 4;
    }
    for (int step = 0; step < BISECTIONS; step++) {
        double middle = (low + high) / 2;
        *(free_chain(worker, axis, middle, chain) < length ? &low : &high) = middle;
    }
    return best_run(axis, chain, free_chain(worker, axis, high, chain), length);
}
