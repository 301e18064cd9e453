/* Where the climbs of `summarize` start: at the caller's fragments, at cells, or inside a box. */
#ifndef PT_SUMMARIZE_SEEDS_H
#define PT_SUMMARIZE_SEEDS_H

#include "summary/search/seeds.h"

sm_seeded_climb sm_climb_to_dense_box;

/* Looks for a denser part of the model's box at `place`, from a random slice of it. */
void sm_climb_to_part(sm_climber *climber, int32_t place, uint64_t *state);

/* Climbs from a random slice of the box. */
void sm_climb_from_slice(sm_climber *climber, const sm_box *box, uint64_t *state);

#endif
