/* From a file's columns to its table's: where each one lies, and how its values widen. */
#pragma once

#include "common/value/match.h"

/* Turns values of a file's type into the table's: struct fields matched, rescaled decimals and so on. */
typedef struct lp_conversion lp_conversion;

typedef enum {
    LP_FROM_FILE,     /* the column at `path` in the file's schema */
    LP_FROM_CONSTANT, /* the partition value numbered `path.steps[0]` */
    LP_FROM_INITIAL,  /* neither has it: `initial`, which may be null */
} lp_origin;

typedef struct {
    lp_origin origin;
    lp_path path;
    const lp_type *type;             /* as stored; the table's for LP_FROM_INITIAL */
    const lp_conversion *conversion; /* NULL where the stored values are right as they are */
    lp_value initial;
} lp_binding;

/* Finds the table's `column` in a file with these partition columns (a STRUCT, perhaps with no fields).
 * `schemas` has the table's schema and the file's. The file's own column wins. LP_E_CONFLICT where the stored
 * type does not widen to the table's. The binding borrows from the three types and the matcher's arena. */
bool lp_bind(lp_matcher *schemas, const lp_path *column, const lp_type *constants, lp_binding *out,
             lp_error *err);

/* In place; new items and digits go to the arena. A NULL conversion does nothing. */
void lp_convert(const lp_conversion *conversion, lp_value *values, size_t count, lp_arena *arena);
