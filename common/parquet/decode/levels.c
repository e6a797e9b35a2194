#include "common/parquet/decode/levels.h"

#include "common/parquet/decode/runs.h"

/* Loops of this fixed length become a few vector instructions. */
#define STRIDE 64

void lp_pq_levels_free(lp_pq_levels *levels) {
    lp_buf_free(&levels->space);
}

static unsigned bit_width(uint8_t max_level) {
    return 32u - (unsigned)__builtin_clz(max_level);
}

/* One of the two kinds of level in a page. */
typedef struct {
    uint8_t max_level;
    bool is_old;
    lp_view bytes;
} section;

static bool take_section(lp_view *raw, const lp_pq_page_format *format, uint32_t v2_length, section *s) {
    uint32_t length = v2_length;
    if (!format->is_v2 && s->max_level && s->is_old)
        length = (uint32_t)(((uint64_t)format->entry_count * bit_width(s->max_level) + 7) / 8);
    else if (!format->is_v2 && s->max_level && !lp_take_u32(raw, &length))
        return false;
    return lp_take(raw, length, &s->bytes);
}

static lp_pq_runs runs_of(section s) {
    return (lp_pq_runs){s.bytes, .width = (uint8_t)bit_width(s.max_level)};
}

/* BIT_PACKED fills each byte from its top bit. */
static void unpack_old(section s, uint32_t count, uint8_t *out) {
    unsigned width = bit_width(s.max_level);
    uint64_t bit = 0;
    for (uint32_t i = 0; i < count; i++) {
        unsigned level = 0;
        for (unsigned k = 0; k < width; k++, bit++)
            level = level << 1 | (s.bytes.data[bit / 8] >> (7 - bit % 8) & 1);
        out[i] = (uint8_t)level;
    }
}

static uint8_t highest(const uint8_t *levels, uint32_t count) {
    uint8_t lanes[STRIDE] = {0}, most = 0;
    for (; count >= STRIDE; count -= STRIDE, levels += STRIDE)
        for (size_t k = 0; k < STRIDE; k++)
            lanes[k] = LP_MAX(lanes[k], levels[k]);
    for (size_t k = 0; k < STRIDE; k++)
        most = LP_MAX(most, lanes[k]);
    for (size_t k = 0; k < count; k++)
        most = LP_MAX(most, levels[k]);
    return most;
}

static bool unpack_section(section s, uint32_t count, uint8_t *out) {
    lp_pq_runs runs = runs_of(s);
    if (s.is_old)
        unpack_old(s, count, out);
    else if (!lp_pq_runs_read_bytes(&runs, count, out))
        return false;
    return highest(out, count) <= s.max_level;
}

void lp_pq_levels_assume_full(lp_pq_levels *levels, const lp_pq_leaf *leaf, uint32_t count) {
    *levels = (lp_pq_levels){.count = count, .max_definition = leaf->max_definition, .space = levels->space};
}

bool lp_pq_levels_decode(lp_pq_levels *levels, const lp_pq_leaf *leaf, const lp_pq_page_format *format,
                         uint32_t count, lp_view *raw) {
    lp_pq_levels_assume_full(levels, leaf, count);
    if (format->is_dictionary)
        return true;
    section repetitions = {leaf->max_repetition, format->old_repetitions};
    section definitions = {leaf->max_definition, format->old_definitions};
    if (!take_section(raw, format, format->repetition_bytes, &repetitions) ||
        !take_section(raw, format, format->definition_bytes, &definitions))
        return false;
    bool is_full =
        !definitions.max_level ||
        (!definitions.is_old && lp_pq_runs_all(runs_of(definitions), count, definitions.max_level));
    size_t each = (size_t)count + 8;
    uint8_t *space = lp_buf_reserve(&levels->space, each * ((repetitions.max_level > 0) + !is_full));
    if (repetitions.max_level) {
        levels->repetitions = space;
        if (!unpack_section(repetitions, count, space))
            return false;
        space += each;
    }
    levels->definitions = is_full ? NULL : space;
    return is_full || unpack_section(definitions, count, space);
}

static inline uint32_t count_in_stride(const uint8_t *levels, uint8_t level) {
    uint8_t count = 0;
    for (size_t k = 0; k < STRIDE; k++)
        count += levels[k] == level;
    return count;
}

static uint32_t count_level(const uint8_t *levels, uint32_t from, uint32_t to, uint8_t level) {
    uint32_t count = 0;
    if (!levels)
        return to - from;
    for (; to - from >= STRIDE; from += STRIDE)
        count += count_in_stride(levels + from, level);
    for (; from < to; from++)
        count += levels[from] == level;
    return count;
}

uint32_t lp_pq_count_values(const lp_pq_levels *levels, uint32_t from, uint32_t to) {
    return count_level(levels->definitions, from, to, levels->max_definition);
}

uint32_t lp_pq_count_row_starts(const lp_pq_levels *levels, uint32_t from, uint32_t to) {
    return count_level(levels->repetitions, from, to, 0);
}

/* Passes `*count` entries at `level`, and gives the next such entry, or else `end`. */
static uint32_t pass_level(const uint8_t *levels, uint32_t at, uint32_t end, uint8_t level, uint32_t *count) {
    uint32_t left = *count;
    if (!levels) {
        uint32_t passed = LP_MIN(left, end - at);
        *count -= passed;
        return at + passed;
    }
    for (; left >= STRIDE && end - at >= STRIDE; at += STRIDE)
        left -= count_in_stride(levels + at, level);
    for (; at < end && (left || levels[at] != level); at++)
        left -= levels[at] == level;
    *count = left;
    return at;
}

uint32_t lp_pq_pass_rows(const lp_pq_levels *levels, uint32_t from, uint32_t *rows) {
    return pass_level(levels->repetitions, from, levels->count, 0, rows);
}

uint32_t lp_pq_pass_values(const lp_pq_levels *levels, uint32_t from, uint32_t values) {
    if (values-- == 0)
        return from;
    return pass_level(levels->definitions, from, levels->count, levels->max_definition, &values) + 1;
}
