/* Notes on tuples of values that were seen lately, so that work on a repeated one is done once.
 * Values are told apart by their bits: two from one dictionary entry are the same, and two copies of a text
 * are not. So a note is good only while all that its values borrow is still there. */
#pragma once

#include "common/value/value.h"

typedef struct {
    lp_value *slots; /* zeroed at first; each is `width` values and then their note */
    uint32_t slot_count, width;
    bool borrows; /* some value in it does */
} lp_memo;

/* For a memo on the heap, all zeros at first; free() its `slots`. Forgets all if it borrows, and gives it
 * a size that suits so many uses in all. */
void lp_memo_renew(lp_memo *memo, uint32_t width, uint64_t uses);

static inline size_t lp_memo_size(const lp_memo *memo) {
    return (size_t)memo->slot_count * (memo->width + 1) * sizeof *memo->slots;
}

/* The tuple's note. It is null, for the caller to set, where the tuple is new or was forgotten. */
static inline lp_value *lp_memo_note(lp_memo *memo, const lp_value *tuple) {
    uint64_t hash = 0;
    for (uint32_t i = 0; i < memo->width; i++)
        hash = (hash + (hash >> 32) + tuple[i].u) * 0x9e3779b97f4a7c15;
    lp_value *slot = memo->slots + ((hash >> 32) * memo->slot_count >> 32) * (memo->width + 1);
    for (uint32_t i = 0; i < memo->width; i++) {
        if (slot[i].u != tuple[i].u || slot[i].len != tuple[i].len || slot[i].tag != tuple[i].tag) {
            memo->borrows |= lp_value_borrows(slot[i] = tuple[i]);
            slot[memo->width] = (lp_value){0};
        }
    }
    return slot + memo->width;
}
