#include "common/base/intern.h"

#include "common/base/hash.h"

enum { ADDED_TOGETHER = 64 };

struct lp_intern_slot {
    uint32_t hash;
    uint32_t position; /* in `keys`, from 1; 0 is a free slot */
};

static struct lp_intern_slot *probe(const lp_intern *set, lp_view key, uint32_t hash) {
    for (size_t i = hash;; i++) {
        struct lp_intern_slot *slot = &set->slots[i & (set->slot_count - 1)];
        if (!slot->position ||
            (slot->hash == hash && lp_view_equal(set->keys.items[slot->position - 1], key)))
            return slot;
    }
}

static void grow(lp_intern *set) {
    size_t count = LP_MAX(set->slot_count * 2, 16);
    struct lp_intern_slot *slots = LP_NEW_ARRAY(struct lp_intern_slot, count);
    for (size_t old = 0; old < set->slot_count; old++) {
        if (!set->slots[old].position)
            continue;
        size_t i = set->slots[old].hash & (count - 1);
        while (slots[i].position)
            i = (i + 1) & (count - 1);
        slots[i] = set->slots[old];
    }
    free(set->slots);
    set->slots = slots;
    set->slot_count = count;
}

static uint32_t add(lp_intern *set, lp_view key, uint32_t hash) {
    if (set->keys.count >= set->slot_count / 2)
        grow(set);
    struct lp_intern_slot *slot = probe(set, key, hash);
    if (!slot->position) {
        LP_PUSH(&set->keys, lp_arena_copy(&set->arena, key));
        *slot = (struct lp_intern_slot){hash, (uint32_t)set->keys.count};
    }
    return slot->position - 1;
}

uint32_t lp_intern_add(lp_intern *set, lp_view key) {
    return add(set, key, lp_checksum(key));
}

/* Finding a string takes three loads that wait on each other. This starts each for all the strings. */
static void prefetch_all(const lp_intern *set, const uint32_t *hashes, size_t count) {
    const lp_view *known[ADDED_TOGETHER];
    size_t mask = set->slot_count - 1, known_count = 0;
    for (size_t i = 0; i < count; i++)
        __builtin_prefetch(&set->slots[hashes[i] & mask]);
    for (size_t i = 0; i < count; i++) {
        size_t at = hashes[i] & mask;
        while (set->slots[at].position && set->slots[at].hash != hashes[i])
            at = (at + 1) & mask;
        if (set->slots[at].position)
            __builtin_prefetch(known[known_count++] = &set->keys.items[set->slots[at].position - 1]);
    }
    for (size_t i = 0; i < known_count; i++) {
        __builtin_prefetch(known[i]->data);
        __builtin_prefetch(known[i]->data + known[i]->len);
    }
}

void lp_intern_add_all(lp_intern *set, const lp_view *keys, size_t count, uint32_t *numbers) {
    for (size_t first = 0; first < count; first += ADDED_TOGETHER) {
        size_t end = LP_MIN(first + ADDED_TOGETHER, count);
        for (size_t i = first; i < end; i++)
            numbers[i] = lp_checksum(keys[i]);
        if (set->slots)
            prefetch_all(set, numbers + first, end - first);
        for (size_t i = first; i < end; i++)
            numbers[i] = add(set, keys[i], numbers[i]);
    }
}

void lp_intern_prefetch(const lp_intern *set, lp_view key) {
    if (set->slots)
        __builtin_prefetch(&set->slots[lp_checksum(key) & (set->slot_count - 1)]);
}

bool lp_intern_find(const lp_intern *set, lp_view key, uint32_t *number) {
    uint32_t position = set->slots ? probe(set, key, lp_checksum(key))->position : 0;
    if (position)
        *number = position - 1;
    return position != 0;
}

void lp_intern_clear(lp_intern *set) {
    /* A sparse table is emptied run by run, or one large use would slow all later ones. */
    if (set->keys.count < set->slot_count / 256)
        LP_EACH (key, &set->keys)
            for (size_t i = lp_checksum(*key); set->slots[i &= set->slot_count - 1].position; i++)
                set->slots[i].position = 0;
    else if (set->slots)
        memset(set->slots, 0, set->slot_count * sizeof *set->slots);
    set->keys.count = 0;
    lp_arena_reset(&set->arena);
}

void lp_intern_free(lp_intern *set) {
    LP_VEC_FREE(&set->keys);
    free(set->slots);
    lp_arena_free(&set->arena);
    *set = (lp_intern){0};
}

size_t lp_intern_size(const lp_intern *set) {
    return set->arena.size + set->keys.capacity * sizeof *set->keys.items +
           set->slot_count * sizeof *set->slots;
}
