/* The typed values of a Delta file's partition columns, from the texts in its `add` action. */
#pragma once

#include "common/lake/json.h"

typedef struct {
    lp_value values; /* in the arena */
    uint64_t tag;    /* of what the writer's zone has moved them by; 0 for nothing */
} lp_delta_partition;

/* Whether the action's `partitionValues` have a timestamp without an offset, which is on its writer's clock.
 */
bool lp_delta_needs_zone(json_t *texts, const lp_type *columns);

/* `writer_zone` is as in lp_lake_options. LP_E_BAD_REQUEST if that is needed and NULL. */
bool lp_delta_partition_of(json_t *texts, const lp_type *columns, const char *writer_zone, lp_arena *arena,
                           lp_delta_partition *out, lp_error *err);
