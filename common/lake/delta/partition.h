/* The typed values of a Delta file's partition columns, from the texts in its `add` action. */
#pragma once

#include "common/lake/json.h"

typedef struct {
    lp_value values; /* in the arena */
    uint64_t tag;    /* of what the writer's zone has moved them by; 0 for nothing */
} lp_delta_partition;

/* `texts` is the action's `partitionValues`, and `writer_zone` is as in lp_lake_options. Without one, a
 * timestamp that has no offset is LP_E_BAD_REQUEST. */
bool lp_delta_partition_of(json_t *texts, const lp_type *columns, const char *writer_zone, lp_arena *arena,
                           lp_delta_partition *out, lp_error *err);
