#include "common/base/pipeline.h"

#include "common/base/memory.h"
#include "common/base/system.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct {
    const lp_stages *stages;
    void *context;
    unsigned slots;

    pthread_mutex_t taking;
    uint64_t taken;
    atomic_bool is_drained; /* or has failed */

    pthread_mutex_t delivering;
    pthread_cond_t *turns; /* by slot, so that a turn wakes only its own thread */
    uint64_t turn;
    bool failed;
} pipeline;

typedef struct {
    uint64_t number;
    unsigned slot;
    bool ok;
} item;

/* An item that failed is found too, so that its error waits for its turn. */
static bool take(pipeline *p, item *out, lp_error *err) {
    pthread_mutex_lock(&p->taking);
    bool found = !p->is_drained;
    *out = (item){p->taken, (unsigned)(p->taken % p->slots), true};
    p->taken++;
    if (found)
        out->ok = p->stages->take(p->context, out->slot, &found, err);
    if (!found || !out->ok)
        p->is_drained = true;
    pthread_mutex_unlock(&p->taking);
    return found || !out->ok;
}

/* False where this item is the first to fail. */
static bool deliver(pipeline *p, item done, lp_error *err) {
    pthread_mutex_lock(&p->delivering);
    while (p->turn != done.number)
        pthread_cond_wait(&p->turns[done.slot], &p->delivering);
    bool ok = p->failed || (done.ok && p->stages->deliver(p->context, done.slot, err));
    if (!ok) {
        p->failed = true;
        p->is_drained = true;
    }
    pthread_cond_broadcast(&p->turns[++p->turn % p->slots]);
    pthread_mutex_unlock(&p->delivering);
    return ok;
}

static bool run_thread(void *context, size_t number, unsigned worker, lp_error *err) {
    (void)number, (void)worker;
    pipeline *p = context;
    for (item next; take(p, &next, err);) {
        next.ok = next.ok && p->stages->work(p->context, next.slot, err);
        if (!deliver(p, next, err))
            return false;
    }
    return true;
}

bool lp_pipeline(const lp_stages *stages, void *context, unsigned threads, lp_error *err) {
    pipeline p = {stages,
                  context,
                  threads,
                  .taking = PTHREAD_MUTEX_INITIALIZER,
                  .delivering = PTHREAD_MUTEX_INITIALIZER,
                  .turns = LP_NEW_ARRAY(pthread_cond_t, threads)};
    for (unsigned i = 0; i < threads; i++)
        p.turns[i] = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    bool ok = lp_parallel(threads, threads, run_thread, &p, err);
    free(p.turns);
    return ok;
}
