/* Finding the distinct labels of a column through one hash table with linear probing, which all
 * workers fill at once.
 *
 * A label's code is the row that brought it. Rows go in rounds, each too small to fill the table,
 * and the table grows between them.
 */
#include "cells/column.h"
#include "runtime/bits.h"
#include "runtime/sort.h"

enum {
    FIRST_SLOTS = 1 << 17, /* a round then has work for some threads, and few labels touch little */
    INLINE_BYTES = 12,
    STRETCHES_PER_PIECE = 32, /* so that few stretches lie in two */
    KEY_BYTES = 7,         /* of a text, in a key to sort it by; the eighth says if more follow */
    RECENT_BITS = 10,      /* so many views fit in the first cache */
    ROWS_PER_NEW_VIEW = 6, /* a new view costs as much as hashing so many */
    ROW_WORK = 10
};

/* Arrow's view of a text: the text itself, padded with zeros, or where to find a longer one. */
typedef struct {
    uint32_t length, prefix, buffer, offset;
} view;

/* A row's label. */
typedef struct {
    const void *value;
    const uint8_t *const *texts;
} label;

typedef struct {
    _Atomic uint64_t held;      /* the hash, then one more than the code; or 0 */
    _Atomic uint64_t short_key; /* written a moment later */
} slot;

typedef struct {
    pt_codes *codes;
    pt_column column;
    /* The piece in which each stretch of 2^shift rows starts, since a search would cost more. */
    const pt_piece **pieces;
    int shift;
    slot *slots, *old_slots;
    uint64_t n_slots;
    int64_t round_start;
    _Atomic int64_t n_labels;
} table;

static void index_pieces(pt_worker *leader, table *t) {
    while (t->column.n_rows >> t->shift > (int64_t)STRETCHES_PER_PIECE * t->column.n_pieces)
        t->shift++;
    t->pieces = PT_TAKE(&leader->arena, const pt_piece *, (t->column.n_rows >> t->shift) + 1);
    for (int64_t i = 0; i << t->shift < t->column.n_rows; i++)
        t->pieces[i] = pt_piece_of(&t->column, i << t->shift);
}

PT_INLINE label label_at(const table *t, int64_t row) {
    const pt_piece *piece = t->pieces[row >> t->shift];
    while (PT_UNLIKELY(row >= piece->end))
        piece++;
    return (label){pt_value_at(&t->column, piece, row), piece->texts};
}

PT_INLINE uint64_t word_in(const void *bytes, size_t offset) {
    uint64_t word;
    memcpy(&word, (const char *)bytes + offset, sizeof word);
    return word;
}

PT_INLINE uint32_t length_of(label text) {
    return ((const view *)text.value)->length;
}

PT_INLINE const uint8_t *bytes_of(label text) {
    const view *v = text.value;
    return v->length <= INLINE_BYTES ? (const uint8_t *)v + sizeof v->length
                                     : text.texts[v->buffer] + v->offset;
}

/* A word that, with the hash, tells a short label from all others, or else 0. It saves fetching the
 * row that brought the label. */
PT_INLINE uint64_t short_key_of(label it, int32_t width) {
    if (width != PT_VIEW_BYTES)
        return (uint64_t)pt_word_at(it.value, 0, width, false);
    return length_of(it) < INLINE_BYTES ? word_in(it.value, 4) : 0;
}

PT_INLINE uint32_t hash_of(label it, int32_t width) {
    if (width != PT_VIEW_BYTES)
        return pt_hash(short_key_of(it, width)) >> 32;
    uint32_t length = length_of(it);
    if (length <= INLINE_BYTES) {
        /* Two labels with the same short key and hash must be equal. So the hash is one to one in
         * what the short_key leaves out, three bytes and the length: a product by an odd number is.
         */
        uint64_t hash = pt_hash(word_in(it.value, 4));
        uint32_t rest = ((const view *)it.value)->offset ^ length << 24;
        return (uint32_t)(hash >> 32) + rest * 0x9e3779b1;
    }
    uint64_t hash = pt_mix(0, word_in(it.value, 0));
    const uint8_t *bytes = bytes_of(it);
    for (uint32_t at = 4; at + 8 < length; at += 8)
        hash = pt_mix(hash, word_in(bytes, at));
    return pt_hash(hash + word_in(bytes, length - 8)) >> 32;
}

PT_INLINE bool same(label a, label b, int32_t width) {
    if (width != PT_VIEW_BYTES)
        return pt_word_at(a.value, 0, width, false) == pt_word_at(b.value, 0, width, false);
    if (word_in(a.value, 0) != word_in(b.value, 0))
        return false;
    return length_of(a) <= INLINE_BYTES ? word_in(a.value, 8) == word_in(b.value, 8)
                                        : !memcmp(bytes_of(a), bytes_of(b), length_of(a));
}

/* Slots lie in the order of their hashes, so growing reads and writes them in sequence. */
PT_INLINE slot *home_of(const table *t, uint32_t hash) {
    return &t->slots[hash * t->n_slots >> 32];
}

PT_INLINE slot *after(const table *t, slot *at) {
    return at + 1 == t->slots + t->n_slots ? t->slots : at + 1;
}

/* Relaxed order is enough, since all that a slot points to was written before the loop. */
PT_INLINE uint64_t load_relaxed(_Atomic uint64_t *word) {
    return atomic_load_explicit(word, memory_order_relaxed);
}

/* Fills the slot if it is empty. Gives what it held before. */
PT_INLINE uint64_t fill_if_empty(slot *at, uint64_t held, uint64_t short_key) {
    uint64_t before = load_relaxed(&at->held);
    if (!before && atomic_compare_exchange_strong_explicit(
                       &at->held, &before, held, memory_order_relaxed, memory_order_relaxed))
        atomic_store_explicit(&at->short_key, short_key, memory_order_relaxed);
    return before;
}

/* The code in the first slot from here on that has this hash. An empty slot on the way gets the
 * row.
 */
PT_INLINE uint32_t claim(const table *t, slot **at, uint32_t hash, uint64_t short_key,
                         uint32_t row) {
    for (;; *at = after(t, *at)) {
        uint64_t held = fill_if_empty(*at, (uint64_t)hash << 32 | (row + 1), short_key);
        if (!held)
            return row;
        if (held >> 32 == hash)
            return (uint32_t)held - 1;
    }
}

/* The code of one row's label, which no slot before this one holds. */
static uint32_t claim_from(const table *t, slot *at, uint32_t hash, uint32_t row) {
    label own = label_at(t, row);
    for (;; at = after(t, at)) {
        uint32_t code = claim(t, &at, hash, short_key_of(own, t->column.width), row);
        if (same(own, label_at(t, code), t->column.width))
            return code;
    }
}

/* Each stage fetches what the next will read, so that the waits for memory overlap. */
PT_INLINE void code_rows(const table *t, pt_rows rows, int32_t width, uint32_t *codes) {
    uint32_t hashes[PT_BLOCK_ROWS];
    slot *slots[PT_BLOCK_ROWS];
    int32_t to_compare[PT_BLOCK_ROWS], n_to_compare = 0;
    const char *values = pt_value_at(&t->column, rows.piece, rows.start);
    const uint8_t *const *texts = rows.piece->texts;
    for (int32_t i = 0; i < rows.n; i++) {
        hashes[i] = hash_of((label){values + i * width, texts}, width);
        slots[i] = home_of(t, hashes[i]);
    }
    for (int32_t i = -PT_FETCH_AHEAD; i < rows.n; i++) {
        if (i + PT_FETCH_AHEAD < rows.n)
            pt_prefetch(slots[i + PT_FETCH_AHEAD]);
        if (i < 0)
            continue;
        uint64_t short_key = short_key_of((label){values + i * width, texts}, width);
        codes[i] = claim(t, &slots[i], hashes[i], short_key, (uint32_t)(rows.start + i));
        if (!short_key || load_relaxed(&slots[i]->short_key) != short_key) {
            to_compare[n_to_compare++] = i;
            pt_prefetch(label_at(t, codes[i]).value);
        }
    }
    for (int32_t k = 0; width == PT_VIEW_BYTES && k < n_to_compare; k++)
        pt_prefetch(bytes_of(label_at(t, codes[to_compare[k]])));
    for (int32_t k = 0; k < n_to_compare; k++) {
        int32_t i = to_compare[k];
        if (PT_UNLIKELY(!same((label){values + i * width, texts}, label_at(t, codes[i]), width)))
            codes[i] = claim_from(t, after(t, slots[i]), hashes[i], (uint32_t)(rows.start + i));
    }
}

/* The views that a worker met last, and their codes. In one piece, equal views are equal texts. A
 * column of few labels, as from a Parquet dictionary, has little else, and needs no hashing. */
typedef struct {
    const pt_piece *piece;
    struct cached_view {
        uint64_t words[2];
        uint32_t code;
    } views[1 << RECENT_BITS];
} view_cache;

PT_INLINE struct cached_view *cache_slot(view_cache *r, const char *value) {
    uint64_t hash = pt_mix_two(word_in(value, 0), word_in(value, 8));
    return &r->views[hash >> (64 - RECENT_BITS)];
}

/* Codes the rows one at a time. False if so many were new that `code_rows` would be faster. */
static bool code_rows_by_cache(const table *t, view_cache *r, pt_rows rows, uint32_t *codes) {
    if (r->piece != rows.piece)
        memset(r->views, 0xff, sizeof r->views); /* no text is so long */
    r->piece = rows.piece;
    const char *value = pt_value_at(&t->column, rows.piece, rows.start);
    int32_t n_new = 0;
    for (int32_t i = 0; i < rows.n; i++, value += PT_VIEW_BYTES) {
        struct cached_view *met = cache_slot(r, value);
        if (PT_UNLIKELY((met->words[0] ^ word_in(value, 0)) |
                        (met->words[1] ^ word_in(value, 8)))) {
            uint32_t hash = hash_of((label){value, rows.piece->texts}, PT_VIEW_BYTES);
            met->code = claim_from(t, home_of(t, hash), hash, (uint32_t)(rows.start + i));
            memcpy(met->words, value, PT_VIEW_BYTES);
            n_new++;
        }
        codes[i] = met->code;
    }
    return n_new <= rows.n / ROWS_PER_NEW_VIEW;
}

static void code_range(pt_worker *worker, void *context, int64_t start, int64_t end) {
    table *shared = context;
    const table t = {.column = shared->column,
                     .pieces = shared->pieces,
                     .shift = shared->shift,
                     .slots = shared->slots,
                     .n_slots = shared->n_slots};
    uint32_t *codes = (uint32_t *)shared->codes->numbering->ids;
    uint64_t *marked = shared->codes->marked;
    start += shared->round_start;
    end += shared->round_start;
    assert(start % 64 == 0); /* so no two workers mark one word */
    int64_t n_new = 0;
    view_cache met;
    met.piece = NULL;
    bool repeats = t.column.width == PT_VIEW_BYTES && t.n_slots <= FIRST_SLOTS;
    for (pt_rows rows = {.start = start}; pt_next_rows(&t.column, &rows, end);) {
        if (repeats)
            repeats = code_rows_by_cache(&t, &met, rows, codes + rows.start) || rows.start == start;
        else if (t.column.width == PT_VIEW_BYTES)
            code_rows(&t, rows, PT_VIEW_BYTES, codes + rows.start);
        else
            code_rows(&t, rows, t.column.width, codes + rows.start);
        pt_tick(worker, ROW_WORK * rows.n);
    }
    for (int64_t first = start; first < end; first += 64) {
        uint64_t bits = 0;
        uint32_t n = end - first < 64 ? (uint32_t)(end - first) : 64, any = 0;
        for (uint32_t i = 0; i < n; i++)
            any |= codes[first + i] == (uint32_t)first + i;
        for (int64_t row = first; any && row < first + n; row++)
            bits |= (uint64_t)(codes[row] == row) << (row - first);
        marked[first / 64] = bits;
        n_new += pt_count_bits(bits);
    }
    shared->n_labels += n_new;
}

static void move_slots(pt_worker *worker, void *context, int64_t start, int64_t end) {
    const table *t = context;
    for (slot *old = t->old_slots + start; old < t->old_slots + end; old++) {
        uint64_t held = load_relaxed(&old->held);
        for (slot *at = home_of(t, held >> 32);
             held && fill_if_empty(at, held, load_relaxed(&old->short_key));)
            at = after(t, at);
    }
    pt_tick(worker, 4 * (end - start));
}

#ifndef NDEBUG
/* Each label has one slot, which a search from its hash reaches. */
static bool is_valid(const table *t) {
    int64_t n_held = 0;
    for (slot *at = t->slots; at < t->slots + t->n_slots; at++) {
        uint64_t held = load_relaxed(&at->held);
        if (!held)
            continue;
        label it = label_at(t, (uint32_t)held - 1);
        if (held >> 32 != hash_of(it, t->column.width) ||
            load_relaxed(&at->short_key) != short_key_of(it, t->column.width))
            return false;
        for (slot *on = home_of(t, held >> 32); on != at; on = after(t, on)) {
            uint64_t other = load_relaxed(&on->held);
            if (!other || (other >> 32 == held >> 32 &&
                           same(it, label_at(t, (uint32_t)other - 1), t->column.width)))
                return false;
        }
        n_held++;
    }
    return n_held == t->n_labels;
}
#endif

/* The table moves between two arenas, since each can only give back what it gave last. */
static void fill_table(pt_worker *leader, table *t) {
    pt_arena *arenas[2] = {&leader->arena, &leader->problem->arena};
    pt_mark marks[2] = {pt_arena_mark(arenas[0]), pt_arena_mark(arenas[1])};
    int64_t n_rows = t->column.n_rows;
    for (int turn = 0; t->round_start < n_rows;) {
        /* A table is at most half full before a round, and three quarters after it. */
        int64_t n_left = n_rows - t->round_start, n_old = (int64_t)t->n_slots;
        int64_t room = n_old / 4 * 3 - t->n_labels;
        if (room < n_left && 2 * t->n_labels >= n_old) {
            int64_t n_slots = n_old ? 2 * n_old : FIRST_SLOTS,
                    enough = 2 * (t->n_labels + n_left) + 4;
            t->n_slots = (uint64_t)(n_slots < enough ? n_slots : enough);
            t->old_slots = t->slots;
            t->slots = pt_zeros_by_all(leader, arenas[turn], t->n_slots, sizeof *t->slots);
            pt_for_ranges(leader, move_slots, t, n_old, PT_GRAIN_ROWS);
            turn = !turn;
            pt_arena_release(arenas[turn], marks[turn]);
            continue;
        }
        int64_t n_round = room < n_left ? room / 64 * 64 : n_left;
        pt_for_ranges(leader, code_range, t, n_round, PT_GRAIN_ROWS / 4);
        t->round_start += n_round;
    }
    assert(is_valid(t));
    pt_arena_release(arenas[0], marks[0]);
    pt_arena_release(arenas[1], marks[1]);
}

/* ---- Putting the labels in order. An entry's item points at a label's row. ---- */

typedef struct {
    pt_order base;
    const table *table;
    pt_entry *entries;
} label_order;

static int64_t integer_at(const table *t, int64_t row) {
    return pt_word_at(label_at(t, row).value, 0, t->column.width, t->codes->numbering->is_signed);
}

static uint64_t key_at(const table *t, const int64_t *row, uint64_t place) {
    if (t->column.width != PT_VIEW_BYTES)
        return (uint64_t)(integer_at(t, *row) ^ INT64_MIN);
    label text = label_at(t, *row);
    const uint8_t *bytes = bytes_of(text) + place;
    uint64_t n_left = length_of(text) - place, key = n_left > KEY_BYTES ? KEY_BYTES + 1 : n_left;
    for (uint64_t i = 0; i < KEY_BYTES && i < n_left; i++)
        key |= (uint64_t)bytes[i] << 8 * (KEY_BYTES - i);
    return key;
}

static void set_keys(const pt_order *order, pt_entry *entries, int64_t n, uint64_t place) {
    for (int64_t i = 0; i < n; i++)
        entries[i].key = key_at(((const label_order *)order)->table, entries[i].item, place);
}

/* Labels are distinct, so those that tie are texts with more to come. */
static bool advance(pt_worker *worker, const pt_order *order, const pt_entry *entries, int64_t n,
                    uint64_t *place) {
    (void)worker, (void)order, (void)entries, (void)n;
    assert((entries->key & 0xff) > KEY_BYTES);
    *place += KEY_BYTES;
    return true;
}

static void list_labels(pt_worker *worker, void *context, int64_t start, int64_t end) {
    const label_order *order = context;
    for (int64_t rank = start; rank < end; rank++)
        order->entries[rank].item = &order->table->codes->numbering->labels[rank];
    set_keys(&order->base, order->entries + start, end - start, 0);
    pt_tick(worker, ROW_WORK * (end - start));
}

static void sort_labels(pt_worker *leader, const table *t) {
    pt_codes *codes = t->codes;
    int64_t *rows = codes->numbering->labels, n = codes->numbering->n_labels;
    int32_t *id_of_rank = PT_TAKE(&leader->arena, int32_t, n);
    pt_mark mark = pt_arena_mark(&leader->arena);
    label_order order = {{set_keys, advance}, t, PT_TAKE(&leader->arena, pt_entry, n)};
    pt_for_ranges(leader, list_labels, &order, n, PT_GRAIN_ROWS);
    pt_sort(leader, &order.base, order.entries, n);
    for (int64_t id = 0; id < n; id++) {
        const int64_t *row = order.entries[id].item;
        id_of_rank[row - rows] = (int32_t)id;
        order.entries[id].key = (uint64_t)*row;
        pt_tick(leader, ROW_WORK);
    }
    for (int64_t id = 0; id < n; id++)
        rows[id] = (int64_t)order.entries[id].key;
    pt_arena_release(&leader->arena, mark);
    codes->id_of_rank = id_of_rank;
}

void pt_code_by_hash(pt_worker *leader, pt_codes *codes) {
    pt_numbering *numbering = codes->numbering;
    codes->n_codes = numbering->column.n_rows;
    size_t n_words = pt_words_for((size_t)codes->n_codes);
    codes->marked = PT_TAKE(&leader->arena, uint64_t, n_words);
    table t = {.codes = codes, .column = numbering->column};
    index_pieces(leader, &t);
    fill_table(leader, &t);
    for (size_t w = 0; w < n_words; w++) {
        for (uint64_t bits = codes->marked[w]; bits; bits &= bits - 1)
            numbering->labels[numbering->n_labels++] = 64 * (int64_t)w + pt_lowest_bit(bits);
        pt_tick(leader, ROW_WORK);
    }
    codes->n_codes = numbering->labels[numbering->n_labels - 1] + 1; /* often all come early */
    if (numbering->in_order)
        sort_labels(leader, &t);
    for (int64_t id = 0; numbering->column.width != PT_VIEW_BYTES && id < numbering->n_labels;
         id++) {
        numbering->labels[id] = pt_label_of_word(numbering, integer_at(&t, numbering->labels[id]));
        pt_tick(leader, ROW_WORK);
    }
}
