#include "common/catalog/scan.h"

#include "common/catalog/internal.h"

/* A bucket's payloads lie before its records, so reading a part in order needs two windows on it. */
#define WINDOWS_PER_PART 2
#define DEFAULT_WINDOWS 4
#define DEFAULT_WINDOW_PAGES 256
/* A scan shares its memory out between its windows, within the two bounds. */
#define DEFAULT_SCAN_BYTES (16 << 20)
#define MIN_WINDOW_PAGES 32
#define MAX_WINDOW_PAGES 1024
/* A scan starts a new walk from where it is once the old one has used this much. */
#define WALK_BYTES (4 << 20)

typedef struct {
    const lp_blob *blob;
    lp_pages pages;
    uint64_t used_at;
    lp_buf stored;
} window;

typedef struct {
    lp_reader reader;
    uint64_t window_pages, clock;
    size_t window_count;
    window *windows;
} blocking_reader;

static bool window_has(const window *candidate, const lp_blob *blob, uint64_t page) {
    return candidate->blob == blob && page - candidate->pages.first < candidate->pages.count;
}

static bool fill_window(window *filled, const lp_blob *blob, uint64_t page, uint64_t window_pages,
                        lp_error *err) {
    uint64_t first = page - page % window_pages;
    filled->blob = NULL;
    filled->pages = (lp_pages){first, LP_MIN(window_pages, lp_page_count(blob->ref.size) - first)};
    uint8_t *stored = lp_buf_reserve(&filled->stored, lp_blob_stored_length(blob, filled->pages));
    if (!lp_index_read_pages(lp_held_of(blob)->index, blob, filled->pages, stored, err))
        return false;
    filled->blob = blob;
    return true;
}

static const uint8_t *read_page(lp_reader *reader, const lp_blob *blob, uint64_t page, lp_error *err) {
    blocking_reader *self = LP_CONTAINER(reader, blocking_reader, reader);
    window *end = self->windows + self->window_count, *found = self->windows, *stalest = found;
    for (; found < end && !window_has(found, blob, page); found++)
        if (found->used_at < stalest->used_at)
            stalest = found;
    if (found == end && !fill_window(found = stalest, blob, page, self->window_pages, err))
        return NULL;
    found->used_at = ++self->clock;
    return found->stored.data + (page - found->pages.first) * LP_PAGE_BYTES;
}

static void make_windows(blocking_reader *self, size_t count, uint64_t pages) {
    self->reader.source = read_page;
    self->window_pages = pages;
    self->window_count = count;
    self->windows = LP_NEW_ARRAY(window, count);
}

static void free_windows(blocking_reader *self) {
    for (size_t i = 0; i < self->window_count; i++)
        lp_buf_free(&self->windows[i].stored);
    free(self->windows);
}

lp_reader *lp_blocking_reader_new(lp_arena *arena) {
    blocking_reader *self = LP_NEW(blocking_reader);
    self->reader.arena = arena;
    make_windows(self, DEFAULT_WINDOWS, DEFAULT_WINDOW_PAGES);
    return &self->reader;
}

void lp_blocking_reader_free(lp_reader *reader) {
    if (!reader)
        return;
    blocking_reader *self = LP_CONTAINER(reader, blocking_reader, reader);
    free_windows(self);
    free(self);
}

struct lp_scan {
    const lp_snapshot *snapshot;
    lp_scan_options options;
    blocking_reader blocking;
    lp_arena walk_arena, entry_arena;
    lp_buf bound;
    lp_walk *walk;

    const lp_key_place *place; /* the present key */
    lp_entries entries;
    size_t given;
    uint32_t segment;
};

static void start_walk(lp_scan *scan, uint64_t hash, bool skip_bound) {
    lp_walk_options options = {.path = scan->options.path,
                               .bounded = true,
                               .skip_bound = skip_bound,
                               .bound = lp_buf_view(&scan->bound)};
    lp_arena_free(&scan->walk_arena);
    scan->blocking.reader.arena = &scan->walk_arena;
    scan->walk = lp_walk_over(scan->snapshot, &scan->blocking.reader, &options, hash, scan->options.hashes,
                              scan->options.segments);
}

lp_scan *lp_scan_new(const lp_snapshot *snapshot, const lp_scan_options *options) {
    lp_scan *scan = LP_NEW(lp_scan);
    scan->snapshot = lp_snapshot_retain(snapshot);
    scan->options = *options;
    start_walk(scan, options->hashes.first, false);
    size_t windows = WINDOWS_PER_PART * (lp_walk_part_count(scan->walk) + 1);
    uint64_t pages = (options->memory ? options->memory : DEFAULT_SCAN_BYTES) / LP_PAGE_BYTES;
    make_windows(&scan->blocking, windows,
                 LP_MIN(LP_MAX(pages / windows, MIN_WINDOW_PAGES), MAX_WINDOW_PAGES));
    return scan;
}

/* Leaves `place` NULL at the end, and no entries for a key that is outside the hashes. */
static bool next_key(lp_scan *scan, lp_error *err) {
    if (scan->place && scan->walk_arena.size > WALK_BYTES + lp_walk_part_count(scan->walk) * LP_PAGE_BYTES) {
        scan->bound.len = 0;
        lp_put_view(&scan->bound, scan->place->key);
        start_walk(scan, scan->place->hash, true);
    }
    scan->blocking.reader.arena = &scan->walk_arena;
    scan->given = 0;
    if (lp_walk_step(scan->walk, &scan->place, &scan->entries, err) != LP_READY)
        return false;
    if (!scan->place)
        return true;
    bool sorted = scan->snapshot->table.paths[scan->options.path].sorted;
    uint64_t hash = sorted ? lp_key_hash(scan->place->key) : scan->place->hash;
    if (hash < scan->options.hashes.first || hash > scan->options.hashes.last) {
        scan->entries.count = 0;
        scan->place = sorted ? scan->place : NULL;
    }
    return true;
}

/* A key's entries come in order of their segments, so the search starts at the last one's. */
static void locate(lp_scan *scan, lp_scanned *out) {
    for (;; scan->segment = (scan->segment + 1) % scan->snapshot->segment_count) {
        const lp_segment *segment = &scan->snapshot->segments[scan->segment];
        uintptr_t ordinal = ((uintptr_t)out->entry->file - (uintptr_t)segment->files) / sizeof(lp_file);
        if (ordinal < segment->file_count) {
            out->segment = scan->segment;
            out->ordinal = (uint32_t)ordinal;
            return;
        }
    }
}

bool lp_scan_next(lp_scan *scan, lp_scanned *out, lp_error *err) {
    *out = (lp_scanned){.reader = &scan->blocking.reader};
    while (scan->given == scan->entries.count) {
        if (!next_key(scan, err))
            return false;
        if (!scan->place)
            return true;
    }
    lp_arena_reset(&scan->entry_arena);
    out->reader->arena = &scan->entry_arena;
    out->key = scan->place->key;
    out->starts_key = scan->given == 0;
    out->entry = &scan->entries.items[scan->given++];
    locate(scan, out);
    return true;
}

void lp_scan_free(lp_scan *scan) {
    if (!scan)
        return;
    free_windows(&scan->blocking);
    lp_arena_free(&scan->walk_arena);
    lp_arena_free(&scan->entry_arena);
    lp_buf_free(&scan->bound);
    lp_snapshot_release(scan->snapshot);
    free(scan);
}
