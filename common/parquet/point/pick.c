#include "common/parquet/point/pick.h"

#include "common/parquet/decode/page.h"
#include "common/parquet/decode/plain.h"

/* The picks that are still to do. */
typedef struct {
    const lp_pq_pick *next, *end;
    uint32_t done; /* of the next one's values */
    lp_value *out;
} progress;

static bool read_indices(lp_pq_runs *runs, size_t count, lp_value *out) {
    uint32_t indices[256];
    for (size_t n; count; count -= n, out += n) {
        n = LP_MIN(count, LP_COUNT(indices));
        if (!lp_pq_runs_read(runs, n, indices))
            return false;
        for (size_t i = 0; i < n; i++)
            out[i] = lp_int(indices[i]);
    }
    return true;
}

static bool has_bytes(lp_value value) {
    return value.tag == LP_V_BYTES || value.tag == LP_V_BIG;
}

static void copy_bytes(lp_value *values, const lp_value *end, lp_arena *arena) {
    size_t total = 0;
    for (const lp_value *value = values; value < end; value++)
        total += has_bytes(*value) ? value->len : 0;
    uint8_t *space = lp_arena_alloc(arena, total);
    for (lp_value *value = values; value < end; value++) {
        if (has_bytes(*value)) {
            value->bytes = memcpy(space, value->bytes, value->len);
            space += value->len;
        }
    }
}

/* Decodes the picked values before `limit`, with a decoder that is at value `at`. On failure `*p` stays. */
static bool decode_until(progress *p, lp_pq_values *values, uint32_t at, uint32_t limit, lp_arena *arena) {
    progress now = *p;
    while (now.next < now.end && now.next->first + now.done < limit) {
        uint32_t first = now.next->first + now.done,
                 count = LP_MIN(now.next->count - now.done, limit - first);
        if (!lp_pq_values_skip(values, first - at) ||
            !(values->encoding == LP_PQ_RLE_DICTIONARY ? read_indices(&values->runs, count, now.out)
                                                       : lp_pq_values_read(values, count, arena, now.out)))
            return false;
        at = first + count;
        now.out += count;
        now.done += count;
        if (now.done == now.next->count)
            now = (progress){now.next + 1, now.end, 0, now.out};
    }
    if (lp_pq_leaf_borrows(values->leaf))
        copy_bytes(p->out, now.out, arena);
    *p = now;
    return true;
}

bool lp_pq_pick_from_values(lp_pq_values *values, const lp_pq_picks *picks, lp_arena *arena, lp_value *out,
                            lp_error *err) {
    progress p = {picks->items, picks->items + picks->count, 0, out};
    return decode_until(&p, values, 0, UINT32_MAX, arena) || lp_pq_damaged(err, LP_PQ_BAD_VALUES);
}

/* The value after the last picked one before `limit`. */
static uint32_t picked_end(const progress *p, uint32_t limit) {
    const lp_pq_pick *last = p->next;
    while (last + 1 < p->end && last[1].first < limit)
        last++;
    return LP_MIN(last->first + last->count, limit);
}

static uint32_t next_mark_value(const lp_pq_piece *piece, uint32_t block) {
    return block + 1 < piece->block_count ? piece->blocks[block + 1].mark.value : piece->value_count;
}

/* Where the values before `end` probably end, taking those between two marks to be of like size. */
static uint32_t guess_end(const lp_pq_piece *piece, uint32_t number, uint32_t end) {
    const lp_pq_block *block = &piece->blocks[number];
    uint32_t at = LP_MIN(block->mark.at, block->raw_end), bytes = block->raw_end - at;
    uint64_t guess = at + 1;
    if (end > block->mark.value) {
        uint32_t values = next_mark_value(piece, number) - block->mark.value;
        guess += (uint64_t)bytes * (end - block->mark.value + 2) / values + bytes / 64 + 64;
    }
    return (uint32_t)LP_MIN(guess, block->raw_end);
}

typedef struct {
    lp_pq_window *window;
    const lp_pq_leaf *leaf;
    lp_buf *previous;
    lp_arena *arena;
} mapped_page;

static bool start_at(const mapped_page *m, const lp_pq_mark *mark, lp_view bytes, lp_pq_values *out) {
    const lp_pq_piece *piece = m->window->piece;
    lp_pq_encoding encoding = piece->format.encoding;
    if (!mark)
        return lp_pq_values_start(out, m->leaf, encoding, bytes, m->previous);
    uint8_t width = encoding == LP_PQ_RLE_DICTIONARY ? piece->index_width : 1;
    *out = (lp_pq_values){m->leaf, encoding, {bytes, mark->run, width}};
    return true;
}

/* Decodes the picks from one mark to the next; or all of them, where the encoding cannot resume at a mark.
 * It decompresses only as far as it guesses that they reach, and the whole of their blocks if that fails. */
static bool decode_from_mark(const mapped_page *m, progress *p, lp_error *err) {
    const lp_pq_piece *piece = m->window->piece;
    bool resumes = lp_pq_encoding_resumes(piece->format.encoding);
    uint32_t first = resumes ? lp_pq_block_at_value(piece, p->next->first + p->done)
                             : lp_pq_block_at_byte(piece, piece->values_at);
    const lp_pq_mark *mark = resumes ? &piece->blocks[first].mark : NULL;
    uint32_t limit = resumes ? next_mark_value(piece, first) : piece->value_count;
    uint32_t end = picked_end(p, limit), last = lp_pq_block_at_value(piece, end);
    uint32_t block_end = piece->blocks[last].raw_end;
    for (uint32_t to = guess_end(piece, last, end);; to = block_end) {
        lp_view bytes;
        lp_pq_values values;
        if (!lp_pq_window_load(m->window, first, last, mark ? mark->at : piece->values_at, to, &bytes, err))
            return false;
        if (start_at(m, mark, bytes, &values) &&
            decode_until(p, &values, mark ? mark->value : 0, limit, m->arena))
            return true;
        if (to == block_end)
            return lp_pq_damaged(err, LP_PQ_BAD_VALUES);
    }
}

bool lp_pq_pick_from_window(lp_pq_window *window, const lp_pq_leaf *leaf, const lp_pq_picks *picks,
                            lp_buf *previous, lp_arena *arena, lp_value *out, lp_error *err) {
    if (picks->count == 0)
        return true;
    mapped_page m = {window, leaf, previous, arena};
    progress p = {picks->items, picks->items + picks->count, 0, out};
    uint32_t end = p.end[-1].first + p.end[-1].count;
    if (end > window->piece->value_count)
        return lp_pq_damaged(err, LP_PQ_BAD_LEVELS);
    window->furthest = guess_end(window->piece, lp_pq_block_at_value(window->piece, end), end);
    while (p.next < p.end)
        if (!decode_from_mark(&m, &p, err))
            return false;
    return true;
}
