#include "indexer/rewrite/cells.h"

enum { TAG_BITS = 4, SHORT_BYTES = 16, MOST_HEAD_BYTES = 1 + sizeof(uint64_t) + sizeof(uint32_t) };

static inline uint8_t *put_head(uint8_t *at, lp_tag tag, uint64_t number) {
    unsigned len = (71 - (unsigned)__builtin_clzll(number | 1)) / 8;
    *at = (uint8_t)(tag | len << TAG_BITS);
    memcpy(at + 1, &number, sizeof number);
    return at + 1 + len;
}

/* Two moves that overlap cover a short string sooner than memcpy can be called. */
static inline uint8_t *put_bytes(uint8_t *at, const uint8_t *bytes, size_t len) {
    if (len >= 8 && len <= 16) {
        memcpy(at, bytes, 8);
        memcpy(at + len - 8, bytes + len - 8, 8);
    } else if (len) {
        memcpy(at, bytes, len);
    }
    return at + len;
}

static void put_items(lp_buf *out, const lp_value *nested, uint64_t *extent);

static inline __attribute__((always_inline)) void put_cell(lp_buf *out, const lp_value *cell,
                                                           uint64_t *extent) {
    uint8_t *at = lp_buf_reserve(out, MOST_HEAD_BYTES + (lp_tag_has_bytes(cell->tag) ? cell->len : 0));
    if (lp_tag_has_bytes(cell->tag)) {
        at = put_bytes(put_head(at, cell->tag, cell->len), cell->bytes, cell->len);
    } else if (cell->tag == LP_V_ITEMS) {
        out->len = (size_t)(put_head(at, cell->tag, cell->len) - out->data);
        put_items(out, cell, extent);
        return;
    } else {
        at = put_head(at, cell->tag, lp_zigzag(cell->i) & -(uint64_t)(cell->tag != LP_V_NULL));
        if (cell->tag == LP_V_SECONDS)
            at = mempcpy(at, &cell->nanos, sizeof cell->nanos);
    }
    out->len = (size_t)(at - out->data);
}

static void put_items(lp_buf *out, const lp_value *nested, uint64_t *extent) {
    *extent += nested->len * sizeof *nested;
    for (const lp_value *item = nested->items; item < nested->items + nested->len; item++)
        put_cell(out, item, extent);
}

void lp_put_cells(lp_buf *payloads, const lp_value *const *columns, size_t column_count, size_t left_out,
                  size_t first, size_t count) {
    uint64_t extents[LP_CELL_BLOCK_ROWS] = {0};
    for (size_t i = 0; i < count; i++)
        payloads[i].len = 0;
    for (size_t c = 0; c < column_count; c++) {
        if (c == left_out)
            continue;
        const lp_value *cells = columns[c] + first;
        for (size_t i = 0; i < count; i++)
            put_cell(&payloads[i], &cells[i], &extents[i]);
    }
    for (size_t i = 0; i < count; i++)
        lp_put_u8(&payloads[i], extents[i] ? (uint8_t)(64 - __builtin_clzll(extents[i])) : 0);
}

static const uint8_t *take_items(const uint8_t *at, size_t count, lp_arena *arena, lp_value *nested);

static inline __attribute__((always_inline)) const uint8_t *take_cell(const uint8_t *at, lp_arena *arena,
                                                                      lp_value *cell) {
    lp_tag tag = *at & ((1 << TAG_BITS) - 1);
    unsigned len = *at >> TAG_BITS;
    uint64_t number = lp_load_u64(at + 1) & UINT64_MAX >> (64 - 8 * len);
    at += 1 + len;
    if (lp_tag_has_bytes(tag)) {
        *cell = (lp_value){.bytes = at, .len = (uint32_t)number, .tag = tag};
        return at + number;
    }
    if (tag == LP_V_SECONDS) {
        *cell = lp_seconds(lp_unzigzag(number), lp_load_u32(at));
        return at + sizeof cell->nanos;
    }
    if (tag == LP_V_ITEMS)
        return take_items(at, number, arena, cell);
    *cell = (lp_value){.i = lp_unzigzag(number), .tag = tag};
    return at;
}

static const uint8_t *take_items(const uint8_t *at, size_t count, lp_arena *arena, lp_value *nested) {
    lp_value *items = lp_arena_alloc(arena, count * sizeof *items);
    *nested = lp_items(items, count);
    for (size_t i = 0; i < count; i++)
        at = take_cell(at, arena, &items[i]);
    return at;
}

/* The encoder goes down a column, where each string would cost a cache line of its row. Side by side, short
 * ones share a line. */
static void gather_short_strings(lp_value *cells, size_t count, lp_arena *arena) {
    uint8_t *at = lp_arena_alloc(arena, count * SHORT_BYTES);
    for (size_t i = 0; i < count; i++)
        if (cells[i].tag == LP_V_BYTES && cells[i].len <= SHORT_BYTES) {
            cells[i].bytes = memcpy(at, cells[i].bytes, SHORT_BYTES);
            at += cells[i].len;
        }
}

void lp_take_cells(lp_packed_rows *packed, lp_value *const *columns, size_t column_count, size_t left_out,
                   lp_arena *arena) {
    lp_buf_reserve(&packed->bytes, SHORT_BYTES); /* the last load runs over */
    const uint8_t *cursors[LP_CELL_BLOCK_ROWS];
    for (size_t first = 0; first < packed->starts.count; first += LP_CELL_BLOCK_ROWS) {
        size_t count = LP_MIN(packed->starts.count - first, LP_CELL_BLOCK_ROWS);
        for (size_t i = 0; i < count; i++)
            cursors[i] = packed->bytes.data + packed->starts.items[first + i];
        for (size_t c = 0; c < column_count; c++) {
            if (c == left_out)
                continue;
            lp_value *cells = columns[c] + first;
            for (size_t i = 0; i < count; i++) {
                __builtin_prefetch(cursors[i] + 64); /* too many rows at once for the processor to foresee */
                cursors[i] = take_cell(cursors[i], arena, &cells[i]);
            }
            if (cells->tag == LP_V_BYTES && cells->len <= SHORT_BYTES)
                gather_short_strings(cells, count, arena);
        }
    }
}
