/* A binary heap of pointers, as in a k-way merge: `sources[0]` is always the one that comes first. */
#pragma once

#include "common/base/view.h"

typedef bool lp_comes_first(const void *a, const void *b, const void *context);

/* Restores the order after the source at `at` has moved on. Inline, so that the comparison is too. */
static inline void lp_heap_sink(void **sources, size_t count, size_t at, lp_comes_first *comes_first,
                                const void *context) {
    for (size_t child = 2 * at + 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && comes_first(sources[child + 1], sources[child], context);
        if (!comes_first(sources[child], sources[at], context))
            return;
        void *source = sources[at];
        sources[at] = sources[child];
        sources[child] = source;
    }
}

static inline void lp_heap_build(void **sources, size_t count, lp_comes_first *comes_first,
                                 const void *context) {
    for (size_t at = count / 2; at-- > 0;)
        lp_heap_sink(sources, count, at, comes_first, context);
}
