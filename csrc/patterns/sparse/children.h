/* Making the children of a sparse node, without looking at the parts of it that they lose.
 *
 * In the dimension branched on, a child keeps the *partners* of the element that it chooses: those
 * whose slices overlap that element's enough to be in a pattern with it. In the others, it keeps
 * the elements that have enough cells with the partners. Here the elements of the dimension
 * branched on go by their ranks.
 */
#ifndef PT_CHILDREN_H
#define PT_CHILDREN_H

#include "patterns/search/goal.h"
#include "patterns/sparse/sparse.h"

/* Lower bounds on sums of degrees, in any pattern of a child. */
typedef struct {
    int64_t to_join, to_extend; /* a partner's overlap, if it is open or if it is excluded */
    int64_t by_fibre;           /* along the dimension branched on */
    int64_t by_extension;       /* the slice of an excluded partner */
    int64_t by_slice[PT_MAX_DIMS];
    int64_t with_own[PT_MAX_DIMS]; /* the part of a slice that is in the chosen element's */
} partner_needs;

struct pt_child_builder {
    pt_walker *walker;
    const pt_node *parent;
    const pt_sparse_index *index;
    int n_dims, dim, twin;
    bool has_roles[PT_MAX_DIMS]; /* some elements are not open */
    int32_t least[PT_MAX_DIMS];  /* for which `needed` holds */
    partner_needs needed;
    int32_t lowest_useful;       /* lower ranks have too few cells to extend a pattern */
    int64_t enough[PT_MAX_DIMS]; /* the sum that an element needs for its cells to be gathered */
    int32_t *found;              /* scratch: links */

    /* These are all 0 between two children. */
    int64_t *sums[PT_MAX_DIMS];    /* of degrees: in the dimension branched on, the overlaps */
    int32_t *numbers[PT_MAX_DIMS]; /* in the child, plus one */
    int32_t n_touched[PT_MAX_DIMS], *touched[PT_MAX_DIMS]; /* the elements that have sums */
    int32_t sizes[PT_MAX_DIMS], *origins[PT_MAX_DIMS]; /* starting with the parent's chosen ones */

    /* The child under way. Its element's *inner* fibres may be in a pattern, and the *outer* ones,
     * which have one excluded element, in an extension. */
    int32_t rank, n_chosen, n_in_span;
    int32_t n_inner, n_outer;
    pt_slice_cell *inner, *outer;
};

/* Puts an element in the child, if it is not there yet, and returns its number there. */
static inline int32_t keep_element(pt_child_builder *b, int d, int32_t element) {
    if (!b->numbers[d][element]) {
        b->origins[d][b->sizes[d]] = element;
        b->numbers[d][element] = ++b->sizes[d];
    }
    return b->numbers[d][element] - 1;
}

static inline void add_to_sum(pt_child_builder *b, int d, int32_t element, int32_t degree) {
    b->touched[d][b->n_touched[d]] = element;
    b->n_touched[d] += !b->sums[d][element];
    b->sums[d][element] += degree;
}

static inline void clear_sums(pt_child_builder *b, int d) {
    for (int32_t i = 0; i < b->n_touched[d]; i++)
        b->sums[d][b->touched[d][i]] = 0;
    b->n_touched[d] = 0;
}

/* ---- partners.c ---- */

/* Gives the child under way its chosen partners, the open ones and the excluded ones, in that
 * order. False if it has no closed pattern. */
bool pt_find_partners(pt_child_builder *b);

#endif
