/* Heap memory and growable arrays. Allocation aborts rather than fails, so a size that comes from a file or
 * a peer is checked against a stated limit first. Everything here is released with free(). */
#pragma once

#include "common/base/view.h"

#include <stdlib.h>

void *lp_alloc(size_t size) __attribute__((malloc, returns_nonnull));
void *lp_alloc_zeroed(size_t count, size_t size) __attribute__((malloc, returns_nonnull));
void *lp_resize(void *block, size_t count, size_t size) __attribute__((returns_nonnull));
char *lp_strdup(const char *text) __attribute__((malloc, returns_nonnull));
char *lp_format(const char *format, ...) LP_PRINTF(1, 2) __attribute__((malloc, returns_nonnull));

#define LP_NEW(type) ((type *)lp_alloc_zeroed(1, sizeof(type)))
#define LP_NEW_ARRAY(type, count) ((type *)lp_alloc_zeroed(count, sizeof(type)))

/* A growable array; all zeros is empty. The macros evaluate `vec`, a pointer to one, more than once. */
#define LP_VEC(type) \
    struct { \
        type *items; \
        size_t count, capacity; \
    }
#define LP_RESERVE(vec, more) \
    ((vec)->capacity - (vec)->count < (size_t)(more) \
         ? (void)((vec)->items = \
                      lp_grow((vec)->items, &(vec)->capacity, (vec)->count + (more), sizeof *(vec)->items)) \
         : (void)0)
#define LP_PUSH(vec, ...) \
    (LP_RESERVE(vec, 1), (vec)->items[(vec)->count] = (__VA_ARGS__), (void)(vec)->count++)
#define LP_EACH(item, vec) \
    for (__typeof__(&*(vec)->items) item = (vec)->items; item && item < (vec)->items + (vec)->count; item++)
#define LP_VEC_FREE(vec) (free((vec)->items), (void)memset(vec, 0, sizeof *(vec)))

void *lp_grow(void *items, size_t *capacity, size_t needed, size_t size) __attribute__((returns_nonnull));
/* qsort that accepts an empty array at NULL. */
void lp_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));
