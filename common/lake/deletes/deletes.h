/* Inside common/lake: the three ways in which a table deletes rows of a file that it keeps. The formats say
 * which apply to each file; nothing is read until that file's rows are asked for. */
#pragma once

#include "common/lake/deletes/equality.h"
#include "common/lake/deletes/positions.h"
#include "common/lake/deletes/vector.h"

/* Of a file that has deletes; its set of them takes a bit a row. */
#define LP_MAX_ROWS_WITH_DELETES (1ull << 33)

typedef struct lp_file_deletes {
    const lp_deletion_vector *vector;
    lp_view path;     /* as position deletes spell it */
    int64_t sequence; /* of its data */
    /* The first position delete files of its own scope and of its partition's. Not all of a scope's reach it.
     */
    lp_position_deletes *position_scopes[2];
    LP_VEC(lp_equality_deletes *) equality_sets;
} lp_file_deletes;

/* Owns what the files of one listing share. All zeros is empty. */
typedef struct {
    LP_VEC(lp_position_deletes *) position_files;
    LP_VEC(lp_equality_deletes *) equality_sets;
    lp_scratch *scratch;
    lp_quota loading;
} lp_shared_deletes;

lp_position_deletes *lp_position_deletes_new(lp_shared_deletes *shared, const char *name);
lp_equality_deletes *lp_equality_deletes_new(lp_shared_deletes *shared, const lp_table_column *columns,
                                             size_t count);
void lp_shared_deletes_free(lp_shared_deletes *shared);

/* `set` arrives empty, with the file's row count. */
bool lp_apply_deletes(lp_store *store, const lp_lake_file *file, lp_row_set *set, lp_error *err);
