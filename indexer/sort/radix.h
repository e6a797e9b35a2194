/* Sorts references by a 64-bit rank, in time linear in their number. */
#pragma once

#include "common/base/view.h"

typedef struct {
    uint64_t rank;
    union {
        const uint8_t *pointer;
        size_t number;
    };
} lp_ranked;

/* Stable. `scratch` has room for `count` items. */
void lp_radix_sort(lp_ranked *items, lp_ranked *scratch, size_t count);
