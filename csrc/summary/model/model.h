/* The chosen boxes, and what they predict.
 *
 * Nothing is stored per cell. Each label has a mask of the boxes that hold it, densest first, so
 * a cell's prediction is the effect of the first box in the intersection of its labels' masks.
 */
#ifndef PT_SUMMARY_MODEL_H
#define PT_SUMMARY_MODEL_H

#include "summary/model/box.h"
#include "summary/model/fibres.h"

typedef struct {
    const sm_tensor *tensor;
    sm_boxes boxes; /* densest first */
    sm_uncovered uncovered;
    int64_t n_changes;
    int32_t n_words;              /* of a mask */
    uint64_t *masks[PT_MAX_DIMS]; /* by label */
} sm_model;

static inline const uint64_t *sm_mask(const sm_model *model, int dim, int32_t label) {
    return model->masks[dim] + (size_t)label * (size_t)model->n_words;
}

/* The densest box in both masks, or SM_NONE. */
static inline int32_t sm_first(const uint64_t *a, const uint64_t *b, int32_t n_words) {
    if (n_words == 1) { /* the usual case, with no branch to mispredict */
        uint64_t both = *a & *b;
        return pt_lowest_bit(both | (uint64_t)1 << 63) | -(int32_t)!both;
    }
    for (int32_t w = 0; w < n_words; w++)
        if (a[w] & b[w])
            return 64 * w + pt_lowest_bit(a[w] & b[w]);
    return SM_NONE;
}

/* Only the leader changes the model, in the problem's arena, and never during a parallel loop.
 * The total of a box that comes or goes must be up to date. */
void sm_model_start(pt_worker *leader, sm_model *model);
void sm_model_add(pt_worker *leader, sm_model *model, const sm_box *box);
void sm_model_drop(pt_worker *leader, sm_model *model, int32_t place);
/* Replaces all boxes by those of an earlier model. */
void sm_model_set(pt_worker *leader, sm_model *model, const sm_boxes *boxes,
                  sm_uncovered uncovered);

/* The densest box that holds a leaf of the first tree, or NULL. */
const sm_box *sm_holder(const sm_model *model, int32_t leaf);

#endif
