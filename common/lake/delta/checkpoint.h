/* A Delta checkpoint, classic or V2, with the sidecar files that it names. */
#pragma once

#include "common/lake/json.h"
#include "common/store/store.h"

/* Visits its `add`, `metaData` and `protocol` actions, as the JSON that a commit would hold. Its files are
 * read side by side, so they come in no order: one at a time, though not on one thread. */
bool lp_delta_read_checkpoint(lp_store *table, const char *const *parts, size_t count, lp_json_visitor *visit,
                              void *context, lp_error *err);
