/* What the searches share as problems: one worker leads, and the others help with its loops. */
#ifndef PT_SUMMARY_SEARCH_H
#define PT_SUMMARY_SEARCH_H

#include "summary/selection.h"

/* The first member of each search's own struct. */
typedef struct sm_search {
    pt_problem base;
    void (*lead)(struct sm_search *search); /* starts with the trees built and an empty model */
    int32_t k;
    sm_tensor tensor;
    sm_selection selection;
} sm_search;

/* A struct of this size, or NULL. The caller sets the tensor's price. */
void *sm_search_new(size_t bytes, void (*lead)(sm_search *), const pt_cells *cells,
                    const pt_outline *outline, int32_t k);

/* False if there is no row, or some dimension has too few labels for the outline. */
bool sm_can_obey(const sm_tensor *tensor);

void sm_emit(pt_worker *leader, const sm_box *box, bool final, int32_t rank, double sum,
             double size, double merit);

#endif
