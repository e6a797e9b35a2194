#include "common/lake/folder/stream_log.h"

#include "common/base/text.h"
#include "common/lake/detect.h"
#include "common/lake/json.h"
#include "common/lake/names.h"

#include <inttypes.h>

#define LOG_FOLDER LP_STREAM_LOG "/"
#define COMPACTED ".compact"

typedef struct lp_stream_log {
    bool is_compacted, is_read;
    uint64_t first, last; /* batches; `first` holds all the earlier ones if it is compacted */
    lp_intern committed; /* base names, whose UUIDs tell files apart wherever the folder has been copied to */
} stream_log;

void lp_stream_logs_note(lp_stream_logs *streams, const char *name) {
    lp_view folder = lp_folder_of(name), digits = lp_base_name(name);
    bool compacted = lp_view_ends_with(digits, LP_LITERAL(COMPACTED));
    digits.len -= compacted ? strlen(COMPACTED) : 0;
    uint64_t batch;
    if (!(lp_view_is(folder, LOG_FOLDER) || lp_view_ends_with(folder, LP_LITERAL("/" LOG_FOLDER))) ||
        !lp_parse_uint(digits, &batch))
        return;
    folder.len -= strlen(LOG_FOLDER);
    uint32_t number = lp_intern_add(&streams->folders, folder);
    if (number == streams->logs.count)
        LP_PUSH(&streams->logs, (stream_log){0});
    stream_log *log = &streams->logs.items[number];
    log->last = LP_MAX(log->last, batch);
    if (compacted) {
        log->is_compacted = true;
        log->first = LP_MAX(log->first, batch);
    }
}

static bool take_entry(void *committed, json_t *entry, lp_error *err) {
    const char *path = lp_json_text(entry, "path");
    if (!path)
        return lp_fail(err, LP_E_CORRUPT_DATA, "an entry has no path");
    lp_intern_add(committed, lp_base_name(path));
    return true;
}

static bool read_batch(lp_store *store, const char *name, lp_intern *committed, lp_error *err) {
    lp_buf bytes = {0};
    bool ok = lp_store_get(store, name, LP_MAX_METADATA_BYTES, &bytes, NULL, err);
    lp_view lines = lp_buf_view(&bytes);
    if (ok && !lp_take_prefix(&lines, "v1"))
        ok = lp_fail(err, LP_E_UNSUPPORTED, "%s is not version 1 of Spark's streaming log", name);
    ok = ok && (lp_json_each_line(lines, take_entry, committed, err) || lp_fail_in(err, "%s", name));
    lp_buf_free(&bytes);
    return ok;
}

static bool read_log(lp_lister *lister, lp_view folder, stream_log *log, lp_error *err) {
    for (uint64_t batch = log->first; batch <= log->last; batch++) {
        const char *name = lp_arena_format(&lister->arena, "%.*s" LOG_FOLDER "%" PRIu64 "%s", LP_SHOW(folder),
                                           batch, batch == log->first && log->is_compacted ? COMPACTED : "");
        if (!read_batch(lister->store, name, &log->committed, err))
            return false;
    }
    return log->is_read = true;
}

static bool is_uncommitted(void *context, const lp_lake_file *file) {
    const lp_stream_logs *streams = context;
    uint32_t number;
    return lp_find_folder_above(&streams->folders, file->name, &number) &&
           !lp_intern_find(&streams->logs.items[number].committed, lp_base_name(file->name), &number);
}

/* The log of a stream whose files are all excluded is never read. */
bool lp_stream_logs_filter(lp_stream_logs *streams, lp_lister *lister, lp_error *err) {
    if (!streams->logs.count)
        return true;
    uint32_t number;
    LP_EACH (file, &lister->files)
        if (lp_find_folder_above(&streams->folders, file->name, &number) &&
            !streams->logs.items[number].is_read &&
            !read_log(lister, streams->folders.keys.items[number], &streams->logs.items[number], err))
            return false;
    lp_lister_skip_where(lister, LP_SKIP_UNCOMMITTED, is_uncommitted, streams);
    return true;
}

void lp_stream_logs_free(lp_stream_logs *streams) {
    LP_EACH (log, &streams->logs)
        lp_intern_free(&log->committed);
    LP_VEC_FREE(&streams->logs);
    lp_intern_free(&streams->folders);
}
