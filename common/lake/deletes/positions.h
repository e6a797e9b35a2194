/* Iceberg's position deletes: a Parquet file of (path, position) pairs, read once for all the data files that
 * it may reach. */
#pragma once

#include "common/base/intern.h"
#include "common/base/quota.h"
#include "common/lake/deletes/scratch.h"
#include "common/lake/lake.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct lp_position_deletes {
    struct lp_position_deletes *next; /* in its scope */
    const char *name;
    uint64_t size, tag;
    int64_t sequence;
    lp_view first_path, last_path; /* bounds on the data files that it names; empty where unknown */
    size_t users; /* the data files that have yet to ask; its paths are dropped after the last */

    lp_scratch *scratch;
    lp_quota *loading; /* the memory for files that are read side by side, by all of a listing's callers */
    pthread_mutex_t lock;
    atomic_bool loaded;
    lp_intern paths;
    LP_VEC(struct lp_position_run) last_runs; /* for each path */
} lp_position_deletes;

/* Whether it may have rows of a data file, which it calls `path`. */
static inline bool lp_positions_reach(const lp_position_deletes *file, lp_view path, int64_t sequence) {
    return sequence <= file->sequence && lp_view_compare(file->first_path, path) <= 0 &&
           (!file->last_path.len || lp_view_compare(path, file->last_path) <= 0);
}

/* Adds a data file's rows from those of a scope's files, from `first` on, that reach it. */
bool lp_apply_positions(lp_store *store, lp_position_deletes *first, lp_view path, int64_t sequence,
                        lp_row_set *set, lp_error *err);
void lp_drop_positions(lp_position_deletes *file);
