#include "common/parquet/decode/delta.h"

#include "common/parquet/decode/runs.h"

bool lp_pq_deltas_start(lp_pq_deltas *deltas, lp_view bytes) {
    uint32_t block_size, miniblock_count, count;
    int64_t first;
    if (!lp_take_varint32(&bytes, &block_size) || !lp_take_varint32(&bytes, &miniblock_count) ||
        !lp_take_varint32(&bytes, &count) || !lp_take_zigzag(&bytes, &first))
        return false;
    if (block_size == 0 || miniblock_count == 0 || block_size % ((uint64_t)miniblock_count * 8))
        return false;
    *deltas = (lp_pq_deltas){.rest = bytes,
                             .last = (uint64_t)first,
                             .miniblock_count = miniblock_count,
                             .miniblock_size = block_size / miniblock_count,
                             .left = count};
    return true;
}

static bool next_miniblock(lp_pq_deltas *d) {
    if (d->widths.len == 0) {
        int64_t min_delta;
        if (!lp_take_zigzag(&d->rest, &min_delta) || !lp_take(&d->rest, d->miniblock_count, &d->widths))
            return false;
        d->min_delta = (uint64_t)min_delta;
    }
    if (!lp_take_u8(&d->widths, &d->width) || d->width > 64)
        return false;
    /* The last miniblock may lack its padding. */
    uint64_t length = (uint64_t)d->miniblock_size / 8 * d->width;
    d->miniblock = d->rest;
    d->rest = lp_view_from(d->rest, LP_MIN(length, d->rest.len));
    d->bit = 0;
    d->left_in_miniblock = d->miniblock_size;
    return true;
}

bool lp_pq_deltas_read(lp_pq_deltas *d, size_t count, uint64_t *out) {
    if (count > d->left)
        return false;
    d->left -= (uint32_t)count;
    if (count && !d->started) {
        d->started = true;
        *out++ = d->last;
        count--;
    }
    for (size_t n; count; count -= n, out += n) {
        if (d->left_in_miniblock == 0 && !next_miniblock(d))
            return false;
        n = LP_MIN(count, d->left_in_miniblock);
        uint64_t last = d->last, bit = d->bit, min_delta = d->min_delta;
        unsigned width = d->width;
        lp_view bytes = d->miniblock;
        if (bit + n * width > (uint64_t)bytes.len * 8)
            return false;
        for (size_t i = 0; i < n; i++, bit += width)
            out[i] = last += min_delta + lp_pq_bits_at(bytes, bit, width);
        d->last = last;
        d->bit = bit;
        d->left_in_miniblock -= (uint32_t)n;
    }
    return true;
}

bool lp_pq_deltas_end(lp_pq_deltas deltas, lp_view *after) {
    int64_t left = (int64_t)deltas.left - !deltas.started - deltas.left_in_miniblock;
    for (; left > 0; left -= deltas.miniblock_size)
        if (!next_miniblock(&deltas))
            return false;
    *after = deltas.rest;
    return true;
}
