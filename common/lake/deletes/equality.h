/* Iceberg's equality deletes: Parquet files of keys, which delete the rows that earlier data files have for
 * them. */
#pragma once

#include "common/base/memory.h"
#include "common/lake/deletes/scratch.h"
#include "common/lake/scan.h"

#include <pthread.h>

/* The rows of one set's files. Each takes about 50 bytes of scratch. */
#define LP_MAX_EQUALITY_DELETES 2000000000

typedef struct {
    const char *name;
    int64_t sequence;
    uint64_t rows, size; /* as its manifest says */
    uint64_t tag;        /* of this file and all the later ones of its set */
} lp_equality_file;

/* The equality delete files of one scope that compare the same columns. They are merged when read, so a row
 * costs one probe however many there are. */
typedef struct lp_equality_deletes {
    struct lp_equality_deletes *next; /* in the scope */
    const lp_table_column *columns;
    size_t column_count;
    LP_VEC(lp_equality_file) files; /* by sequence, once the listing is made */
    lp_scratch *scratch;

    pthread_mutex_t lock;
    bool loaded;
    uint64_t table, slot_count; /* in the scratch */
} lp_equality_deletes;

/* Adds the rows of a data file, of that sequence number, whose keys a later file of the set has. */
bool lp_apply_equality(lp_store *store, lp_equality_deletes *deletes, const lp_lake_file *file,
                       int64_t sequence, lp_row_set *set, lp_error *err);
