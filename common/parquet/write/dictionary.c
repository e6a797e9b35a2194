#include "common/parquet/write/dictionary.h"

#include "common/parquet/write/identity.h"

/* zstd finds repeats by itself, so a dictionary and its second page pay only where they are many. */
enum { LEAST_VALUES = 16, LEAST_USES = 3, FIRST_LOOK = 128 };

/* Few collisions mean few mispredicted branches, which cost more than the hashing. */
enum { SLOTS_AN_ENTRY = 8, FIRST_SLOTS = SLOTS_AN_ENTRY * FIRST_LOOK };

/* The slot that holds the value, or else the free one where it belongs. */
static inline uint32_t *slot_for(const lp_dictionary *dictionary, const lp_value *value) {
    for (size_t i = lp_stir_value(0, value);; i++) {
        uint32_t *slot = &dictionary->slots.items[i & (dictionary->slots.count - 1)];
        if (!*slot || lp_identical(&dictionary->entries.items[*slot - 1], value))
            return slot;
    }
}

static void resize_table(lp_dictionary *dictionary, size_t count) {
    dictionary->slots.count = 0;
    LP_RESERVE(&dictionary->slots, count);
    memset(dictionary->slots.items, 0, count * sizeof *dictionary->slots.items);
    dictionary->slots.count = count;
    for (uint32_t i = 0; i < dictionary->entries.count; i++)
        *slot_for(dictionary, &dictionary->entries.items[i]) = i + 1;
}

static inline uint32_t index_of(lp_dictionary *dictionary, const lp_value *value) {
    uint32_t *slot = slot_for(dictionary, value);
    if (*slot)
        return *slot - 1;
    LP_PUSH(&dictionary->entries, *value);
    dictionary->bytes += lp_tag_has_bytes(value->tag) ? value->len : sizeof value->u;
    *slot = (uint32_t)dictionary->entries.count;
    if (dictionary->entries.count * SLOTS_AN_ENTRY > dictionary->slots.count)
        resize_table(dictionary, dictionary->slots.count * 4);
    return (uint32_t)dictionary->entries.count - 1;
}

/* Values that have hardly repeated by the first look are unlikely to repeat enough later. */
static bool is_hopeless(size_t entries, size_t seen, size_t count) {
    return entries > count / LEAST_USES || (seen <= FIRST_LOOK && entries > FIRST_LOOK * 3 / 4);
}

bool lp_dictionary_build(lp_dictionary *dictionary, const lp_value *values, size_t count, size_t most_bytes) {
    if (count < LEAST_VALUES || values[0].tag == LP_V_BOOL)
        return false;
    dictionary->entries.count = dictionary->indices.count = dictionary->bytes = 0;
    resize_table(dictionary, FIRST_SLOTS);
    LP_RESERVE(&dictionary->indices, count);
    uint32_t *indices = dictionary->indices.items;
    for (size_t i = 0; i < count; i++) {
        bool continues_run =
            i > 1 && indices[i - 1] == indices[i - 2] && lp_identical(&values[i], &values[i - 1]);
        indices[i] = continues_run ? indices[i - 1] : index_of(dictionary, &values[i]);
        if (dictionary->bytes > most_bytes || is_hopeless(dictionary->entries.count, i + 1, count))
            return false;
    }
    dictionary->indices.count = count;
    return true;
}

void lp_dictionary_free(lp_dictionary *dictionary) {
    LP_VEC_FREE(&dictionary->entries);
    LP_VEC_FREE(&dictionary->indices);
    LP_VEC_FREE(&dictionary->slots);
}
