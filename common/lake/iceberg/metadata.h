/* Finding and reading an Iceberg table's metadata file without a catalog. */
#pragma once

#include "common/lake/json.h"
#include "common/store/store.h"

/* The current one in `metadata/`, and its name in `arena`. Where the folder shows that only a catalog could
 * say which that is, it is LP_E_CONFLICT. Release with json_decref. */
json_t *lp_iceberg_find_metadata(lp_store *table, lp_arena *arena, const char **name, lp_error *err);

/* Plain or gzipped. Release with json_decref. */
json_t *lp_iceberg_read_metadata(lp_store *table, const char *name, lp_error *err);
