#include "common/parquet/decode/values.h"

#include "common/parquet/decode/plain.h"

/* Values go through buffers on the stack, this many at a time. */
#define BATCH 256

bool lp_pq_encoding_suits(lp_pq_encoding encoding, const lp_pq_leaf *leaf) {
    switch (encoding) {
    case LP_PQ_PLAIN:
    case LP_PQ_RLE_DICTIONARY:
        return true;
    case LP_PQ_RLE:
        return leaf->physical == LP_PQ_BOOLEAN;
    case LP_PQ_DELTA_BINARY_PACKED:
        return leaf->physical == LP_PQ_INT32 || leaf->physical == LP_PQ_INT64;
    case LP_PQ_DELTA_LENGTH_BYTE_ARRAY:
    case LP_PQ_DELTA_BYTE_ARRAY:
        return lp_pq_leaf_borrows(leaf);
    case LP_PQ_BYTE_STREAM_SPLIT:
        return leaf->width > 0;
    default:
        return false;
    }
}

static bool start_lengths(lp_pq_deltas *lengths, lp_view *rest) {
    return lp_pq_deltas_start(lengths, *rest) && lp_pq_deltas_end(*lengths, rest);
}

bool lp_pq_values_start(lp_pq_values *values, const lp_pq_leaf *leaf, lp_pq_encoding encoding, lp_view bytes,
                        lp_buf *previous) {
    *values = (lp_pq_values){.leaf = leaf, .encoding = encoding, .runs = {bytes}, .previous = previous};
    lp_pq_runs *runs = &values->runs;
    uint32_t length;
    switch (encoding) {
    case LP_PQ_RLE_DICTIONARY:
        return lp_take_u8(&runs->rest, &runs->width) && runs->width <= 32;
    case LP_PQ_RLE:
        runs->width = 1;
        return lp_take_u32(&runs->rest, &length);
    case LP_PQ_DELTA_BINARY_PACKED:
        if (!lp_pq_deltas_start(&values->deltas, bytes))
            return false;
        runs->rest = values->deltas.rest;
        return true;
    case LP_PQ_DELTA_LENGTH_BYTE_ARRAY:
        return start_lengths(&values->deltas, &runs->rest);
    case LP_PQ_DELTA_BYTE_ARRAY:
        return start_lengths(&values->prefixes, &runs->rest) && start_lengths(&values->deltas, &runs->rest);
    case LP_PQ_BYTE_STREAM_SPLIT:
        return lp_take(&runs->rest, bytes.len, &values->streams) && bytes.len % leaf->width == 0;
    default:
        if (leaf->physical == LP_PQ_BOOLEAN) /* one packed run, with no header */
            *runs = (lp_pq_runs){bytes, {.left = LP_MAX_PAGE_VALUES, .packed = true}, .width = 1};
        return true;
    }
}

/* Each value's length says where the next is, which makes a slow chain of loads. Ids and codes mostly have
 * one length, and while that lasts the processor can run ahead. */
static bool skip_byte_arrays(lp_view *rest, size_t count) {
    size_t at = 0;
    if (rest->len < 4)
        return count == 0;
    size_t last = rest->len - 4;
    uint32_t usual = lp_load_u32(rest->data);
    for (; count && at <= last && lp_load_u32(rest->data + at) == usual; count--)
        at += 4 + (size_t)usual;
    for (; count && at <= last; count--)
        at += 4 + (size_t)lp_load_u32(rest->data + at);
    lp_view skipped;
    return count == 0 && lp_take(rest, at, &skipped);
}

static bool read_byte_arrays(lp_pq_values *v, size_t count, lp_value *out) {
    lp_view rest = v->runs.rest, bytes;
    for (size_t i = 0; i < count; i++) {
        uint32_t length;
        if (!lp_take_u32(&rest, &length) || !lp_take(&rest, length, &bytes) ||
            !lp_pq_convert_bytes(v->leaf, bytes, &out[i]))
            return false;
    }
    v->runs.rest = rest;
    return true;
}

/* The functions from here on skip where `out` is NULL. */

static bool decode_plain(lp_pq_values *v, size_t count, lp_value *out) {
    if (v->leaf->physical == LP_PQ_BYTE_ARRAY)
        return out ? read_byte_arrays(v, count, out) : skip_byte_arrays(&v->runs.rest, count);
    lp_view bytes;
    return lp_take(&v->runs.rest, count * v->leaf->width, &bytes) &&
           (!out || lp_pq_convert_fixed(v->leaf, bytes.data, count, out));
}

static bool read_booleans(lp_pq_values *v, size_t count, lp_value *out) {
    uint32_t bits[BATCH];
    if (!lp_pq_runs_read(&v->runs, count, bits))
        return false;
    for (size_t i = 0; i < count; i++)
        out[i] = v->leaf->type.kind == LP_BOOL ? lp_bool(bits[i]) : (lp_value){0};
    return true;
}

static bool decode_deltas(lp_pq_values *v, size_t count, lp_value *out) {
    uint64_t wide[BATCH];
    uint32_t narrow[BATCH];
    if (!lp_pq_deltas_read(&v->deltas, count, wide))
        return false;
    v->runs.rest = v->deltas.rest;
    if (!out || v->leaf->physical == LP_PQ_INT64)
        return !out || lp_pq_convert_fixed(v->leaf, (const uint8_t *)wide, count, out);
    for (size_t i = 0; i < count; i++)
        narrow[i] = (uint32_t)wide[i];
    return lp_pq_convert_fixed(v->leaf, (const uint8_t *)narrow, count, out);
}

static bool decode_lengths(lp_pq_values *v, size_t count, lp_value *out) {
    uint64_t lengths[BATCH];
    if (!lp_pq_deltas_read(&v->deltas, count, lengths))
        return false;
    for (size_t i = 0; i < count; i++) {
        lp_view bytes;
        if (!lp_take(&v->runs.rest, (uint32_t)lengths[i], &bytes) ||
            (out && !lp_pq_convert_bytes(v->leaf, bytes, &out[i])))
            return false;
    }
    return true;
}

static bool decode_suffixes(lp_pq_values *v, size_t count, lp_arena *arena, lp_value *out) {
    uint64_t prefixes[BATCH], lengths[BATCH];
    if (!lp_pq_deltas_read(&v->prefixes, count, prefixes) || !lp_pq_deltas_read(&v->deltas, count, lengths))
        return false;
    lp_view copy = {0};
    for (size_t i = 0; i < count; i++) {
        lp_view suffix;
        size_t prefix = (uint32_t)prefixes[i];
        if (prefix > v->previous_length || !lp_take(&v->runs.rest, (uint32_t)lengths[i], &suffix))
            return false;
        bool repeats = i > 0 && suffix.len == 0 && prefix == v->previous_length;
        v->previous->len = prefix;
        lp_put_view(v->previous, suffix);
        v->previous_length = v->previous->len;
        if (!out)
            continue;
        if (!repeats)
            copy = lp_arena_copy(arena, lp_buf_view(v->previous));
        if (arena->size > LP_MAX_EXPANDED_BYTES || !lp_pq_convert_bytes(v->leaf, copy, &out[i]))
            return false;
    }
    return true;
}

static bool decode_streams(lp_pq_values *v, size_t count, lp_arena *arena, lp_value *out) {
    size_t width = v->leaf->width, total = v->streams.len / width, first = v->streams_read;
    if (count > total - first)
        return false;
    v->streams_read += count;
    if (!out)
        return true;
    uint8_t numbers[BATCH * 12];
    uint8_t *joined = lp_pq_leaf_borrows(v->leaf) ? lp_arena_alloc(arena, count * width) : numbers;
    for (size_t byte = 0; byte < width; byte++) {
        const uint8_t *stream = v->streams.data + byte * total + first;
        for (size_t i = 0; i < count; i++)
            joined[i * width + byte] = stream[i];
    }
    return lp_pq_convert_fixed(v->leaf, joined, count, out);
}

static bool decode_batch(lp_pq_values *v, size_t count, lp_arena *arena, lp_value *out) {
    switch (v->encoding) {
    case LP_PQ_DELTA_BINARY_PACKED:
        return decode_deltas(v, count, out);
    case LP_PQ_DELTA_LENGTH_BYTE_ARRAY:
        return decode_lengths(v, count, out);
    case LP_PQ_DELTA_BYTE_ARRAY:
        return decode_suffixes(v, count, arena, out);
    case LP_PQ_BYTE_STREAM_SPLIT:
        return decode_streams(v, count, arena, out);
    default:
        return read_booleans(v, count, out);
    }
}

static bool decode(lp_pq_values *v, size_t count, lp_arena *arena, lp_value *out) {
    if (v->encoding == LP_PQ_PLAIN && v->leaf->physical != LP_PQ_BOOLEAN)
        return decode_plain(v, count, out);
    if (!out && lp_pq_encoding_resumes(v->encoding))
        return lp_pq_runs_skip(&v->runs, count);
    for (size_t done = 0; done < count; done += BATCH)
        if (!decode_batch(v, LP_MIN(BATCH, count - done), arena, out ? out + done : NULL))
            return false;
    return true;
}

bool lp_pq_values_skip(lp_pq_values *values, size_t count) {
    return count == 0 || decode(values, count, NULL, NULL);
}

bool lp_pq_values_read(lp_pq_values *values, size_t count, lp_arena *arena, lp_value *out) {
    return count == 0 || decode(values, count, arena, out);
}
