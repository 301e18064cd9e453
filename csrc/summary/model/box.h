/* A box: a sub-tensor, as one sorted set of labels per dimension. */
#ifndef PT_SUMMARY_BOX_H
#define PT_SUMMARY_BOX_H

#include "summary/model/objective.h"

typedef struct {
    int32_t n_dims;
    int32_t sizes[PT_MAX_DIMS];
    int32_t *labels[PT_MAX_DIMS];
    int64_t capacity; /* of the storage at labels[0], if the box owns any */
    sm_slice total;   /* of its cells, given the model's other boxes, as is its gain */
    double gain;
    sm_effect effect; /* with the density, as it was when the box joined the model */
    double density;
    bool stale; /* a box that it meets has changed since it last climbed */
} sm_box;

double sm_cells(const sm_box *box);
int64_t sm_length(const sm_box *box);
/* True if the labels ascend, and are the tensor's. */
bool sm_box_is_valid(const sm_box *box, const pt_cells *cells);
/* A view of one of the fragments. */
sm_box sm_fragment(const pt_fragments *fragments, int n_dims, int64_t f);
bool sm_same(const sm_box *a, const sm_box *b);
/* True if the boxes share a cell. */
bool sm_meet(const sm_box *a, const sm_box *b);

/* Makes room for this many labels, losing those that the box held. */
void sm_reserve(pt_arena *arena, sm_box *box, int64_t length);
/* Copies into a box that has the room. */
void sm_copy(sm_box *to, const sm_box *from);
void sm_store(pt_arena *arena, sm_box *to, const sm_box *from);

/* A growing list. Boxes past its end keep their storage, for the next to use. */
typedef struct {
    sm_box *at;
    int32_t n, capacity;
} sm_boxes;

void sm_insert(pt_arena *arena, sm_boxes *boxes, int32_t place, const sm_box *box);
void sm_remove(sm_boxes *boxes, int32_t place);
void sm_store_all(pt_arena *arena, sm_boxes *to, const sm_boxes *from);
/* Makes all of them stale. */
void sm_mark_stale(sm_boxes *boxes);
/* The place of a box with the same labels, or -1. */
int32_t sm_find(const sm_boxes *boxes, const sm_box *box);

#endif
