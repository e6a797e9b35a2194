/* Numbers distinct byte strings 0, 1, 2... in order of arrival: the key side of a hash map whose values the
 * caller keeps in an array. It copies the strings. All zeros is empty. */
#pragma once

#include "common/base/arena.h"
#include "common/base/memory.h"

typedef struct {
    LP_VEC(lp_view) keys;
    struct lp_intern_slot *slots;
    size_t slot_count;
    lp_arena arena;
} lp_intern;

/* The string's number; a new one gets the old `keys.count`. */
uint32_t lp_intern_add(lp_intern *set, lp_view key);
/* The same for several in turn, and quicker in a large set, since their misses of the cache overlap. */
void lp_intern_add_all(lp_intern *set, const lp_view *keys, size_t count, uint32_t *numbers);
/* Starts fetching the string's place into the cache, for an add that will come a little later. */
void lp_intern_prefetch(const lp_intern *set, lp_view key);
bool lp_intern_find(const lp_intern *set, lp_view key, uint32_t *number);
size_t lp_intern_size(const lp_intern *set); /* the bytes that it holds */
void lp_intern_clear(lp_intern *set);
void lp_intern_free(lp_intern *set);
