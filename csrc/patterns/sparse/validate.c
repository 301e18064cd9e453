/* The invariants of nodes and indexes, for asserts. */
#include "patterns/sparse/sparse.h"

bool pt_sparse_is_valid(const pt_sparse *sparse) {
    const pt_space *space = sparse->node->space;
    bool valid = pt_node_is_valid(sparse->node);
    for (int d = 0; d < space->n_dims; d++) {
        const int32_t *at = sparse->at[d], *twin_at = sparse->at[space->twin[d]];
        pt_side side = pt_side_of(sparse->node, d);
        for (int64_t c = 0; c < sparse->n_cells && valid; c++)
            valid = at[c] >= 0 && at[c] < space->size[d] && pt_is_live(side, at[c]) &&
                    (at == twin_at || at[c] != twin_at[c]) && sparse->degrees[c] > 0 &&
                    sparse->degrees[c] <= PT_FULL_DEGREE;
    }
    return valid;
}

static bool slice_is_valid(const pt_sparse_index *index, int32_t rank) {
    bool valid = true;
    for (int32_t c = index->slice_starts[rank]; c < index->slice_starts[rank + 1] && valid; c++) {
        pt_slice_cell cell = index->slice_cells[c];
        valid = cell.fibre >= 0 && cell.fibre < index->n_fibres;
        if (valid && index->members)
            valid = cell.own >= index->fibre_starts[cell.fibre] && cell.own < cell.end &&
                    cell.end == index->fibre_starts[cell.fibre + 1] &&
                    index->members[cell.own].rank == rank &&
                    index->members[cell.own].degree == cell.degree &&
                    (cell.own + 1 == cell.end || index->members[cell.own + 1].rank > rank);
    }
    for (int32_t i = 0; index->links && i < index->link_starts[rank + 1] - index->link_starts[rank];
         i++)
        valid &= index->linked_ranks[index->link_starts[rank] + i] != rank;
    return valid;
}

bool pt_sparse_index_is_valid(const pt_sparse_index *index, const pt_sparse *sparse) {
    pt_side side = pt_side_of(sparse->node, index->dim);
    bool valid = index->n_cells <= sparse->n_cells &&
                 index->slice_starts[index->n_ranks] == index->n_cells &&
                 (!index->links || index->link_starts[index->n_ranks] <= index->n_cells);
    for (int32_t rank = 0; rank < index->n_ranks && valid; rank++) {
        const uint64_t *role = rank < index->first_open     ? side.excluded
                               : rank < index->first_chosen ? side.open
                                                            : side.chosen;
        valid = index->ranks[index->elements[rank]] == rank &&
                pt_has_bit(role, (size_t)index->elements[rank]) && slice_is_valid(index, rank);
    }
    return valid;
}
