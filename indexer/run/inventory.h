/* The objects in an index's folder that lakepoint wrote, as their names tell. */
#pragma once

#include "indexer/run/fragment.h"

typedef struct {
    const char *name;
    uint64_t size;
    int64_t modified_ms;
    lp_blob_ref ref; /* without its sizes; of kind LP_BLOB_NONE for what a killed write left behind */
} lp_stored_object;

typedef struct {
    LP_VEC(lp_stored_object) objects; /* in order of name */
    uint64_t last_version;            /* the highest manifest's */
    lp_arena arena;
} lp_inventory;

/* Free the inventory after a failure too. */
bool lp_inventory_take(lp_index *index, lp_inventory *out, lp_error *err);
const lp_stored_object *lp_inventory_find(const lp_inventory *inventory, const char *name);
void lp_inventory_free(lp_inventory *inventory);

/* Deletes what it can of the blobs of a run that is sure never to commit. gc takes the rest. */
void lp_discard_run(lp_target target);
