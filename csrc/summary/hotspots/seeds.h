/* Where the climbs of `hotspots` start. */
#ifndef PT_HOTSPOTS_SEEDS_H
#define PT_HOTSPOTS_SEEDS_H

#include "summary/search/seeds.h"

sm_seeded_climb sm_climb_to_hotspot;

#endif
