/* Makes the values of a nested column from the entries of its leaves. */
#pragma once

#include "common/parquet/decode/entries.h"

/* A value for each of `rows` rows of a column. `leaves` are the spread entries of the leaves beneath it, from
 * its first. The values borrow from those and from the arena. NULL where the levels make no such rows. */
const lp_value *lp_pq_assemble(const lp_pq_node *column, const lp_pq_entries *leaves, size_t rows,
                               lp_arena *arena, lp_error *err);
