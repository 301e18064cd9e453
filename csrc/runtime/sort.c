#include "runtime/sort.h"
#include "runtime/parallel.h"

enum {
    FEW = 24,             /* up to here, insertion beats counting digits */
    IN_CACHE = 1 << 15,   /* entries that one worker sorts, with their copy, within its own cache */
    DIGIT_BITS = 8,       /* for those */
    WIDE_DIGIT_BITS = 10, /* for the rest: more streams of writes than this miss the TLB */
    N_WIDE_DIGITS = 1 << WIDE_DIGIT_BITS,
    GRAIN = 1 << 16, /* entries for each item of a loop, whose counts are then small beside them */
    KEY_WORK = 15,   /* for an entry: making its key, */
    MOVE_WORK = 3    /* and a pass that counts or moves it */
};

/* Entries that agree before `place`. */
typedef struct {
    int64_t start, end;
    uint64_t place;
} run;

/* The shift that brings the highest digit in which keys differ to the bottom. */
static int digit_shift(uint64_t differing, int digit_bits) {
    int shift = 64 - pt_leading_zeros(differing) - digit_bits;
    return shift > 0 ? shift : 0;
}

static uint64_t differing_bits(const pt_entry *entries, int64_t n, uint64_t key) {
    uint64_t differing = 0;
    for (int64_t i = 0; i < n; i++)
        differing |= entries[i].key ^ key;
    return differing;
}

/* ---- One worker, in its cache ---- */

static void insertion_sort(const pt_entry *from, pt_entry *to, int32_t n) {
    for (int32_t i = 0; i < n; i++) {
        pt_entry entry = from[i];
        int32_t j = i;
        for (; j > 0 && to[j - 1].key > entry.key; j--)
            to[j] = to[j - 1];
        to[j] = entry;
    }
}

/* Leaves the entries of `from` in order in `to`, which is either `from` or `other`. */
static void sort_by_key(pt_entry *from, pt_entry *other, pt_entry *to, int32_t n) {
    uint64_t differing = n > FEW ? differing_bits(from, n, from->key) : 0;
    if (!differing) {
        insertion_sort(from, to, n);
        return;
    }
    int digit_bits = n < 1 << DIGIT_BITS ? 32 - pt_leading_zeros32((uint32_t)n) : DIGIT_BITS;
    int shift = digit_shift(differing, digit_bits);
    uint64_t mask = ((uint64_t)1 << digit_bits) - 1;
    int32_t ends[(1 << DIGIT_BITS) + 1];
    memset(ends, 0, (mask + 2) * sizeof *ends);
    for (int32_t i = 0; i < n; i++)
        ends[(from[i].key >> shift & mask) + 1]++;
    for (uint64_t digit = 0; digit < mask; digit++)
        ends[digit + 1] += ends[digit];
    for (int32_t i = 0; i < n; i++)
        other[ends[from[i].key >> shift & mask]++] = from[i];
    /* A stretch of small buckets takes one insertion sort, in which no entry moves far. */
    int32_t done = 0;
    for (int32_t digit = 0, start = 0; start < n; start = ends[digit++]) {
        if (ends[digit] - start <= FEW)
            continue;
        insertion_sort(other + done, to + done, start - done);
        sort_by_key(other + start, from + start, to + start, ends[digit] - start);
        done = ends[digit];
    }
    insertion_sort(other + done, to + done, n - done);
}

static void sort_in_cache(pt_worker *worker, const pt_order *order, pt_entry *entries, int32_t n,
                          uint64_t place) {
    pt_entry *spare = PT_TAKE(&worker->arena, pt_entry, n);
    run *pending = PT_TAKE(&worker->arena, run, n / 2 + 1); /* disjoint, two entries or more each */
    int32_t n_pending = 0;
    for (run at = {0, n, place};;) {
        pt_entry *first = entries + at.start;
        sort_by_key(first, spare, first, (int32_t)(at.end - at.start));
        pt_tick(worker, (KEY_WORK + 4 * MOVE_WORK) * (at.end - at.start));
        for (run tie = at; order->advance && tie.start < at.end; tie.start = tie.end) {
            tie.end = tie.start + 1;
            while (tie.end < at.end && entries[tie.end].key == entries[tie.start].key)
                pt_prefetch(entries[tie.end++].item);
            if (tie.end - tie.start > 1) {
                pt_prefetch(entries[tie.start].item);
                pending[n_pending++] = tie;
            }
        }
        do {
            if (!n_pending)
                return;
            at = pending[--n_pending];
        } while (!order->advance(worker, order, entries + at.start, at.end - at.start, &at.place));
        order->set_keys(order, entries + at.start, at.end - at.start, at.place);
    }
}

/* ---- All workers, on what no cache holds ---- */

/* A run on its way from one of the two arrays to the other. */
typedef struct {
    const pt_order *order;
    pt_entry *from, *other, *result;
    int64_t n;
    uint64_t place;
    _Atomic uint64_t differing;
    int shift;
    int64_t (*next)[N_WIDE_DIGITS]; /* by range and digit: a count, then where its entries go */
    int64_t *starts;                /* by digit */
} split;

static void set_keys(pt_worker *worker, void *context, int64_t start, int64_t end) {
    split *s = context;
    s->order->set_keys(s->order, s->from + start, end - start, s->place);
    pt_tick(worker, KEY_WORK * (end - start));
}

static void compare_keys(pt_worker *worker, void *context, int64_t start, int64_t end) {
    split *s = context;
    atomic_fetch_or(&s->differing, differing_bits(s->from + start, end - start, s->from->key));
    pt_tick(worker, MOVE_WORK * (end - start));
}

static void count_digits(pt_worker *worker, void *context, int64_t start, int64_t end) {
    const split *s = context;
    int64_t *counts = memset(s->next[start / GRAIN], 0, sizeof *s->next);
    int shift = s->shift;
    for (const pt_entry *entry = s->from + start, *last = s->from + end; entry < last; entry++)
        counts[(entry->key >> shift) % N_WIDE_DIGITS]++;
    pt_tick(worker, MOVE_WORK * (end - start));
}

static void scatter(pt_worker *worker, void *context, int64_t start, int64_t end) {
    const split *s = context;
    int64_t *next = s->next[start / GRAIN];
    int shift = s->shift;
    pt_entry *other = s->other;
    for (const pt_entry *entry = s->from + start, *last = s->from + end; entry < last; entry++)
        other[next[(entry->key >> shift) % N_WIDE_DIGITS]++] = *entry;
    pt_tick(worker, MOVE_WORK * (end - start));
}

static void sort_small_bucket(pt_worker *worker, void *context, int32_t digit) {
    const split *s = context;
    int64_t start = s->starts[digit], n = s->starts[digit + 1] - start;
    if (!n || n > IN_CACHE)
        return;
    if (s->other != s->result)
        memcpy(s->result + start, s->other + start, (size_t)n * sizeof(pt_entry));
    sort_in_cache(worker, s->order, s->result + start, (int32_t)n, s->place);
}

/* Moves on to a place at which keys differ. False if the entries are all equal. */
static bool find_difference(pt_worker *leader, split *s) {
    for (;;) {
        pt_for_ranges(leader, compare_keys, s, s->n, GRAIN);
        if (s->differing)
            return true;
        if (!s->order->advance || !s->order->advance(leader, s->order, s->from, s->n, &s->place))
            return false;
        pt_for_ranges(leader, set_keys, s, s->n, GRAIN);
    }
}

static void split_by_digit(pt_worker *leader, split *s) {
    s->shift = digit_shift(s->differing, WIDE_DIGIT_BITS);
    pt_for_ranges(leader, count_digits, s, s->n, GRAIN);
    int64_t total = 0;
    for (int digit = 0; digit < N_WIDE_DIGITS; digit++) {
        s->starts[digit] = total;
        for (int64_t range = 0; range * GRAIN < s->n; range++) {
            int64_t count = s->next[range][digit];
            s->next[range][digit] = total;
            total += count;
        }
    }
    assert(total == s->n);
    s->starts[N_WIDE_DIGITS] = total;
    pt_for_ranges(leader, scatter, s, s->n, GRAIN);
}

void pt_sort(pt_worker *leader, const pt_order *order, pt_entry *entries, int64_t n) {
    pt_arena *arena = &leader->arena;
    pt_mark mark = pt_arena_mark(arena);
    if (n <= IN_CACHE) {
        sort_in_cache(leader, order, entries, (int32_t)n, 0);
        pt_arena_release(arena, mark);
        return;
    }
    pt_entry *arrays[2] = {entries, PT_TAKE(arena, pt_entry, n)};
    void *next = PT_TAKE(arena, int64_t, (n / GRAIN + 1) * N_WIDE_DIGITS);
    int64_t *starts = PT_TAKE(arena, int64_t, N_WIDE_DIGITS + 1);
    typedef struct {
        run at;
        int array;
    } large_run;
    large_run *pending = PT_TAKE(arena, large_run, n / IN_CACHE);
    int64_t n_pending = 0;
    pending[n_pending++] = (large_run){{0, n, 0}, 0};
    while (n_pending) {
        large_run taken = pending[--n_pending];
        int64_t start = taken.at.start;
        split s = {.order = order,
                   .from = arrays[taken.array] + start,
                   .other = arrays[!taken.array] + start,
                   .result = entries + start,
                   .n = taken.at.end - start,
                   .place = taken.at.place,
                   .next = next,
                   .starts = starts};
        if (!find_difference(leader, &s)) {
            memmove(s.result, s.from, (size_t)s.n * sizeof *entries);
            continue;
        }
        split_by_digit(leader, &s);
        pt_for_each(leader, sort_small_bucket, &s, N_WIDE_DIGITS);
        for (int digit = 0; digit < N_WIDE_DIGITS; digit++)
            if (starts[digit + 1] - starts[digit] > IN_CACHE)
                pending[n_pending++] = (large_run){
                    {start + starts[digit], start + starts[digit + 1], s.place}, !taken.array};
    }
    pt_arena_release(arena, mark);
}
