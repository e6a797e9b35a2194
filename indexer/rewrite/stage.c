#include "indexer/rewrite/stage.h"

#include "common/base/system.h"
#include "common/base/text.h"
#include "common/store/store.h"
#include "indexer/rewrite/files.h"
#include "indexer/rewrite/rows.h"

#include <pthread.h>

/* Shares of the memory. A batch takes as much again to encode. */
#define SORTING_SHARE 0.375
#define READING_SHARE 0.375
#define BATCH_SHARE 0.125
/* Of what reading and batches are not expected to need. The rest covers the error of that guess. */
#define LENT_SHARE 0.85

/* Fewer threads run where each would have less than its layout needs: with pages, a batch is a row group, and
 * should be a large one. */
enum { INTERLEAVED_THREAD_MEMORY = 48 << 20, PAGES_THREAD_MEMORY = 256 << 20 };

/* Progress counts an input byte once for reading it and twice for writing. */
enum { WRITING_WORK = 2 };

typedef struct {
    const lp_staging *staging;
    const lp_partition *partitions;
    unsigned threads;                      /* for each partition */
    uint64_t sorting_memory, batch_memory; /* for each thread */
    lp_gate reading_memory;
    lp_sorter **sorters; /* one for each partition that is under way */
    lp_batch *batches;   /* one for each thread of the run */
    lp_progress_bar progress;
    pthread_mutex_t lock;
    lp_arena *arena;
    lp_receipt *receipt;
} workload;

/* Batches are appended in order, so with a local disk a thread that has no core only holds up the others. */
static unsigned output_threads(const workload *work) {
    bool is_local = lp_store_kind_of(work->staging->out) == LP_STORE_LOCAL;
    return work->threads > 1 && is_local && !work->staging->budget->threads
               ? LP_MIN(work->threads, lp_core_count())
               : work->threads;
}

static bool check_written(workload *work, const lp_shape *shape, const lp_staged *staged, lp_digest expected,
                          lp_error *err) {
    lp_lake_file *files = LP_NEW_ARRAY(lp_lake_file, staged->files.count + 1);
    for (size_t i = 0; i < staged->files.count; i++)
        files[i] =
            (lp_lake_file){.name = staged->files.items[i].staged_name, .size = staged->files.items[i].size};
    lp_row_source written = {work->staging->out,   files, staged->files.count,
                             output_threads(work), shape, &work->reading_memory};
    lp_digest found;
    bool ok = lp_read_rows(&written, &found, err) || lp_fail_in(err, "reading back what was written");
    free(files);
    if (ok && (found.rows != expected.rows || found.sum != expected.sum))
        return lp_fail(err, LP_E_CORRUPT_DATA,
                       "the %s rows read back differ from the %s in the lake, so they were not published",
                       lp_count_text(found.rows).text, lp_count_text(expected.rows).text);
    return ok;
}

/* A partition that has every thread also sorts in the memory that its files and batches will leave unused. */
static uint64_t lone_sorting_memory(const workload *work, const lp_shape *shape) {
    uint64_t allowed = work->reading_memory.total / work->threads + 2 * work->batch_memory;
    uint64_t needed = shape->reading_bytes + 2 * lp_batch_size(&shape->design, work->batch_memory);
    uint64_t unused = allowed - LP_MIN(needed, allowed);
    return (work->sorting_memory + (uint64_t)((double)unused * LENT_SHARE)) * work->threads;
}

static bool sort_and_write(workload *work, unsigned worker, const lp_partition *partition, lp_shape *shape,
                           lp_staged *staged, lp_digest *digest, lp_error *err) {
    const lp_rewrite_input *input = work->staging->input;
    lp_sorter *sorter = work->sorters[worker];
    lp_row_source source = {input->store,   partition->files.items, partition->files.count, work->threads,
                            shape,          &work->reading_memory,  input->listing,         sorter,
                            &work->progress};
    lp_file_order order = {.settings = &input->settings,
                           .shape = shape,
                           .sorter = sorter,
                           .out = work->staging->out,
                           .run = work->staging->run,
                           .threads = output_threads(work),
                           .batches = work->batches + worker,
                           .batch_memory = work->batch_memory,
                           .progress = &work->progress,
                           .progress_total = partition->bytes * WRITING_WORK};
    if (work->threads > 1)
        lp_sorter_set_memory(sorter, lone_sorting_memory(work, shape));
    bool ok = lp_read_rows(&source, digest, err) && lp_sorter_finish(sorter, err);
    staged->rows = digest->rows;
    ok = ok && lp_write_files(&order, staged, &shape->arena, err);
    lp_sorter_reset(sorter);
    return ok;
}

static void add_to_receipt(workload *work, const lp_staged *staged) {
    lp_staged kept = *staged;
    pthread_mutex_lock(&work->lock);
    kept.files.items = LP_ARENA_NEW(work->arena, lp_staged_file, staged->files.count);
    kept.files.capacity = kept.files.count;
    for (size_t i = 0; i < staged->files.count; i++) {
        const lp_staged_file *file = &staged->files.items[i];
        kept.files.items[i] =
            (lp_staged_file){lp_arena_text(work->arena, lp_view_of(file->staged_name)),
                             lp_arena_text(work->arena, lp_view_of(file->name)), file->size};
    }
    LP_ARENA_PUSH(work->arena, work->receipt, kept);
    pthread_mutex_unlock(&work->lock);
}

static bool stage_partition(void *context, size_t number, unsigned worker, lp_error *err) {
    workload *work = context;
    const lp_staging *staging = work->staging;
    const lp_partition *partition = &work->partitions[number];
    lp_staged staged = {partition->folder, partition->fingerprint, .files_read = partition->files.count,
                        .bytes_read = partition->bytes};
    lp_shape shape = {0};
    lp_digest digest = {0};
    bool ok = lp_shape_of(staging->input, partition, work->threads, &shape, err) &&
              sort_and_write(work, worker, partition, &shape, &staged, &digest, err) &&
              check_written(work, &shape, &staged, digest, err);
    if (!ok && *partition->folder && !strstr(err->message, partition->folder))
        lp_error_prefix(err, "%s", partition->folder);
    if (ok)
        add_to_receipt(work, &staged);
    lp_arena_free(&shape.arena);
    return ok;
}

/* A thread waits while its file is flushed to a local disk, so a few more than the cores keep those busy. */
static unsigned thread_count(const lp_staging *staging) {
    const lp_store *slower =
        lp_store_kind_of(staging->out) == LP_STORE_LOCAL ? staging->input->store : staging->out;
    bool paged = staging->input->settings.layout == LP_LAYOUT_PAGES;
    lp_budget budget = *staging->budget;
    if (!budget.threads && lp_store_kind_of(slower) == LP_STORE_LOCAL)
        budget.threads = lp_core_count() + (lp_core_count() + 3) / 4;
    return lp_budget_threads(&budget, slower, paged ? PAGES_THREAD_MEMORY : INTERLEAVED_THREAD_MEMORY);
}

static int larger_first(const void *a, const void *b) {
    const lp_partition *x = a, *y = b;
    return x->bytes != y->bytes ? LP_COMPARE(y->bytes, x->bytes) : strcmp(x->folder, y->folder);
}

void lp_sort_largest_first(lp_partitions *partitions) {
    lp_sort(partitions->items, partitions->count, sizeof *partitions->items, larger_first);
}

/* Stages `count` partitions, `at_once` at a time with `threads` each. */
static bool stage_some(workload *work, const lp_partition *partitions, size_t count, unsigned at_once,
                       unsigned threads, lp_error *err) {
    work->partitions = partitions;
    work->threads = threads;
    work->sorters = LP_NEW_ARRAY(lp_sorter *, at_once);
    for (unsigned i = 0; i < at_once; i++)
        work->sorters[i] = lp_sorter_new(work->sorting_memory * threads, threads);
    bool ok = lp_parallel(count, at_once, stage_partition, work, err);
    for (unsigned i = 0; i < at_once; i++)
        lp_sorter_free(work->sorters[i]);
    free(work->sorters);
    return ok;
}

/* A partition that would leave the other threads idle at the end gets them all. The rest get one each. */
bool lp_stage_partitions(const lp_staging *staging, lp_partitions *partitions, lp_arena *arena,
                         lp_receipt *receipt, lp_error *err) {
    unsigned threads = thread_count(staging);
    workload work = {staging,
                     .sorting_memory = lp_budget_share(staging->budget, SORTING_SHARE) / threads,
                     .batch_memory = lp_budget_share(staging->budget, BATCH_SHARE) / threads,
                     .reading_memory = lp_gate_of(lp_budget_share(staging->budget, READING_SHARE)),
                     .batches = LP_NEW_ARRAY(lp_batch, threads),
                     .lock = PTHREAD_MUTEX_INITIALIZER,
                     .arena = arena,
                     .receipt = receipt};
    uint64_t left = 0;
    lp_sort_largest_first(partitions);
    LP_EACH (partition, partitions)
        left += partition->bytes;
    lp_progress_start(&work.progress, "rewriting", left * (1 + WRITING_WORK));
    size_t large = 0;
    while (large < partitions->count && partitions->items[large].bytes > left / threads / 2)
        left -= partitions->items[large++].bytes;
    bool ok = stage_some(&work, partitions->items, large, 1, threads, err) &&
              (large == partitions->count ||
               stage_some(&work, partitions->items + large, partitions->count - large, threads, 1, err));
    lp_progress_end(&work.progress);
    for (unsigned i = 0; i < threads; i++)
        lp_batch_free(&work.batches[i]);
    free(work.batches);
    return ok;
}
