#include "summary/model/regions.h"

#include "runtime/hash.h"

static bool is_intersection(const uint64_t *mask, const uint64_t *a, const uint64_t *b,
                            int32_t n_words) {
    for (int32_t w = 0; w < n_words; w++)
        if (mask[w] != (a[w] & b[w]))
            return false;
    return true;
}

static inline int64_t *slot_of(const sm_regions *regions, const uint64_t *a, const uint64_t *b) {
    uint64_t hash = 0, last = 2 * (uint64_t)regions->capacity - 1;
    for (int32_t w = 0; w < regions->n_words; w++)
        hash = pt_mix(hash, a[w] & b[w]);
    for (uint64_t slot = hash >> pt_leading_zeros(last);; slot = (slot + 1) & last) {
        int64_t place = regions->slots[slot] - 1;
        if (place < 0 ||
            is_intersection(regions->masks + place * regions->n_words, a, b, regions->n_words))
            return &regions->slots[slot];
    }
}

static void grow(pt_worker *worker, sm_regions *regions) {
    sm_regions old = *regions;
    regions->capacity = old.capacity ? 4 * old.capacity : 16;
    regions->masks = PT_TAKE(&worker->arena, uint64_t, old.n_words * regions->capacity);
    regions->counts = PT_TAKE(&worker->arena, double, regions->capacity);
    regions->slots = PT_ZEROS(&worker->arena, int64_t, 2 * regions->capacity);
    for (int64_t place = 0; place < old.n; place++) {
        const uint64_t *mask = old.masks + place * old.n_words;
        memcpy(regions->masks + place * old.n_words, mask, (size_t)old.n_words * sizeof *mask);
        regions->counts[place] = old.counts[place];
        *slot_of(regions, mask, mask) = place + 1;
    }
}

int64_t sm_count_region(pt_worker *worker, sm_regions *regions, const uint64_t *a,
                        const uint64_t *b, double count) {
    if (sm_first(a, b, regions->n_words) == SM_NONE)
        return SM_NONE;
    if (regions->n == regions->capacity)
        grow(worker, regions);
    int64_t *slot = slot_of(regions, a, b);
    if (!*slot) {
        for (int32_t w = 0; w < regions->n_words; w++)
            regions->masks[regions->n * regions->n_words + w] = a[w] & b[w];
        regions->counts[regions->n] = 0;
        *slot = ++regions->n;
    }
    regions->counts[*slot - 1] += count;
    return *slot - 1;
}

static sm_regions multiply(pt_worker *worker, const sm_regions *a, const sm_regions *b) {
    int32_t n_words = a->n_words;
    sm_regions product = {.n_words = n_words};
    for (int64_t i = 0; i < a->n; i++) {
        for (int64_t j = 0; j < b->n; j++)
            sm_count_region(worker, &product, a->masks + i * n_words, b->masks + j * n_words,
                            a->counts[i] * b->counts[j]);
        pt_tick(worker, 10 * b->n * n_words);
    }
    return product;
}

/* The pairs of different labels of one set. */
static sm_regions pair_up(pt_worker *worker, const sm_regions *labels) {
    sm_regions pairs = multiply(worker, labels, labels);
    for (int64_t i = 0; i < labels->n; i++) {
        const uint64_t *mask = labels->masks + i * labels->n_words;
        sm_count_region(worker, &pairs, mask, mask, -labels->counts[i]);
    }
    return pairs;
}

sm_regions sm_regions_of(pt_worker *worker, const sm_model *model, const sm_box *box,
                         uint32_t skipped, const uint64_t *among) {
    sm_regions regions = {0};
    for (int d = 0; d < box->n_dims; d++) {
        if (skipped >> d & 1)
            continue;
        sm_regions labels = {.n_words = model->n_words};
        for (int32_t i = 0; i < box->sizes[d]; i++)
            sm_count_region(worker, &labels, sm_mask(model, d, box->labels[d][i]), among,
                            sm_weight(model->tensor, d, box->labels[d][i]));
        int twin = model->tensor->outline->twin[d];
        if (twin != d && !(skipped >> twin & 1)) {
            labels = pair_up(worker, &labels);
            skipped |= 1u << twin;
        }
        regions = regions.n_words ? multiply(worker, &regions, &labels) : labels;
    }
    if (!regions.n_words) { /* the empty product */
        regions.n_words = model->n_words;
        sm_count_region(worker, &regions, among, among, 1);
    }
    return regions;
}
