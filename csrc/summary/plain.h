/* Naming a finding plainly. A strong signal pays for leaving out labels that hardly matter, and for
 * taking in ones that ride along, but its reader wants "this label, whatever the others". */
#ifndef PT_SUMMARY_PLAIN_H
#define PT_SUMMARY_PLAIN_H

#include "summary/climb.h"

/* Gives dimensions of the climber's box all their labels, or only their best, where the data allow
 * that reading and most of the gain is kept. Judges the box, and pins it if a climb would undo that
 * reading. */
void sm_make_plain(sm_climber *climber);

/* Against fitted levels, a box that names two dimensions cannot be told from the corner opposite,
 * nor from the two low corners beside it. This takes the smallest. */
void sm_prefer_small_corner(sm_climber *climber);

#endif
