/* What the searches share as problems: one worker leads, and the others help with its loops. */
#ifndef PT_SUMMARY_SEARCH_H
#define PT_SUMMARY_SEARCH_H

#include "summary/search/pool.h"

/* The first member of each search's own struct. */
typedef struct sm_search {
    pt_problem base;
    void (*lead)(struct sm_search *search); /* starts with the trees built */
    pt_worker *leader;
    sm_tensor tensor;
    sm_model model;
    sm_pool pool;
} sm_search;

/* A struct of this size, or NULL. The caller sets the tensor's objective, and the pool's climb and
 * limit. */
void *sm_search_new(size_t bytes, void (*lead)(sm_search *), const pt_cells *cells,
                    const pt_outline *outline);

/* False if there is no row, or some dimension has too few labels for the outline. */
bool sm_can_obey(const sm_tensor *tensor);

void sm_emit(pt_worker *leader, const sm_box *box, bool final, int32_t rank, double sum,
             double size, double merit);

#endif
