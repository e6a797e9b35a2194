#include "indexer/scan/source.h"

#include "common/base/memory.h"

static bool read_store(const lp_scan_source *source, uint64_t offset, size_t len, uint8_t *into,
                       lp_error *err) {
    lp_range range = source->object;
    range.offset = offset;
    range.length = len;
    range.into = into;
    return lp_store_read(source->store, &range, NULL, err);
}

static bool holds(const lp_scan_source *source, uint64_t offset) {
    return offset >= source->start && offset - source->start < source->ahead.len;
}

/* Moves on to `offset`, unless that is held already or is not among the bytes to come. */
static bool fetch_ahead(lp_scan_source *source, uint64_t offset, lp_error *err) {
    if (!source->most_ahead || offset < source->start + source->ahead.len || offset >= source->end)
        return true;
    if (!source->ahead.data)
        source->ahead = (lp_buf){.data = lp_alloc(source->most_ahead), .capacity = source->most_ahead};
    size_t len = LP_MIN(source->end - offset, source->most_ahead);
    bool ok = read_store(source, offset, len, source->ahead.data, err);
    source->start = offset;
    source->ahead.len = ok ? len : 0;
    return ok;
}

bool lp_scan_source_expect(lp_scan_source *source, uint64_t start, uint64_t end, lp_error *err) {
    source->end = LP_MIN(end, source->size);
    return fetch_ahead(source, start, err);
}

static bool read_source(void *context, uint64_t offset, size_t len, lp_buf *space, lp_view *out,
                        lp_error *err) {
    lp_scan_source *source = context;
    uint8_t *into = lp_buf_reserve(space, len);
    *out = (lp_view){into, len};
    for (size_t step; len; offset += step, into += step, len -= step) {
        if (!fetch_ahead(source, offset, err))
            return false;
        if (holds(source, offset)) {
            step = LP_MIN(len, source->start + source->ahead.len - offset);
            memcpy(into, source->ahead.data + (offset - source->start), step);
            continue;
        }
        step = offset < source->start ? LP_MIN(len, source->start - offset) : len;
        if (!read_store(source, offset, step, into, err))
            return false;
    }
    return true;
}

lp_pq_file *lp_scan_source_open(lp_scan_source *source, lp_error *err) {
    return lp_pq_open((lp_pq_source){source->size, read_source, source}, err);
}

void lp_scan_source_free(lp_scan_source *source) {
    lp_buf_free(&source->ahead);
}
