/* Some of the rows of one entry, by their places in it, ascending. */
#pragma once

#include "common/index/entry.h"

typedef struct {
    uint32_t count;
    bool is_whole; /* it has the first `count` places, and `places` is not filled in */
    uint16_t places[LP_MAX_ENTRY_ROWS];
} lp_selection;

static inline void lp_select_all(lp_selection *selection, uint32_t count) {
    selection->count = count;
    selection->is_whole = true;
}

static inline uint32_t lp_selected(const lp_selection *selection, uint32_t number) {
    return selection->is_whole ? number : selection->places[number];
}

/* Keeps the places for which `test`, an expression in `at`, holds. It does not branch on the outcome. */
#define LP_SELECT_WHERE(selection, at, test) \
    do { \
        uint32_t kept_ = 0; \
        for (uint32_t number_ = 0; number_ < (selection)->count; number_++) { \
            uint32_t at = lp_selected(selection, number_); \
            (selection)->places[kept_] = (uint16_t)(at); \
            kept_ += (bool)(test); \
        } \
        (selection)->is_whole &= kept_ == (selection)->count; \
        (selection)->count = kept_; \
    } while (0)
