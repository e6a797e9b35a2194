/* Notes on tuples of values that were seen lately, so that work on a repeated one is done once.
 * Values are told apart by their bits: two from one dictionary entry are the same, and two copies of a text
 * are not. So a note is good only while all that its values borrow is still there. */
#pragma once

#include "common/value/value.h"

typedef struct {
    lp_value *slots; /* zeroed at first; each is `width` values and then their note */
    uint32_t slot_count, width;
} lp_memo;

static inline lp_value *lp_memo_slot(lp_memo memo, const lp_value *tuple) {
    uint64_t hash = 0;
    for (uint32_t i = 0; i < memo.width; i++)
        hash = (hash + (hash >> 32) + tuple[i].u) * 0x9e3779b97f4a7c15;
    return memo.slots + ((hash >> 32) * memo.slot_count >> 32) * (memo.width + 1);
}

/* The note in the tuple's slot. It is null, for the caller to set, where the tuple is new or was forgotten.
 */
static inline lp_value *lp_memo_note(lp_memo memo, lp_value *slot, const lp_value *tuple) {
    for (uint32_t i = 0; i < memo.width; i++) {
        if (!lp_value_is_same(slot[i], tuple[i])) {
            slot[i] = tuple[i];
            slot[memo.width] = (lp_value){0};
        }
    }
    return slot + memo.width;
}
