/* The output folder: what it holds, and the only code that changes what its readers see. */
#pragma once

#include "indexer/rewrite/access.h"
#include "indexer/rewrite/partitions.h"
#include "indexer/rewrite/staged.h"

/* As one listing found it. Later changes do not show, so it serves for one commit. */
typedef struct lp_output lp_output;

/* LP_E_CONFLICT where it holds a file that no rewrite wrote. Hidden files are let be. */
lp_output *lp_output_read(lp_store *out, lp_error *err);
void lp_output_free(lp_output *output); /* accepts NULL */

size_t lp_output_partition_count(const lp_output *output);
bool lp_output_is_current(const lp_output *output, const char *folder, uint64_t fingerprint);
/* The folders that it has and `partitions` has not, in the arena. */
lp_folder_ids lp_output_vanished(const lp_output *output, const lp_partitions *partitions, lp_arena *arena);

/* Whether it holds data from a lake other than `source`. */
bool lp_output_has_other_source(const lp_output *output, const char *source);
/* Comes before any data. */
bool lp_output_claim(const lp_output *output, const char *source, lp_error *err);

/* LP_E_CORRUPT_DATA if a new file is lost. Once the change is `begun`, one may be in its place already. */
bool lp_output_check_staged(const lp_output *output, const lp_change *change, bool begun, lp_error *err);
/* May be repeated, even at the same time. Each file appears whole, and a partition of one file, or of one in
 * each bucket, is replaced in a step. Any other lacks rows for a while, and is fenced until it is whole. */
bool lp_output_apply(const lp_output *output, const lp_change *change, lp_error *err);

/* Deletes the plans and staged files of `run`, or of every run if that is NULL. */
bool lp_output_sweep(lp_store *out, const char *run, lp_error *err);
bool lp_output_was_committed(lp_store *out, const char *run, bool *committed, lp_error *err);
