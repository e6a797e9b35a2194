#include "common/base/system.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

uint64_t lp_now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

int64_t lp_wall_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void lp_sleep_ms(uint64_t milliseconds) {
    struct timespec left = {(time_t)(milliseconds / 1000), (long)(milliseconds % 1000) * 1000000};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

void lp_random_bytes(void *out, size_t len) {
    if (getentropy(out, len) != 0)
        abort();
}

/* SplitMix64. */
uint64_t lp_random(void) {
    static _Thread_local uint64_t state;
    if (!state)
        lp_random_bytes(&state, sizeof state);
    uint64_t mixed = state += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return mixed ^ mixed >> 31;
}

/* A container's CPU limit in cores, rounded up. */
static uint64_t quota_cores(void) {
    char line[64] = "";
    FILE *file = fopen("/sys/fs/cgroup/cpu.max", "re");
    if (!file)
        return UINT64_MAX;
    lp_view rest = lp_view_trim(lp_view_of(fgets(line, sizeof line, file) ? line : "")), first;
    fclose(file);
    uint64_t quota, period;
    bool limited = lp_view_split(&rest, ' ', &first) && lp_parse_uint(first, &quota) &&
                   lp_parse_uint(rest, &period) && quota && period;
    return limited ? (quota + period - 1) / period : UINT64_MAX;
}

unsigned lp_core_count(void) {
    cpu_set_t allowed;
    uint64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (uint64_t)CPU_COUNT(&allowed) : 1;
    uint64_t quota = quota_cores();
    return (unsigned)LP_MIN(cores, quota);
}

typedef struct {
    lp_task *task;
    void *context;
    size_t count;
    atomic_size_t next;
    atomic_uint workers;
    atomic_bool failed;
    lp_error *first_error;
} task_list;

static void *work(void *argument) {
    task_list *list = argument;
    unsigned worker = list->workers++;
    lp_error err;
    for (size_t number; !list->failed && (number = list->next++) < list->count;)
        if (!list->task(list->context, number, worker, &err) && !atomic_exchange(&list->failed, true))
            *list->first_error = err;
    return NULL;
}

bool lp_parallel(size_t count, unsigned threads, lp_task *task, void *context, lp_error *err) {
    task_list list = {.task = task, .context = context, .count = count, .first_error = err};
    pthread_t *others = LP_NEW_ARRAY(pthread_t, threads);
    size_t started = 0;
    while (started + 1 < LP_MIN(count, threads) && pthread_create(&others[started], NULL, work, &list) == 0)
        started++;
    work(&list);
    while (started)
        pthread_join(others[--started], NULL);
    free(others);
    return !list.failed;
}
