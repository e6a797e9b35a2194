/* The repetition and definition levels of a page: still packed, to pass rows quickly, or a byte each.
 * An *entry* is one pair of levels: a value, a null or an empty list. */
#pragma once

#include "common/parquet/decode/runs.h"
#include "common/parquet/schema.h"

/* How a page is laid out, as its header or a file map tells. Uncompressed, it is the repetition levels, the
 * definition levels and the values, in both page versions. */
typedef struct {
    uint32_t entry_count;
    uint32_t raw_size;
    uint32_t repetition_bytes, definition_bytes; /* v2, where the levels are never compressed */
    lp_pq_codec codec;
    lp_pq_encoding encoding; /* of the values: PLAIN in a dictionary, and never PLAIN_DICTIONARY */
    bool is_dictionary, is_v2;
    bool old_repetitions, old_definitions; /* in the BIT_PACKED encoding */
} lp_pq_page_format;

/* Where the bytes that went through the codec start. */
static inline uint32_t lp_pq_compressed_from(const lp_pq_page_format *format) {
    return format->repetition_bytes + format->definition_bytes;
}

/* A place in a page's packed levels. Levels that the page does not store are one repeated run. */
typedef struct {
    const lp_pq_leaf *leaf;
    lp_pq_runs repetitions, definitions;
    uint32_t left; /* entries */
} lp_pq_level_cursor;

/* At the first of `count` rows that each hold one value. */
lp_pq_level_cursor lp_pq_full_levels(const lp_pq_leaf *leaf, uint32_t count);

/* Each function from here on that returns a bool is false where the levels are malformed or run out. */

/* At the first entry of a page; `raw` moves from its start to its values. The cursor borrows from that, and
 * from `space` where the levels are BIT_PACKED. */
bool lp_pq_levels_open(lp_pq_level_cursor *out, const lp_pq_leaf *leaf, const lp_pq_page_format *format,
                       lp_view *raw, lp_buf *space);
/* The entries from the cursor up to the start of a row that has `starts` starts before it, or up to the end,
 * and the starts among them. */
bool lp_pq_levels_measure(const lp_pq_level_cursor *at, uint32_t starts, lp_pq_tally *out);
/* Passes those entries, and adds those that hold a value to `*values`. */
bool lp_pq_levels_skip(lp_pq_level_cursor *at, uint32_t starts, uint32_t *values);

/* All zeros is ready, and it can be read into again and again. */
typedef struct {
    const uint8_t *repetitions; /* NULL where the leaf does not repeat */
    const uint8_t *definitions; /* NULL where every entry has a value */
    uint32_t count;
    uint8_t max_definition;
    lp_buf space;
} lp_pq_levels;

/* Unpacks the next `count` entries. */
bool lp_pq_levels_read(lp_pq_level_cursor *at, uint32_t count, lp_pq_levels *out);
void lp_pq_levels_free(lp_pq_levels *levels);

/* Each counts within the entries from `from` up to `to`. */
uint32_t lp_pq_count_values(const lp_pq_levels *levels, uint32_t from, uint32_t to);
uint32_t lp_pq_count_row_starts(const lp_pq_levels *levels, uint32_t from, uint32_t to);

/* From entry `from`, passes `*rows` starts of rows and gives the next start, or else the count of entries.
 * `*rows` drops by those passed. */
uint32_t lp_pq_pass_rows(const lp_pq_levels *levels, uint32_t from, uint32_t *rows);
/* The entry after the `values`th value from entry `from`. There must be that many. */
uint32_t lp_pq_pass_values(const lp_pq_levels *levels, uint32_t from, uint32_t values);
