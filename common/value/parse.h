/* Values from the text that a user types: the reverse of spell.h, for types that are not nested. */
#pragma once

#include "common/base/calendar.h"
#include "common/value/type.h"

/* LP_E_BAD_REQUEST where the type cannot hold the text exactly. The value borrows from `text` or `arena`. */
bool lp_value_parse(const lp_type *type, lp_view text, const lp_zone *zone, lp_arena *arena, lp_value *out,
                    lp_error *err);

/* A place in a column's order: `value` itself, or a place between it and the next value of the type. */
typedef struct {
    lp_value value;
    bool just_above;
} lp_bound;

/* For something to compare with: any number will do for a numeric type, and any precision for a time. */
bool lp_value_parse_bound(const lp_type *type, lp_view text, const lp_zone *zone, lp_arena *arena,
                          lp_bound *out, lp_error *err);
