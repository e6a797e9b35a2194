/* Which field of a file's struct is which of the table's. */
#pragma once

#include "common/base/memory.h"
#include "common/value/type.h"

#define LP_NO_FIELD UINT32_MAX

typedef LP_VEC(struct lp_match_label) lp_match_labels;

/* Set the first three, and keep it for all the fields of one pair of structs. */
typedef struct {
    const lp_type *table, *file;
    lp_arena *arena;

    lp_match_labels file_ids, file_names, table_names; /* sorted, and empty until they are needed */
} lp_matcher;

/* The file's field for field `number` of the table's, or LP_NO_FIELD: by id where both go by ids, else by
 * exact name, else by a case-blind name that no other field of the table shares. */
bool lp_match_field(lp_matcher *matcher, uint32_t number, uint32_t *out, lp_error *err);
