#include "common/lake/objects.h"

#include "common/base/pipeline.h"

#define FEWEST_THREADS 4

unsigned lp_threads_for(size_t count, uint64_t total_bytes) {
    uint64_t fitting = LP_HELD_BYTES / (total_bytes / LP_MAX(count, 1) + 1);
    return (unsigned)LP_MIN(LP_MAX(fitting, FEWEST_THREADS), LP_LAKE_THREADS);
}

typedef struct {
    lp_store *store;
    const lp_wanted_objects *objects;
    lp_object_visitor *visit;
    void *context;
    size_t taken;
    struct held_object {
        size_t number;
        lp_buf bytes;
    } slots[LP_LAKE_THREADS];
} queue;

static bool take_object(void *context, unsigned slot, bool *found, lp_error *err) {
    (void)err;
    queue *line = context;
    *found = line->taken < line->objects->count;
    if (*found)
        line->slots[slot].number = line->taken++;
    return true;
}

static bool get_object(void *context, unsigned slot, lp_error *err) {
    queue *line = context;
    struct held_object *held = &line->slots[slot];
    const char *name = line->objects->items[held->number].name;
    return !name || lp_store_get(line->store, name, LP_MAX_METADATA_BYTES, &held->bytes, NULL, err);
}

static bool visit_object(void *context, unsigned slot, lp_error *err) {
    queue *line = context;
    struct held_object *held = &line->slots[slot];
    bool ok = line->visit(line->context, held->number, lp_buf_view(&held->bytes), err);
    lp_buf_free(&held->bytes);
    return ok;
}

bool lp_get_in_order(lp_store *store, const lp_wanted_objects *objects, lp_object_visitor *visit,
                     void *context, lp_error *err) {
    queue line = {store, objects, visit, context};
    uint64_t total = 0;
    LP_EACH (object, objects)
        total += object->size;
    unsigned threads = (unsigned)LP_MIN(lp_threads_for(objects->count, total), LP_MAX(objects->count, 1));
    bool ok = lp_pipeline(&(lp_stages){take_object, get_object, visit_object}, &line, threads, err);
    for (unsigned i = 0; i < threads; i++)
        lp_buf_free(&line.slots[i].bytes);
    return ok;
}
