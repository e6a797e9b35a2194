/* Some whole rows of one leaf, gathered from its pages, and the nested values that several leaves make. */
#pragma once

#include "common/base/memory.h"
#include "common/parquet/decode/levels.h"

/* All zeros is empty. */
typedef struct {
    lp_buf repetitions;      /* empty where the leaf does not repeat */
    lp_buf definitions;      /* its `len` is the count of entries */
    LP_VEC(lp_value) values; /* those that are not null; once spread, one for each entry */
    size_t next;             /* the entry that assembly has come to */
} lp_pq_entries;

void lp_pq_entries_clear(lp_pq_entries *entries);
void lp_pq_entries_free(lp_pq_entries *entries);

/* Appends the levels from `from` up to `to`, and `value_count` values for the caller to fill. NULL past the
 * limit on entries. */
lp_value *lp_pq_entries_add(lp_pq_entries *entries, const lp_pq_levels *levels, uint32_t from, uint32_t to,
                            uint32_t value_count, lp_error *err);
/* Puts nulls among the values, once all are in. */
void lp_pq_entries_spread(lp_pq_entries *entries, const lp_pq_leaf *leaf);

/* A value for each of `rows` rows of a column. `leaves` are the spread entries of the leaves beneath it, from
 * its first. The values borrow from those and from the arena. NULL where the levels make no such rows. */
const lp_value *lp_pq_assemble(const lp_pq_node *column, lp_pq_entries *leaves, size_t rows, lp_arena *arena,
                               lp_error *err);
