#include "common/parquet/read/column.h"

#include "common/parquet/decode/plain.h"

enum { INDICES_AT_ONCE = 1024, MOST_DECODED_NUMBERS = 4096 };

void lp_pq_column_start(lp_pq_column *column, const lp_pq_leaf *leaf, const lp_pq_chunk *chunk, uint32_t rows,
                        const lp_pq_source *source, lp_view bytes, lp_pq_codecs *codecs) {
    column->leaf = leaf;
    column->codecs = codecs;
    column->codec = chunk->codec;
    column->source = source;
    column->stretch_bytes = LP_PQ_STRETCH_BYTES;
    column->stretch = column->rest = bytes;
    column->stretch_offset = chunk->offset;
    column->chunk_end = chunk->offset + chunk->length;
    column->entries_left = leaf->max_repetition ? chunk->value_count : rows;
    column->rows_left = rows;
    column->has_pages = column->has_dictionary = false;
    column->next_entry = column->page.levels.count = 0;
    column->dictionary_count = 0;
    column->dictionary.count = 0;
    column->pages.used = 0;
}

void lp_pq_column_free(lp_pq_column *column) {
    lp_pq_page_free(&column->page);
    LP_VEC_FREE(&column->dictionary);
    lp_buf_free(&column->dictionary_space);
    lp_buf_free(&column->stretch_space);
    lp_buf_free(&column->earlier_space);
    lp_pq_shelf_free(&column->pages);
}

/* Makes `rest` start with a whole page, if the chunk has one. `*moved` says if the stretch is new already. */
static bool reach_page(lp_pq_column *c, bool *moved, lp_error *err) {
    while (c->stretch_offset + c->stretch.len < c->chunk_end) {
        uint64_t needed = lp_pq_page_length(c->rest);
        if (needed ? needed <= c->rest.len : c->rest.len >= LP_PQ_STRETCH_BYTES)
            break;
        if (!*moved) {
            lp_buf spare = c->earlier_space;
            c->earlier_space = c->stretch_space;
            c->stretch_space = spare;
            *moved = true;
        }
        c->stretch_offset += c->stretch.len - c->rest.len;
        needed = needed ? needed : LP_MIN(2 * c->rest.len, LP_PQ_STRETCH_BYTES);
        uint64_t length = LP_MIN(LP_MAX(needed, c->stretch_bytes), c->chunk_end - c->stretch_offset);
        c->stretch_space.len = 0;
        if (!c->source->read(c->source->context, c->stretch_offset, length, &c->stretch_space, &c->stretch,
                             err))
            return false;
        c->rest = c->stretch;
    }
    return true;
}

bool lp_pq_column_find_page(lp_pq_column *column, lp_error *err) {
    const lp_pq_stored_page *stored = &column->stored;
    bool moved = false;
    do {
        if (!reach_page(column, &moved, err) ||
            !lp_pq_take_page(&column->rest, column->leaf, column->codec, &column->stored, err))
            return false;
    } while (stored->format.entry_count == 0 && !stored->format.is_dictionary);
    if (!lp_pq_page_is_intact(stored))
        return lp_pq_damaged(err, "a page does not match its CRC");
    if (!stored->format.is_dictionary)
        return stored->format.entry_count <= column->entries_left || lp_pq_damaged(err, LP_PQ_BAD_ROWS);
    return !(column->has_pages || column->has_dictionary) ||
           lp_pq_damaged(err, "a dictionary is not the first page of its column chunk");
}

static bool open_dictionary(lp_pq_column *c, lp_pq_cuts *cuts, lp_error *err) {
    if (!lp_pq_page_open(&c->page, &c->stored, c->leaf, c->codecs, &c->dictionary_space, cuts, err))
        return false;
    c->has_dictionary = true;
    c->dictionary_values = c->page.values;
    c->next_entry = c->dictionary_count = c->page.value_count;
    return true;
}

bool lp_pq_column_open_page(lp_pq_column *c, lp_pq_cuts *cuts, lp_error *err) {
    if (c->stored.format.is_dictionary)
        return open_dictionary(c, cuts, err);
    if (c->pages.used && !c->page_is_borrowed)
        c->pages.used--;
    c->page_is_borrowed = false;
    if (!lp_pq_page_open(&c->page, &c->stored, c->leaf, c->codecs, lp_pq_shelf_take(&c->pages), cuts, err))
        return false;
    if (c->page.row_starts > c->rows_left || (c->page.continues && !c->has_pages))
        return lp_pq_damaged(err, LP_PQ_BAD_ROWS);
    c->has_pages = true;
    c->rows_left -= c->page.row_starts;
    c->entries_left -= c->page.levels.count;
    c->next_entry = 0;
    return true;
}

static bool decode_dictionary(lp_pq_column *c, lp_error *err) {
    lp_pq_values check = c->dictionary_values; /* before a false count asks for memory */
    if (!lp_pq_values_skip(&check, c->dictionary_count))
        return lp_pq_damaged(err, LP_PQ_BAD_VALUES);
    LP_RESERVE(&c->dictionary, c->dictionary_count);
    c->dictionary.count = c->dictionary_count;
    return lp_pq_values_read(&c->dictionary_values, c->dictionary_count, NULL, c->dictionary.items) ||
           lp_pq_damaged(err, LP_PQ_BAD_VALUES);
}

/* Decoded, a large dictionary of numbers would take two to four times the memory, and mostly be used once. */
static bool stays_stored(const lp_pq_column *c) {
    lp_pq_physical physical = c->leaf->physical;
    bool is_number = physical == LP_PQ_INT32 || physical == LP_PQ_INT64 || physical == LP_PQ_FLOAT ||
                     physical == LP_PQ_DOUBLE;
    return is_number && c->dictionary_count > MOST_DECODED_NUMBERS &&
           c->dictionary_values.runs.rest.len / c->leaf->width >= c->dictionary_count;
}

/* Each move is of eight bytes, and may run into the slack of the page. */
static void look_up_stored(const lp_pq_column *c, const uint32_t *indices, size_t count, lp_value *out) {
    const uint8_t *stored = c->dictionary_values.runs.rest.data;
    size_t width = c->leaf->width;
    uint8_t gathered[INDICES_AT_ONCE * sizeof(uint64_t)];
    for (size_t i = 0; i < count; i++)
        memcpy(gathered + i * width, stored + indices[i] * width, sizeof(uint64_t));
    lp_pq_convert_fixed(c->leaf, gathered, count, out);
}

static bool look_up(lp_pq_column *c, size_t count, lp_value *out, lp_error *err) {
    bool is_stored = stays_stored(c);
    if (!is_stored && c->dictionary.count < c->dictionary_count && !decode_dictionary(c, err))
        return false;
    const lp_value *dictionary = c->dictionary.items;
    uint32_t indices[INDICES_AT_ONCE];
    for (size_t n; count; count -= n, out += n) {
        n = LP_MIN(count, LP_COUNT(indices));
        if (!lp_pq_runs_read(&c->page.values.runs, n, indices))
            return lp_pq_damaged(err, LP_PQ_BAD_VALUES);
        if (!lp_pq_all_below(indices, n, c->dictionary_count))
            return lp_pq_damaged(err, LP_PQ_BAD_INDEX);
        if (is_stored)
            look_up_stored(c, indices, n, out);
        else
            for (size_t i = 0; i < n; i++)
                out[i] = dictionary[indices[i]];
    }
    return true;
}

bool lp_pq_column_take(lp_pq_column *c, uint32_t end, lp_pq_entries *out, lp_arena *arena, lp_error *err) {
    uint32_t from = c->next_entry;
    if (from == end)
        return true;
    c->next_entry = end;
    uint32_t count = lp_pq_count_values(&c->page.levels, from, end);
    lp_value *values = lp_pq_entries_add(out, &c->page.levels, from, end, count, err);
    if (!values)
        return false;
    if (c->page.values.encoding == LP_PQ_RLE_DICTIONARY)
        return look_up(c, count, values, err);
    c->page_is_borrowed = lp_pq_leaf_borrows(c->leaf);
    if (lp_pq_values_read(&c->page.values, count, arena, values))
        return true;
    if (arena->size > LP_MAX_EXPANDED_BYTES)
        return lp_fail(err, LP_E_LIMIT, "the rows that are read together hold more than 4 GiB of text");
    return lp_pq_damaged(err, LP_PQ_BAD_VALUES);
}

bool lp_pq_column_take_rows(lp_pq_column *c, uint32_t rows, lp_pq_entries *out, lp_arena *arena,
                            lp_error *err) {
    for (;;) {
        const lp_pq_levels *levels = &c->page.levels;
        if (c->next_entry < levels->count &&
            !lp_pq_column_take(c, lp_pq_pass_rows(levels, c->next_entry, &rows), out, arena, err))
            return false;
        /* The last row of a page of lists may go on in the next page. */
        bool may_go_on = c->leaf->max_repetition && c->next_entry == levels->count && c->entries_left;
        if (rows == 0 && !may_go_on)
            return true;
        if (!lp_pq_column_find_page(c, err) || !lp_pq_column_open_page(c, NULL, err))
            return false;
    }
}

void lp_pq_column_release(lp_pq_column *column) {
    lp_pq_shelf_recycle(&column->pages);
}

void lp_pq_column_give_up(lp_pq_column *column, bool is_over, lp_pq_shelf *to) {
    if (!lp_pq_leaf_borrows(column->leaf))
        return;
    for (size_t i = 0; i + !is_over < column->pages.used; i++)
        lp_pq_shelf_trade(to, &column->pages.buffers.items[i]);
    if (is_over)
        lp_pq_shelf_trade(to, &column->dictionary_space);
}
