/* The actions that make one version of a Delta table, from whichever files of `_delta_log` hold them. */
#pragma once

#include "common/lake/json.h"
#include "common/store/store.h"

#define LP_DELTA_LATEST INT64_MAX

/* Visits a checkpoint's actions and then those of each later commit, in order, as the JSON that a commit
 * would hold. `*version` is the one wanted, or LP_DELTA_LATEST, and becomes the one reached. */
bool lp_delta_replay(lp_store *table, int64_t *version, lp_json_visitor *visit, void *context, lp_error *err);

/* Whether the commits up to `version` that the log still has show delta-rs, and no other engine adding files.
 * It reads them all. */
bool lp_delta_is_from_delta_rs(lp_store *table, int64_t version, bool *out, lp_error *err);
