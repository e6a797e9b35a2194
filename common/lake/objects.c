#include "common/lake/objects.h"

#include "common/base/system.h"

#include <pthread.h>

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
    pthread_mutex_t lock;
    pthread_cond_t turns[LP_LAKE_THREADS]; /* by number, so that a turn wakes only its own thread */
    size_t turn;
    bool failed;
    lp_error *first_error;
} queue;

/* Tasks start in order, so the one whose turn it is has a thread. Only that one touches the outcome. */
static bool get_and_visit(void *context, size_t number, unsigned worker, lp_error *err) {
    (void)worker;
    queue *line = context;
    const char *name = line->objects->items[number].name;
    lp_buf bytes = {0};
    bool ok = !name || lp_store_get(line->store, name, LP_MAX_METADATA_BYTES, &bytes, NULL, err);
    pthread_mutex_lock(&line->lock);
    while (line->turn != number)
        pthread_cond_wait(&line->turns[number % LP_LAKE_THREADS], &line->lock);
    if (!line->failed && !(ok && line->visit(line->context, number, lp_buf_view(&bytes), err))) {
        line->failed = true;
        *line->first_error = *err;
    }
    ok = !line->failed;
    pthread_cond_broadcast(&line->turns[++line->turn % LP_LAKE_THREADS]);
    pthread_mutex_unlock(&line->lock);
    lp_buf_free(&bytes);
    return ok;
}

bool lp_get_in_order(lp_store *store, const lp_wanted_objects *objects, lp_object_visitor *visit,
                     void *context, lp_error *err) {
    queue line = {store, objects, visit, context, PTHREAD_MUTEX_INITIALIZER, .first_error = err};
    for (size_t i = 0; i < LP_LAKE_THREADS; i++)
        line.turns[i] = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    uint64_t total = 0;
    LP_EACH (object, objects)
        total += object->size;
    return lp_parallel(objects->count, lp_threads_for(objects->count, total), get_and_visit, &line,
                       &(lp_error){0});
}
