/* Which known name a mistyped one most likely stands for. Start with `typed`, then offer each known name. */
#pragma once

#include "common/base/view.h"

typedef struct {
    lp_view typed;
    const char *name; /* the first of the nearest so far, borrowed; NULL where none is near */
    unsigned slips;   /* between the two */
} lp_nearest;

/* Letter case, '_', '-' and spaces do not count. Past those, a name is near within one slip (a character
 * added, lost or changed, or two swapped) for every three characters typed, and two at most.
 * Returns whether this one is now the nearest. */
bool lp_nearest_offer(lp_nearest *nearest, const char *name);
