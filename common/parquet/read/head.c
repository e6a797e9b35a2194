#include "common/parquet/read/head.h"

#include "common/parquet/decode/page.h"

/* Each attempt takes more of a page's raw bytes. */
enum { LEAST_BYTES = 2 << 10, GROWTH = 4, MOST_BYTES = 128 << 10 };

/* What is read besides: a header, and zstd's first block, which gives nothing until it is whole. */
enum { HEADER_BYTES = 1 << 10, ZSTD_BLOCK_BYTES = 128 << 10 };

typedef struct {
    lp_pq_head *head;
    const lp_pq_leaf *leaf;
    const lp_pq_chunk *chunk;
    size_t bytes;
    uint64_t passed; /* of the chunk */
    lp_error ignored;
} attempt;

typedef struct {
    lp_pq_page_format format;
    lp_view raw;
} page_start;

static bool read_stored(attempt *a, uint64_t length, lp_view *out) {
    const lp_pq_source *source = a->head->source;
    return source->read(source->context, a->chunk->offset + a->passed,
                        LP_MIN(length, a->chunk->length - a->passed), &a->head->stored, out, &a->ignored);
}

/* A page that has a CRC is read whole, so that it is still checked. */
static bool next_page(attempt *a, page_start *out) {
    lp_pq_codec codec = a->chunk->codec;
    lp_pq_stored_page page;
    lp_view bytes;
    if (!read_stored(a, a->bytes + HEADER_BYTES + (codec == LP_PQ_ZSTD ? ZSTD_BLOCK_BYTES : 0), &bytes) ||
        !lp_pq_peek_page(bytes, a->leaf, codec, &page))
        return false;
    uint64_t length = lp_pq_page_length(bytes);
    if (length >= a->chunk->length - a->passed + !page.format.is_dictionary)
        return false;
    if (page.has_crc && !(read_stored(a, length, &bytes) && lp_pq_peek_page(bytes, a->leaf, codec, &page) &&
                          lp_pq_page_is_intact(&page)))
        return false;
    a->passed += length;
    lp_view raw = lp_pq_page_decompress_start(&page, a->head->codecs, &a->head->raw, a->bytes);
    *out = (page_start){page.format, lp_arena_copy(a->head->arena, raw)};
    return true;
}

/* Reads the levels of the rows, if the page is sure to hold all of them. `page` moves on to its values. */
static bool read_levels(attempt *a, page_start *page, uint32_t rows) {
    lp_pq_levels *levels = &a->head->levels;
    lp_pq_level_cursor at;
    lp_pq_tally wanted;
    return lp_pq_levels_open(&at, a->leaf, &page->format, &page->raw, &a->head->scratch) &&
           lp_pq_levels_measure(&at, rows, &wanted) && wanted.numbers < page->format.entry_count &&
           lp_pq_levels_read(&at, wanted.numbers, levels) && !(levels->repetitions && levels->repetitions[0]);
}

/* Writers mostly add entries as they meet them, so the first rows name the first few. */
static bool look_up(attempt *a, const page_start *dictionary, lp_pq_runs *runs, uint32_t count,
                    lp_value *out) {
    lp_arena *arena = a->head->arena;
    uint32_t *indices = LP_ARENA_NEW(arena, uint32_t, count), last = 0;
    if (!lp_pq_runs_read(runs, count, indices))
        return false;
    for (uint32_t i = 0; i < count; i++)
        last = LP_MAX(last, indices[i]);
    if (last >= LP_MIN(dictionary->format.entry_count, dictionary->raw.len))
        return false;
    lp_value *entries = LP_ARENA_NEW(arena, lp_value, last + 1);
    lp_pq_values values;
    if (!lp_pq_values_start(&values, a->leaf, LP_PQ_PLAIN, dictionary->raw, &a->head->scratch) ||
        !lp_pq_values_read(&values, last + 1, arena, entries))
        return false;
    for (uint32_t i = 0; i < count; i++)
        out[i] = entries[indices[i]];
    return true;
}

static bool try_rows(attempt *a, uint32_t rows, lp_pq_entries *out) {
    lp_pq_head *head = a->head;
    page_start dictionary = {0}, page;
    if (!next_page(a, &page))
        return false;
    if (page.format.is_dictionary) {
        dictionary = page;
        if (!next_page(a, &page) || page.format.is_dictionary)
            return false;
    }
    lp_pq_encoding encoding = page.format.encoding;
    if (!lp_pq_encoding_resumes(encoding) || !read_levels(a, &page, rows))
        return false;
    uint32_t count = lp_pq_count_values(&head->levels, 0, head->levels.count);
    lp_value *values = lp_pq_entries_add(out, &head->levels, 0, head->levels.count, count, &a->ignored);
    lp_pq_values stored;
    if (!values || count == 0)
        return values;
    return lp_pq_values_start(&stored, a->leaf, encoding, page.raw, &head->scratch) &&
           (encoding == LP_PQ_RLE_DICTIONARY ? look_up(a, &dictionary, &stored.runs, count, values)
                                             : lp_pq_values_read(&stored, count, head->arena, values));
}

bool lp_pq_head_read(lp_pq_head *head, const lp_pq_leaf *leaf, const lp_pq_chunk *chunk, uint32_t rows,
                     lp_pq_entries *out) {
    for (size_t bytes = LEAST_BYTES; bytes <= MOST_BYTES && bytes < chunk->raw_length; bytes *= GROWTH) {
        if (try_rows(&(attempt){head, leaf, chunk, bytes}, rows, out))
            return true;
        lp_pq_entries_clear(out);
    }
    return false;
}

void lp_pq_head_free(lp_pq_head *head) {
    lp_buf_free(&head->stored);
    lp_buf_free(&head->raw);
    lp_buf_free(&head->scratch);
    lp_pq_levels_free(&head->levels);
}
