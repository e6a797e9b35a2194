#include "common/lake/deletes/positions.h"

#include "common/base/system.h"
#include "common/lake/objects.h"
#include "common/lake/scan.h"

#include <inttypes.h>

#define RUN_BYTES (64 << 10)
#define DECODED_SIZE 16 /* of a file, roughly, against its stored size */

/* Where some positions of one path lie in the scratch. A run's bytes start with the run before it, which is
 * all zeros for the first, and go on with each position's distance from the last, as a varint that wraps
 * around. */
typedef struct lp_position_run {
    uint64_t place, len;
} run;

typedef struct {
    lp_position_deletes *file;
    uint32_t path;
    uint64_t position;
    lp_buf bytes; /* of the run that is being gathered */
} loader;

static bool end_run(loader *load, lp_error *err) {
    if (!load->bytes.len)
        return true;
    run *ended = &load->file->last_runs.items[load->path];
    ended->len = load->bytes.len;
    bool ok = lp_scratch_add(load->file->scratch, lp_buf_view(&load->bytes), &ended->place, err);
    load->position = load->bytes.len = 0;
    return ok;
}

static bool take_position(void *context, uint64_t row, const lp_value *cells, lp_error *err) {
    loader *load = context;
    lp_position_deletes *file = load->file;
    if (cells[0].tag != LP_V_BYTES || cells[1].tag != LP_V_INT)
        return lp_fail(err, LP_E_CORRUPT_DATA, "row %" PRIu64 " lacks a path or a position", row);
    uint32_t path = lp_intern_add(&file->paths, lp_value_view(cells[0]));
    if (path == file->last_runs.count)
        LP_PUSH(&file->last_runs, (run){0});
    if ((path != load->path || load->bytes.len >= RUN_BYTES) && !end_run(load, err))
        return false;
    if (!load->bytes.len)
        lp_put(&load->bytes, &file->last_runs.items[path], sizeof(run));
    lp_put_varint(&load->bytes, cells[1].u - load->position);
    load->path = path;
    load->position = cells[1].u;
    return true;
}

static bool load_positions(lp_store *store, lp_position_deletes *file, lp_error *err) {
    static const lp_field fields[] = {{"file_path", {LP_STRING}}, {"pos", {LP_INT, 64}}};
    static const lp_type schema = {LP_STRUCT, .field_count = LP_COUNT(fields), .fields = fields};
    static const lp_table_column columns[] = {{&schema, {1, {0}}}, {&schema, {1, {1}}}};
    loader load = {file};
    lp_row_scan scan = {columns, LP_COUNT(columns), .required = true, .visit = take_position,
                        .context = &load};
    lp_buf whole = {0};
    bool ok = file->size <= LP_SMALL_FILE_BYTES
                  ? lp_store_get(store, file->name, LP_MAX_METADATA_BYTES, &whole, NULL, err) &&
                        lp_scan_bytes(lp_buf_view(&whole), file->name, &scan, err)
                  : lp_scan_file(store, file->name, &scan, err);
    file->loaded = ok && end_run(&load, err);
    if (!file->loaded)
        lp_drop_positions(file);
    lp_buf_free(&whole);
    lp_buf_free(&load.bytes);
    return file->loaded;
}

typedef struct {
    lp_store *store;
    LP_VEC(lp_position_deletes *) files;
} small_files;

static bool load_small_file(void *context, size_t number, unsigned worker, lp_error *err) {
    (void)worker;
    const small_files *small = context;
    lp_position_deletes *file = small->files.items[number];
    pthread_mutex_lock(&file->lock);
    bool ok = file->loaded || load_positions(small->store, file, err);
    pthread_mutex_unlock(&file->lock);
    return ok;
}

/* The caller's own, and as many more as there is memory left for. */
static unsigned take_threads(lp_quota *loading, uint64_t *held, size_t count, uint64_t bytes) {
    uint64_t each = LP_MAX(bytes * DECODED_SIZE / LP_MAX(count, 1), LP_HELD_BYTES / LP_LAKE_THREADS);
    unsigned threads = 1;
    while (threads < count && lp_quota_take(loading, held, each, &(lp_error){0}))
        threads++;
    return threads;
}

/* Small files cost a round trip each and little memory, so they are read side by side. */
static bool load_small_files(lp_store *store, lp_position_deletes *first, lp_view path, int64_t sequence,
                             lp_error *err) {
    small_files small = {store};
    uint64_t bytes = 0;
    for (lp_position_deletes *file = first; file; file = file->next)
        if (!file->loaded && file->size <= LP_SMALL_FILE_BYTES && lp_positions_reach(file, path, sequence)) {
            LP_PUSH(&small.files, file);
            bytes += file->size;
        }
    uint64_t held = 0;
    unsigned threads = take_threads(first->loading, &held, small.files.count, bytes);
    bool ok = lp_parallel(small.files.count, threads, load_small_file, &small, err);
    lp_quota_settle(first->loading, &held, 0);
    LP_VEC_FREE(&small.files);
    return ok;
}

static bool add_runs(const lp_scratch *scratch, run next, lp_row_set *set, lp_error *err) {
    lp_buf space = {0};
    while (next.len &&
           lp_scratch_read(scratch, next.place, lp_buf_reserve(&space, next.len), next.len, err)) {
        lp_view bytes = {space.data, next.len};
        lp_take_copy(&bytes, &next, sizeof next);
        for (uint64_t row = 0, distance; lp_take_varint(&bytes, &distance);)
            lp_row_set_add(set, row += distance);
    }
    lp_buf_free(&space);
    return !next.len;
}

static bool apply_file(lp_store *store, lp_position_deletes *file, lp_view path, lp_row_set *set,
                       lp_error *err) {
    pthread_mutex_lock(&file->lock);
    bool ok = file->loaded || load_positions(store, file, err);
    uint32_t number;
    run last = ok && lp_intern_find(&file->paths, path, &number) ? file->last_runs.items[number] : (run){0};
    if (ok && --file->users == 0)
        lp_drop_positions(file);
    pthread_mutex_unlock(&file->lock);
    return ok && add_runs(file->scratch, last, set, err);
}

bool lp_apply_positions(lp_store *store, lp_position_deletes *first, lp_view path, int64_t sequence,
                        lp_row_set *set, lp_error *err) {
    bool ok = !first || load_small_files(store, first, path, sequence, err);
    for (lp_position_deletes *file = first; ok && file; file = file->next)
        ok = !lp_positions_reach(file, path, sequence) || apply_file(store, file, path, set, err);
    return ok;
}

void lp_drop_positions(lp_position_deletes *file) {
    LP_VEC_FREE(&file->last_runs);
    lp_intern_free(&file->paths);
    file->loaded = false;
}
