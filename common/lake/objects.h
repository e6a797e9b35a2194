/* Reading the many small objects that a table's metadata and deletes are made of. */
#pragma once

#include "common/base/memory.h"
#include "common/store/store.h"

/* One file of a table's metadata, stored or uncompressed. */
#define LP_MAX_METADATA_BYTES (1u << 30)
/* Requests at once, and the memory that their objects may take. */
#define LP_LAKE_THREADS 64
#define LP_HELD_BYTES (64u << 20)

/* How many of these objects to hold at once: fewer than LP_LAKE_THREADS where they are large. */
unsigned lp_threads_for(size_t count, uint64_t total_bytes);

typedef struct {
    const char *name; /* NULL is visited with no bytes */
    uint64_t size;    /* roughly */
} lp_wanted_object;

typedef LP_VEC(lp_wanted_object) lp_wanted_objects;

/* `bytes` last for the call. */
typedef bool lp_object_visitor(void *context, size_t number, lp_view bytes, lp_error *err);

/* Fetches the objects side by side, and visits them one at a time and in order, though not on one thread. */
bool lp_get_in_order(lp_store *store, const lp_wanted_objects *objects, lp_object_visitor *visit,
                     void *context, lp_error *err);
