#include "summary/model/box.h"

double sm_cells(const sm_box *box) {
    double cells = 1;
    for (int d = 0; d < box->n_dims; d++)
        cells *= box->sizes[d];
    return cells;
}

int64_t sm_length(const sm_box *box) {
    int64_t length = 0;
    for (int d = 0; d < box->n_dims; d++)
        length += box->sizes[d];
    return length;
}

bool sm_box_is_valid(const sm_box *box, const pt_cells *cells) {
    for (int d = 0; d < cells->n_dims; d++)
        for (int32_t i = 0; i < box->sizes[d]; i++)
            if (box->labels[d][i] <= (i ? box->labels[d][i - 1] : -1) ||
                box->labels[d][i] >= cells->sizes[d])
                return false;
    return box->n_dims == cells->n_dims;
}

sm_box sm_fragment(const pt_fragments *fragments, int n_dims, int64_t f) {
    sm_box box = {.n_dims = n_dims};
    for (int d = 0; d < n_dims; d++) {
        const int64_t *offsets = fragments->offsets[d];
        box.labels[d] = fragments->ids[d] + offsets[f];
        box.sizes[d] = (int32_t)(offsets[f + 1] - offsets[f]);
    }
    return box;
}

bool sm_same(const sm_box *a, const sm_box *b) {
    if (a->total.all_sum != b->total.all_sum)
        return false;
    for (int d = 0; d < a->n_dims; d++)
        if (a->sizes[d] != b->sizes[d] ||
            memcmp(a->labels[d], b->labels[d], (size_t)a->sizes[d] * sizeof(int32_t)))
            return false;
    return true;
}

static bool share_label(const sm_box *a, const sm_box *b, int d) {
    for (int32_t i = 0, j = 0; i < a->sizes[d] && j < b->sizes[d];) {
        int32_t x = a->labels[d][i], y = b->labels[d][j];
        if (x == y)
            return true;
        i += x < y;
        j += y < x;
    }
    return false;
}

bool sm_meet(const sm_box *a, const sm_box *b) {
    for (int d = 0; d < a->n_dims; d++)
        if (!share_label(a, b, d))
            return false;
    return true;
}

void sm_reserve(pt_arena *arena, sm_box *box, int64_t length) {
    if (length <= box->capacity)
        return;
    box->labels[0] = PT_TAKE(arena, int32_t, 2 * length);
    box->capacity = 2 * length;
}

void sm_copy(sm_box *to, const sm_box *from) {
    assert(sm_length(from) <= to->capacity);
    int32_t *next = to->labels[0];
    int64_t capacity = to->capacity;
    *to = *from;
    to->capacity = capacity;
    for (int d = 0; d < from->n_dims; d++) {
        to->labels[d] = memcpy(next, from->labels[d], (size_t)from->sizes[d] * sizeof *next);
        next += from->sizes[d];
    }
}

void sm_store(pt_arena *arena, sm_box *to, const sm_box *from) {
    sm_reserve(arena, to, sm_length(from));
    sm_copy(to, from);
}

void sm_insert(pt_arena *arena, sm_boxes *boxes, int32_t place, const sm_box *box) {
    assert(0 <= place && place <= boxes->n);
    if (boxes->n == boxes->capacity) {
        int32_t capacity = 2 * boxes->n + 16;
        sm_box *more = PT_ZEROS(arena, sm_box, capacity);
        if (boxes->n)
            memcpy(more, boxes->at, (size_t)boxes->n * sizeof *more);
        boxes->at = more;
        boxes->capacity = capacity;
    }
    sm_box spare = boxes->at[boxes->n];
    sm_store(arena, &spare, box);
    memmove(boxes->at + place + 1, boxes->at + place, (size_t)(boxes->n++ - place) * sizeof spare);
    boxes->at[place] = spare;
}

void sm_remove(sm_boxes *boxes, int32_t place) {
    assert(0 <= place && place < boxes->n);
    sm_box spare = boxes->at[place];
    memmove(boxes->at + place, boxes->at + place + 1, (size_t)(--boxes->n - place) * sizeof spare);
    boxes->at[boxes->n] = spare;
}

void sm_store_all(pt_arena *arena, sm_boxes *to, const sm_boxes *from) {
    for (to->n = 0; to->n < from->n;)
        sm_insert(arena, to, to->n, &from->at[to->n]);
}

void sm_mark_stale(sm_boxes *boxes) {
    for (int32_t b = 0; b < boxes->n; b++)
        boxes->at[b].stale = true;
}

int32_t sm_find(const sm_boxes *boxes, const sm_box *box) {
    for (int32_t b = 0; b < boxes->n; b++)
        if (sm_same(&boxes->at[b], box))
            return b;
    return -1;
}
