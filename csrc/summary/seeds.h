/* Where climbs start: the caller's fragments, or else cells that the model predicts badly. */
#ifndef PT_SUMMARY_SEEDS_H
#define PT_SUMMARY_SEEDS_H

#include "summary/climb.h"

enum { SM_BATCH = 16 }; /* seeds that are planted at once, and so the most threads of any use */

typedef struct {
    const pt_fragments *fragments; /* or NULL */
    double *promise;               /* by fragment: its gain when last judged, less for each use */
    double *weights;               /* by leaf: the running total of what each would gain alone */
    int32_t *parts;    /* the leaves at even steps of that sum, so that a draw reads little of it */
    int64_t screening; /* the work that a seed may spend on choosing where to start */
    int64_t weighed_at; /* the search's work at the time */
    int64_t n_changes;  /* and the model's */
} sm_seeds;

/* A well-mixed function of a counter, which stands in for chance. */
static inline uint64_t sm_random(uint64_t *state) {
    uint64_t x = *state += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

/* Brings the odds of the seeds up to date with the model, if enough `work` has passed to pay. */
void sm_weigh(pt_worker *leader, sm_seeds *seeds, const sm_model *model, int64_t work, bool force);

/* Loads the seed of this number and climbs from it; false if there is none. Numbers that differ
 * modulo SM_BATCH may run at once. */
bool sm_sprout(sm_climber *climber, sm_seeds *seeds, uint64_t number);

/* Looks for a denser part of the model's box at `place`, from a random slice of it. */
void sm_carve(sm_climber *climber, int32_t place, uint64_t *state);

/* Climbs from a random slice of the box. */
void sm_sprout_within(sm_climber *climber, const sm_box *box, uint64_t *state);

#endif
