/* Values as the API spells them. */
#pragma once

#include "common/value/type.h"

typedef struct {
    bool quote_int64; /* for JavaScript clients */
} lp_spelling;

void lp_put_value_json(lp_buf *out, const lp_type *type, lp_value value, lp_spelling spelling);
/* The same without JSON's quotes, as valid UTF-8: nothing for null, and JSON for a nested value. */
void lp_put_value_text(lp_buf *out, const lp_type *type, lp_value value);

/* Writes rows as JSON objects, with the member names escaped once. */
typedef struct {
    const lp_type *row_type;
    const struct lp_label *labels;
    lp_spelling spelling;
} lp_row_speller;

lp_row_speller lp_row_speller_for(const lp_type *row_type, lp_spelling spelling, lp_arena *arena);
void lp_put_row_json(lp_buf *out, const lp_row_speller *speller, const lp_value *cells);
