/* One `where` condition, with its operands in its column's type. */
#pragma once

#include "common/query/condition.h"
#include "common/query/selection.h"
#include "common/value/parse.h"

typedef struct {
    uint32_t input; /* for the query to set */
    unsigned accepts;
    bool as_numbers;
    const lp_bound *bounds; /* ascending */
    size_t bound_count;
} lp_filter;

/* Fails for a nested column, which can be neither compared, grouped nor ranked. */
bool lp_check_comparable(const char *name, const lp_type *type, lp_arena *arena, lp_error *err);
/* The filter borrows from the condition's text and the arena. */
bool lp_filter_compile(const lp_condition *condition, const lp_field *field, const lp_zone *zone,
                       lp_arena *arena, lp_filter *out, lp_error *err);
bool lp_filter_accepts(const lp_filter *filter, lp_value value);
/* Keeps the selected places whose values it accepts. */
void lp_filter_narrow(const lp_filter *filter, const lp_value *values, lp_selection *selection);

/* A value of a column with `whole_numbers` as an INT, or null. */
lp_value lp_whole_number(lp_value text);
