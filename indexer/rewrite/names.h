/* The names in an output folder:
 *
 *   FOLDER/lakepoint-00000.parquet                    data
 *   FOLDER/lakepoint-00001.INPUTS.parquet             more of it; INPUTS is from the partition's fingerprint
 *   FOLDER/bucket=0007/lakepoint-00000-HASH.parquet   with --buckets; HASH is of the key and their count
 *   FOLDER/lakepoint-00000.incomplete.parquet         a fence, beside a first file while several change
 *   _lakepoint_rewrite/source-HASH                    empty: which lake this came from
 *   _lakepoint_rewrite/done-FOLDERHASH-HASH           empty: a folder is up to date with these inputs
 *   _lakepoint_rewrite/commits/RUN                    empty: the last run that was committed
 *   _lakepoint_rewrite/commits/pending                the commit record, until it is carried out
 *   _lakepoint_rewrite/runs/RUN/...                   plans and staged files, only while a run lasts
 *
 * A first file keeps its name, so that it is replaced in one step. Later ones get new names, so that the old
 * ones can go beforehand, however often a commit is repeated.
 *
 * All lasting state is in the names of empty objects. One listing reads it, and readers that take every file
 * with contents for Parquet are not misled. */
#pragma once

#include "common/lake/folder/rewritten.h"
#include "indexer/rewrite/staged.h"

#define LP_RUNS_FOLDER LP_REWRITE_STATE "runs"
#define LP_PLAN_NAME "plan"

const char *lp_data_name(const lp_rewrite_settings *settings, const lp_staged *partition, uint32_t bucket,
                         size_t number, lp_arena *arena);

/* The name of the fence that goes with a first file. */
const char *lp_fence_name(const char *first, lp_arena *arena);

typedef struct {
    lp_view folder; /* of the partition, without the bucket */
    bool is_first;  /* of its bucket, or of the folder */
} lp_data_name_parts;

/* False for any name that those two do not make. */
bool lp_parse_data_name(const char *name, lp_data_name_parts *out);

/* 16 random hex digits. */
void lp_random_id(char out[static 17]);
