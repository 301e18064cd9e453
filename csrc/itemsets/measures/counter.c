#include "itemsets/measures/counter.h"

#include "runtime/bits.h"

int64_t pt_boxes_in(const pt_events *events, int32_t extent, const int32_t *widths, bool cut) {
    int64_t product = 1;
    for (int d = 0; d < events->n_axes; d++) {
        const pt_axis *axis = &events->axes[d];
        int64_t length = cut ? axis->last[extent] - axis->first[extent] + 1 : axis->length[extent];
        product *= length > widths[d] ? length - widths[d] : 0;
    }
    return product;
}

static int64_t count_boxes(const pt_counter *counter, const int32_t *widths, bool cut) {
    const pt_events *events = counter->index->events;
    int64_t total = 0;
    for (int32_t extent = 0; extent < events->n_extents; extent++)
        total += pt_boxes_in(events, extent, widths, cut);
    pt_tick(counter->worker, 3 * (int64_t)events->n_extents);
    return events->n_extents > 1 ? total : total * events->n_groups;
}

/* Sets `fewest_windows`: the widest box leaves the fewest places, and each unknown point rules out
 * at most one of them for each element of the itemset. */
static void bound_windows(pt_counter *counter, int32_t max_length) {
    const pt_item_index *index = counter->index;
    int32_t spans[PT_MAX_AXES];
    double n_offsets = 1, most = 0, total = 0;
    for (int d = 0; d < index->events->n_axes; d++)
        n_offsets *= 1.0 + (spans[d] = index->events->axes[d].span);
    for (const pt_item *item = index->items; item < index->items + index->n_items; item++)
        if (item->known->unknown) {
            double n_unknown = (double)item->known->unknown->count;
            most = n_unknown > most ? n_unknown : most;
            total += item->shares_known ? 0 : n_unknown;
        }
    double with_unknown =
        most * max_length < total * n_offsets ? most * max_length : total * n_offsets;
    int64_t boxes = count_boxes(counter, spans, false);
    counter->n_at_edges = counter->n_anchors - boxes;
    counter->fewest_windows = with_unknown < (double)boxes ? boxes - (int64_t)with_unknown : 1;
}

/* Chooses the shorter form of key, and returns its words. See `code_of`. */
static int plan_keys(pt_counter *counter, int32_t max_length) {
    const pt_item_index *index = counter->index;
    int64_t n_sets = 1 + (counter->all_known ? 1 : 3) * (int64_t)index->n_items;
    int64_t n_codes = n_sets * (2 * (int64_t)index->n_places - 1);
    int bits = 64 - pt_leading_zeros((uint64_t)n_codes), per_word = 64 / bits;
    int n_terms = max_length < PT_CACHED_TERMS ? max_length + 1 : PT_CACHED_TERMS;
    int n_words = (n_terms + per_word - 1) / per_word;
    n_words = n_words < PT_MOST_KEY_WORDS ? n_words : PT_MOST_KEY_WORDS;
    if (!index->events->n_axes && n_codes <= 64 * n_words) {
        counter->most_terms = INT32_MAX;
        return (int)pt_words_for((size_t)n_codes);
    }
    counter->code_bits = bits;
    counter->codes_per_word = per_word;
    counter->most_terms = n_words * per_word;
    return n_words;
}

pt_counter pt_new_counter(pt_worker *worker, const pt_item_index *index, bool skip_unknown,
                          int32_t max_length, pt_shared_table *shared) {
    pt_counter counter = {.worker = worker,
                          .index = index,
                          .skip_unknown = skip_unknown,
                          .all_known = !index->events->n_axes};
    for (int32_t rank = 0; rank < index->n_items; rank++)
        counter.all_known &= !index->items[rank].known->unknown;
    counter.cache = pt_new_cache(worker, index->n_cells, plan_keys(&counter, max_length), shared);
    counter.n_anchors = count_boxes(&counter, (int32_t[PT_MAX_AXES]){0}, false);
    bound_windows(&counter, max_length);
    return counter;
}

static bool holds(const pt_item_index *index, const pt_point_set *set, int64_t key, int64_t *near) {
    if (set->bits)
        return key >= 0 && pt_has_bit(set->bits, (size_t)key);
    if (set->of_known)
        return (!index->events->n_axes || pt_on_grid(index, key)) &&
               !(set->unknown && holds(index, set->unknown, key, near));
    *near = pt_seek(set->keys, set->count, *near, key);
    return *near < set->count && set->keys[*near] == key;
}

static const pt_term *rarest_of(const pt_conjunction *q) {
    const pt_term *rarest = q->terms;
    for (int i = 1; i < q->n_present; i++)
        if (q->terms[i].set->count < rarest->set->count)
            rarest = &q->terms[i];
    return rarest;
}

/* Keeps the keys at which the term holds, and returns their number. `out` may be `keys`. */
static int64_t keep_holding(const pt_item_index *index, const pt_term *t, const int64_t *keys,
                            int64_t n, int64_t *out, int64_t *near) {
    const uint64_t *bits = t->set->bits;
    int64_t n_kept = 0, shift = t->shift;
    for (int64_t i = 0; i < n; i++) {
        int64_t key = (out[n_kept] = keys[i]) + shift;
        n_kept +=
            bits ? key >= 0 && pt_has_bit(bits, (size_t)key) : holds(index, t->set, key, near);
    }
    return n_kept;
}

int64_t *pt_list_matches(pt_counter *counter, const pt_conjunction *q, int64_t *n_keys) {
    const pt_term *rarest = rarest_of(q);
    int64_t n = rarest->set->count;
    int64_t *keys = PT_TAKE(&counter->worker->arena, int64_t, n);
    for (int64_t i = 0; i < n; i++)
        keys[i] = rarest->set->keys[i] - rarest->shift;
    for (const pt_term *t = q->terms; t < q->terms + q->n; t++) {
        if (t == rarest)
            continue;
        int64_t n_kept = 0, near = 0;
        for (int64_t start = 0, end; start < n; start = end) {
            end = n - start < PT_ROWS_PER_TICK ? n : start + PT_ROWS_PER_TICK;
            n_kept +=
                keep_holding(counter->index, t, keys + start, end - start, keys + n_kept, &near);
            pt_tick(counter->worker, (t->set->bits ? 2 : 20) * (end - start));
        }
        n = n_kept;
    }
    *n_keys = n;
    return keys;
}

/* Lines the terms' bitmaps up with the first, if all have one and that beats looking up so many
 * keys. */
static bool as_columns(const pt_item_index *index, const pt_conjunction *q, int64_t n_keys,
                       pt_shifted *columns) {
    for (int i = 0; i < q->n; i++) {
        columns[i] = (pt_shifted){q->terms[i].set->bits, q->terms[i].shift - q->terms[0].shift};
        if (!columns[i].bits)
            return false;
    }
    return !index->listed || n_keys * PT_KEY_COST > q->n * (int64_t)index->n_words;
}

bool pt_as_columns(const pt_item_index *index, const pt_conjunction *q, pt_shifted *columns) {
    return as_columns(index, q, rarest_of(q)->set->count, columns);
}

static int64_t count_matches(pt_counter *counter, const pt_conjunction *q);

/* A term on known baskets whose unknown ones are fewer than the rarest present term's, or 0. */
static int rarely_unknown(const pt_item_index *index, const pt_conjunction *q) {
    for (int k = q->n_present; k < q->n && !index->events->n_axes; k++)
        if (q->terms[k].set->unknown->count < rarest_of(q)->set->count)
            return k;
    return 0;
}

static int64_t count_afresh(pt_counter *counter, const pt_conjunction *q) {
    const pt_item_index *index = counter->index;
    pt_shifted columns[PT_MAX_RULE_LENGTH + 1];
    if (pt_as_columns(index, q, columns))
        return index->loops->count_common(counter->worker, columns, q->n, index->n_words);
    /* The baskets in which term k is known are all of them, less those in which it is unknown. The
     * first count is often cached, and the second starts from a shorter list. */
    int k = rarely_unknown(index, q);
    pt_conjunction other;
    if (k) {
        other = *q;
        other.terms[k] = other.terms[other.n_present];
        other.terms[other.n_present++] = (pt_term){q->terms[k].set->unknown, 0, 0};
    }
    pt_mark mark = pt_arena_mark(&counter->worker->arena);
    int64_t count;
    pt_list_matches(counter, k ? &other : q, &count);
    pt_arena_release(&counter->worker->arena, mark);
    if (!k)
        return count;
    other.n_present = q->n_present;
    other.n = q->n - 1;
    for (int i = q->n_present; i < other.n; i++)
        other.terms[i] = q->terms[i + (i >= k)];
    return count_matches(counter, &other) - count;
}

/* A number for a term. Shifting all terms alike keeps their count, so places are taken relative to
 * the first term's. */
static inline uint64_t code_of(const pt_item_index *index, uint32_t set, int32_t place) {
    int64_t n_places = index->n_places;
    return (uint64_t)(set * (2 * n_places - 1) + n_places - 1 + place);
}

/* Builds a key from codes, one at a time. */
typedef struct {
    uint64_t *word;
    int n_left; /* the codes that fit in that word */
} key_writer;

static inline key_writer start_key(const pt_counter *counter, pt_cache_key *key) {
    memset(key->words, 0, sizeof key->words);
    return (key_writer){key->words, counter->codes_per_word};
}

static inline void add_code(const pt_counter *counter, key_writer *writer, uint64_t code) {
    if (!counter->code_bits) {
        writer->word[code / 64] |= (uint64_t)1 << code % 64;
        return;
    }
    if (!writer->n_left--)
        *writer = (key_writer){writer->word + 1, counter->codes_per_word - 1};
    *writer->word = *writer->word << counter->code_bits | (code + 1); /* 0 is no term */
}

/* The cached count, or -1. The key has no home if the terms are too many for one. */
static int64_t look_up(const pt_counter *counter, const pt_conjunction *q, pt_cache_key *key) {
    pt_tick(counter->worker, 20 + 2 * q->n);
    key->home = NULL;
    if (q->n > counter->most_terms)
        return -1;
    key_writer writer = start_key(counter, key);
    for (const pt_term *t = q->terms; t < q->terms + q->n; t++)
        add_code(counter, &writer,
                 code_of(counter->index, t->set->id, t->place - q->terms[0].place));
    pt_locate_key(counter->cache, key);
    return pt_cached_count(counter->cache, key);
}

static int64_t remember(pt_counter *counter, const pt_cache_key *key, int64_t count) {
    if (key->home)
        pt_cache_count(counter->worker, &counter->cache, key, count);
    return count;
}

static int64_t count_matches(pt_counter *counter, const pt_conjunction *q) {
    if (q->n == 1)
        return q->terms[0].set->count;
    pt_cache_key key;
    int64_t count = look_up(counter, q, &key);
    return count >= 0 ? count : remember(counter, &key, count_afresh(counter, q));
}

/* Adds a term on known points, in order and once, so that equal conjunctions get one key. */
static void require_known(const pt_item_index *index, pt_conjunction *q, pt_term added) {
    if (!index->events->n_axes && !added.set->unknown)
        return;
    int i = q->n_present;
    while (i < q->n && (q->terms[i].place != added.place ? q->terms[i].place < added.place
                                                         : q->terms[i].set->id < added.set->id))
        i++;
    if (i < q->n && q->terms[i].set == added.set && q->terms[i].place == added.place)
        return;
    for (int j = q->n++; j > i; j--)
        q->terms[j] = q->terms[j - 1];
    q->terms[i] = added;
}

static void measure_box(pt_itemset itemset, int d, int32_t *low, int32_t *high) {
    *low = *high = itemset.items[0]->offsets[d];
    for (int x = 1; x < itemset.length; x++) {
        int32_t offset = itemset.items[x]->offsets[d];
        *low = offset < *low ? offset : *low;
        *high = offset > *high ? offset : *high;
    }
}

static void terms_of_presence(const pt_item_index *index, pt_itemset itemset, uint64_t side,
                              pt_conjunction *q) {
    q->n = 0;
    for (; side; side &= side - 1) {
        const pt_element *e = itemset.items[pt_lowest_bit(side)];
        q->terms[q->n++] = (pt_term){&index->items[e->rank].present, e->place, e->shift};
    }
    q->n_present = q->n;
}

/* A window needs the other elements known; or, if unknowns are misses, just its anchor on the grid.
 */
static void add_window_terms(const pt_counter *counter, pt_itemset itemset, uint64_t side,
                             pt_conjunction *q) {
    const pt_item_index *index = counter->index;
    if (counter->skip_unknown) {
        for (int x = 0; x < itemset.length; x++) {
            const pt_element *e = itemset.items[x];
            if (!(side >> x & 1))
                require_known(index, q, (pt_term){index->items[e->rank].known, e->place, e->shift});
        }
        return;
    }
    pt_term anchor = {&index->grid, 0, 0};
    for (int d = 0; d < index->events->n_axes; d++) {
        int32_t low, high;
        measure_box(itemset, d, &low, &high);
        anchor.place += low * index->place_strides[d];
        anchor.shift += low * index->events->axes[d].stride;
    }
    require_known(index, q, anchor);
}

/* Is a side's count over its windows surely above `most`, given its `count` anywhere? Requiring one
 * more element to be known takes no more from that count than it takes from the count of any one
 * of the side's elements. Such pairs are few, so their counts are nearly always cached. */
static bool surely_above(pt_counter *counter, const pt_conjunction *q, int64_t count,
                         int64_t most) {
    pt_conjunction pair;
    pair.n = 2;
    pair.n_present = 1;
    for (int k = q->n_present; k < q->n && count > most; k++) {
        int64_t least_loss = INT64_MAX;
        pair.terms[1] = q->terms[k];
        for (int i = 0; i < q->n_present && count - least_loss <= most; i++) {
            pair.terms[0] = q->terms[i];
            int64_t loss = q->terms[i].set->count - count_matches(counter, &pair);
            least_loss = loss < least_loss ? loss : least_loss;
        }
        count -= least_loss;
    }
    return count > most;
}

static int64_t count_uncached(pt_counter *counter, pt_itemset itemset, uint64_t side) {
    if (side == pt_all_of(itemset) && itemset.count)
        return itemset.count;
    pt_conjunction q;
    terms_of_presence(counter->index, itemset, side, &q);
    return count_afresh(counter, &q);
}

/* The keys are those that `look_up` makes. Inlined with a constant length of key where it is short.
 */
PT_INLINE void count_anywhere(pt_counter *counter, pt_itemset itemset, const uint64_t *sides, int n,
                              int64_t *counts, int key_words) {
    pt_count_cache cache = counter->cache;
    cache.key_words = key_words;
    const pt_item_index *index = counter->index;
    const pt_element *const *items = itemset.items;
    const uint64_t all = pt_all_of(itemset);
    const int32_t last_rank = index->n_items - 1; /* less a rank, it is the id of its set */
    pt_cache_key keys[PT_MAX_RULE_LENGTH + 1];
    uint64_t whole[PT_MOST_KEY_WORDS] = {0}; /* as a bitmap, from which each side lacks a few */
    for (int x = 0; !counter->code_bits && x < itemset.length; x++)
        for (int w = 0, id = last_rank - items[x]->rank; w < key_words; w++)
            whole[w] |= (uint64_t)(id / 64 == w) << id % 64;
    for (int i = 0; i < n; i++) {
        pt_cache_key *key = &keys[i];
        key->home = NULL;
        if (!(sides[i] & (sides[i] - 1)) ||
            (itemset.length > counter->most_terms && pt_count_bits(sides[i]) > counter->most_terms))
            continue;
        if (counter->code_bits) {
            key_writer writer = start_key(counter, key);
            int32_t origin = items[pt_lowest_bit(sides[i])]->place;
            for (uint64_t rest = sides[i]; rest; rest &= rest - 1) {
                const pt_element *e = items[pt_lowest_bit(rest)];
                add_code(counter, &writer,
                         code_of(index, (uint32_t)(last_rank - e->rank), e->place - origin));
            }
        } else {
            for (int w = 0; w < key_words; w++)
                key->words[w] = whole[w];
            for (uint64_t rest = all & ~sides[i]; rest; rest &= rest - 1)
                for (int w = 0, id = last_rank - items[pt_lowest_bit(rest)]->rank; w < key_words;
                     w++)
                    key->words[w] ^= (uint64_t)(id / 64 == w) << id % 64;
        }
        pt_locate_key(cache, key);
    }
    for (int i = 0; i < n; i++) {
        if (!(sides[i] & (sides[i] - 1)))
            counts[i] = index->items[items[pt_lowest_bit(sides[i])]->rank].present.count;
        else if (!keys[i].home || (counts[i] = pt_cached_count(cache, &keys[i])) < 0)
            counts[i] = remember(counter, &keys[i], count_uncached(counter, itemset, sides[i]));
    }
    pt_tick(counter->worker, n * (10 + itemset.length));
}

void pt_count_anywhere(pt_counter *counter, pt_itemset itemset, const uint64_t *sides, int n,
                       int64_t *counts) {
    if (counter->cache.key_words == 1)
        count_anywhere(counter, itemset, sides, n, counts, 1);
    else if (counter->cache.key_words == 2)
        count_anywhere(counter, itemset, sides, n, counts, 2);
    else
        count_anywhere(counter, itemset, sides, n, counts, counter->cache.key_words);
}

int64_t pt_count_side(pt_counter *counter, pt_itemset itemset, uint64_t side) {
    if (counter->all_known && !(side & (side - 1)))
        return counter->index->items[itemset.items[pt_lowest_bit(side)]->rank].present.count;
    pt_conjunction q;
    pt_terms_of_side(counter, itemset, side, &q);
    return count_matches(counter, &q);
}

int64_t pt_count_up_to(pt_counter *counter, pt_itemset itemset, uint64_t side, int64_t anywhere,
                       int64_t most) {
    pt_conjunction q;
    pt_terms_of_side(counter, itemset, side, &q);
    if (q.n == q.n_present || surely_above(counter, &q, anywhere, most))
        return anywhere;
    return count_matches(counter, &q);
}

void pt_terms_of_side(const pt_counter *counter, pt_itemset itemset, uint64_t side,
                      pt_conjunction *q) {
    terms_of_presence(counter->index, itemset, side, q);
    if (!counter->all_known)
        add_window_terms(counter, itemset, side, q);
}

void pt_terms_of_window(const pt_counter *counter, pt_itemset itemset, pt_conjunction *known) {
    known->n = known->n_present = 0;
    if (counter->skip_unknown && !counter->all_known)
        add_window_terms(counter, itemset, 0, known);
}

bool pt_terms_of_first_unknown(const pt_item_index *index, const pt_conjunction *known, int k,
                               pt_conjunction *q) {
    q->n = q->n_present = 1;
    q->terms[0] = known->terms[k];
    if (!(q->terms[0].set = known->terms[k].set->unknown))
        return false;
    for (int j = 0; j < known->n; j++) {
        pt_term other = known->terms[j];
        other.set = j < k ? other.set : &index->grid;
        if (j != k)
            require_known(index, q, other);
    }
    return true;
}

void pt_measure_widths(const pt_counter *counter, pt_itemset itemset, int32_t *widths) {
    for (int d = 0; d < counter->index->events->n_axes; d++) {
        int32_t low, high;
        measure_box(itemset, d, &low, &high);
        widths[d] = counter->skip_unknown ? high - low : 0;
    }
}

/* The boxes on the grid that have an unknown at one of these terms. Each is within a span of a
 * label, so the grid as cut holds them all. */
static int64_t count_boxes_with_unknown(pt_counter *counter, const pt_conjunction *known,
                                        const int32_t *widths) {
    const pt_item_index *index = counter->index;
    int64_t n_unknown = 0, count = 0;
    for (int k = 0; k < known->n; k++)
        n_unknown += known->terms[k].set->unknown ? known->terms[k].set->unknown->count : 0;
    pt_shifted columns[PT_MAX_RULE_LENGTH + 1];
    if (n_unknown && as_columns(index, known, n_unknown, columns))
        return count_boxes(counter, widths, true) -
               index->loops->count_common(counter->worker, columns, known->n, index->n_words);
    pt_conjunction q;
    for (int k = 0; k < known->n; k++)
        if (pt_terms_of_first_unknown(index, known, k, &q))
            count += count_matches(counter, &q);
    return count;
}

int64_t pt_count_windows(pt_counter *counter, pt_itemset itemset) {
    pt_conjunction known;
    pt_terms_of_window(counter, itemset, &known);
    if (!known.n)
        return counter->n_anchors;
    pt_cache_key key;
    int64_t count = look_up(counter, &known, &key);
    if (count >= 0)
        return count;
    int32_t widths[PT_MAX_AXES];
    pt_measure_widths(counter, itemset, widths);
    count =
        counter->index->events->complete ? counter->n_anchors : count_boxes(counter, widths, false);
    count -= count_boxes_with_unknown(counter, &known, widths);
    return remember(counter, &key, count);
}

/* The first key of the next group. `near` speeds up the search among a log's groups. */
static int64_t end_of_group(const pt_events *events, const pt_itemset_limits *limits, int64_t key,
                            int64_t *near) {
    if (!limits->group_starts)
        return (key / events->group_stride + 1) * events->group_stride;
    *near = pt_seek(limits->group_starts, limits->n_group_starts, *near, key + 1);
    return limits->group_starts[*near];
}

/* From each occurrence it jumps to the next group, so groups with none cost nothing. */
int64_t pt_count_groups(pt_counter *counter, pt_itemset itemset, const pt_itemset_limits *limits,
                        int64_t enough) {
    const pt_item_index *index = counter->index;
    pt_conjunction q;
    terms_of_presence(index, itemset, pt_all_of(itemset), &q);
    int64_t n_groups = 0, key = 0, near = 0;
    pt_shifted columns[PT_MAX_RULE_LENGTH + 1];
    if (!pt_as_columns(index, &q, columns)) {
        pt_mark mark = pt_arena_mark(&counter->worker->arena);
        int64_t n_keys, shift = q.terms[0].shift;
        const int64_t *keys = pt_list_matches(counter, &q, &n_keys);
        for (int64_t i = 0; i < n_keys && n_groups < enough; n_groups++) {
            key = end_of_group(index->events, limits, keys[i] + shift, &near);
            i = pt_seek(keys, n_keys, i, key - shift);
            pt_tick(counter->worker, 20);
        }
        pt_arena_release(&counter->worker->arena, mark);
        return n_groups;
    }
    _Alignas(PT_ALIGNMENT) uint64_t block[PT_BLOCK_WORDS];
    while (key < index->volume && n_groups < enough) {
        size_t start = (size_t)key / 64 / PT_WIDEST_WORDS * PT_WIDEST_WORDS;
        size_t end = start + index->loops->intersect_block(counter->worker, block, columns, q.n,
                                                           start, index->n_words);
        while ((size_t)key / 64 < end) {
            uint64_t later = block[(size_t)key / 64 - start] >> key % 64;
            n_groups += later != 0;
            key = later ? end_of_group(index->events, limits, key + pt_lowest_bit(later), &near)
                        : (key / 64 + 1) * 64;
        }
        pt_tick(counter->worker, 2 * (int64_t)(end - start));
    }
    return n_groups;
}

int64_t *pt_list_windows(pt_counter *counter, pt_itemset itemset, uint64_t side, int64_t *n_keys) {
    pt_conjunction q;
    pt_terms_of_side(counter, itemset, side, &q);
    return pt_list_matches(counter, &q, n_keys);
}
