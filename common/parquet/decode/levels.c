#include "common/parquet/decode/levels.h"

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
    if (s->is_old)
        length = (uint32_t)(((uint64_t)format->entry_count * bit_width(s->max_level) + 7) / 8);
    else if (!format->is_v2 && s->max_level && !lp_take_u32(raw, &length))
        return false;
    return lp_take(raw, length, &s->bytes);
}

/* BIT_PACKED fills each byte from its top bit. */
static lp_pq_runs unpack_old(section s, uint32_t count, uint8_t *out) {
    unsigned width = bit_width(s.max_level);
    uint64_t bit = 0;
    for (uint32_t i = 0; i < count; i++) {
        unsigned level = 0;
        for (unsigned k = 0; k < width; k++, bit++)
            level = level << 1 | (s.bytes.data[bit / 8] >> (7 - bit % 8) & 1);
        out[i] = (uint8_t)level;
    }
    return (lp_pq_runs){{out, count}, {.left = count, .packed = true}, .width = 8};
}

static lp_pq_runs runs_of(section s, uint32_t count, uint8_t *space) {
    return s.is_old ? unpack_old(s, count, space)
                    : (lp_pq_runs){s.bytes, .width = (uint8_t)bit_width(s.max_level)};
}

lp_pq_level_cursor lp_pq_full_levels(const lp_pq_leaf *leaf, uint32_t count) {
    return (lp_pq_level_cursor){leaf, {.run = {count, 0}}, {.run = {count, leaf->max_definition}}, count};
}

bool lp_pq_levels_open(lp_pq_level_cursor *out, const lp_pq_leaf *leaf, const lp_pq_page_format *format,
                       lp_view *raw, lp_buf *space) {
    uint32_t count = format->entry_count;
    *out = lp_pq_full_levels(leaf, count);
    if (format->is_dictionary)
        return true;
    section repetitions = {leaf->max_repetition,
                           leaf->max_repetition && format->old_repetitions && !format->is_v2};
    section definitions = {leaf->max_definition,
                           leaf->max_definition && format->old_definitions && !format->is_v2};
    if (!take_section(raw, format, format->repetition_bytes, &repetitions) ||
        !take_section(raw, format, format->definition_bytes, &definitions))
        return false;
    uint8_t *old = repetitions.is_old || definitions.is_old ? lp_buf_reserve(space, 2 * (size_t)count) : NULL;
    if (leaf->max_repetition)
        out->repetitions = runs_of(repetitions, count, old);
    if (leaf->max_definition)
        out->definitions = runs_of(definitions, count, old ? old + count : NULL);
    return true;
}

static bool pass_starts(const lp_pq_level_cursor *at, lp_pq_runs *repetitions, uint32_t starts,
                        lp_pq_tally *out) {
    if (!at->leaf->max_repetition) {
        out->numbers = out->matches = LP_MIN(starts, at->left);
        return true;
    }
    *out = (lp_pq_tally){at->left, starts};
    return lp_pq_runs_pass(repetitions, 0, out);
}

bool lp_pq_levels_measure(const lp_pq_level_cursor *at, uint32_t starts, lp_pq_tally *out) {
    lp_pq_runs ahead = at->repetitions;
    return pass_starts(at, &ahead, starts, out);
}

bool lp_pq_levels_skip(lp_pq_level_cursor *at, uint32_t starts, uint32_t *values) {
    lp_pq_tally passed;
    if (!pass_starts(at, &at->repetitions, starts, &passed))
        return false;
    passed.matches = passed.numbers;
    if (!lp_pq_runs_pass(&at->definitions, at->leaf->max_definition, &passed))
        return false;
    at->left -= passed.numbers;
    *values += passed.matches;
    return true;
}

static bool all_within(const uint8_t *levels, uint32_t count, uint8_t max_level) {
    uint8_t over = 0;
    for (; count >= STRIDE; count -= STRIDE, levels += STRIDE)
        for (size_t k = 0; k < STRIDE; k++)
            over |= levels[k] > max_level;
    for (size_t k = 0; k < count; k++)
        over |= levels[k] > max_level;
    return !over;
}

static bool unpack(lp_pq_runs *runs, uint32_t count, uint8_t max_level, uint8_t *out) {
    return lp_pq_runs_read_bytes(runs, count, out) && all_within(out, count, max_level);
}

bool lp_pq_levels_read(lp_pq_level_cursor *at, uint32_t count, lp_pq_levels *out) {
    const lp_pq_leaf *leaf = at->leaf;
    bool repeats = leaf->max_repetition;
    bool is_full = count == 0 || lp_pq_runs_take_repeats(&at->definitions, count, leaf->max_definition);
    size_t each = (size_t)count + LP_PQ_LEVELS_SLACK;
    uint8_t *first = lp_buf_reserve(&out->space, each * (repeats + !is_full)),
            *second = first + each * repeats;
    *out = (lp_pq_levels){repeats ? first : NULL, is_full ? NULL : second, count, leaf->max_definition,
                          out->space};
    at->left -= count;
    return (!repeats || unpack(&at->repetitions, count, leaf->max_repetition, first)) &&
           (is_full || unpack(&at->definitions, count, leaf->max_definition, second));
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
