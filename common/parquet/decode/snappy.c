#include "common/parquet/decode/snappy.h"

enum { LITERAL, COPY_1, COPY_2, COPY_4 };

/* The quick loop reads a tag and 65 bytes after it without looking where the input ends. */
#define INPUT_MARGIN 66
#define LOOKAHEAD 1024

static inline void move16(uint8_t *to, const uint8_t *from) {
    uint8_t held[16];
    memcpy(held, from, sizeof held);
    memcpy(to, held, sizeof held);
}

/* A copy whose source overlaps it repeats its first `offset` bytes. */
static inline void repeat(uint8_t *to, size_t offset, size_t len) {
    const uint8_t *from = to - offset;
    const uint8_t *end = to + len;
    for (; to < end && to - from < 16; to += to - from)
        move16(to, from);
    for (; to < end; to += 16, from += 16)
        move16(to, from);
}

/* Takes a literal's tag. */
static bool take_literal_length(lp_view *rest, size_t *len) {
    uint8_t tag;
    if (!lp_take_u8(rest, &tag))
        return false;
    uint32_t stored = tag >> 2;
    if (stored >= 60) {
        size_t bytes = stored - 59;
        stored = 0;
        if (!lp_take_copy(rest, &stored, bytes))
            return false;
    }
    *len = (size_t)stored + 1;
    return true;
}

static bool decode_copy(lp_snappy *s) {
    static const uint8_t OFFSET_BYTES[] = {[COPY_1] = 1, [COPY_2] = 2, [COPY_4] = 4};
    uint8_t tag;
    uint32_t offset = 0;
    if (!lp_take_u8(&s->rest, &tag) || !lp_take_copy(&s->rest, &offset, OFFSET_BYTES[tag & 3]))
        return false;
    size_t len = (tag >> 2) + 1;
    if ((tag & 3) == COPY_1) {
        len = (tag >> 2 & 7) + 4;
        offset |= (uint32_t)(tag >> 5) << 8;
    }
    if (offset == 0 || offset > s->produced)
        return false;
    s->reach = LP_MIN(s->reach, s->produced - offset);
    repeat(s->out + s->produced, offset, len);
    s->produced += len;
    return true;
}

/* One step with every check: the rest of a literal, a literal's tag, or a copy. */
static bool decode_carefully(lp_snappy *s, size_t stop) {
    if (s->literal) {
        size_t len = LP_MIN(s->literal, stop - s->produced);
        if (!lp_take_copy(&s->rest, s->out + s->produced, len))
            return false;
        s->literal -= len;
        s->produced += len;
        return true;
    }
    if (s->rest.len && (s->rest.data[0] & 3) == LITERAL)
        return take_literal_length(&s->rest, &s->literal);
    return decode_copy(s);
}

/* What a tag says, so that literals and copies can take one path, with no branch to mispredict. */
typedef struct {
    uint8_t len;
    uint8_t least_offset; /* below which a copy overlaps itself; 0 for a literal, whose offset is 0 too */
    uint16_t offset_mask; /* of the two bytes after the tag */
    int32_t offset_high;  /* -1 for an element that needs care, so that it seems to reach too far */
} meaning;

#define KIND(tag) ((tag) % 4)
#define LENGTH(tag) (KIND(tag) == COPY_1 ? (tag) / 4 % 8 + 4 : (tag) / 4 + 1)
#define NEEDS_CARE(tag) (KIND(tag) == COPY_4 || (KIND(tag) == LITERAL && LENGTH(tag) > 60))
#define MEANING(tag) \
    {LENGTH(tag), KIND(tag) == LITERAL ? 0 : LENGTH(tag), ((1 << 8 * KIND(tag)) - 1) & 0xffff, \
     NEEDS_CARE(tag) ? -1 : (KIND(tag) == COPY_1) * ((tag) / 32 << 8)},
#define MEANINGS_4(tag) MEANING(tag) MEANING((tag) + 1) MEANING((tag) + 2) MEANING((tag) + 3)
#define MEANINGS_16(tag) MEANINGS_4(tag) MEANINGS_4((tag) + 4) MEANINGS_4((tag) + 8) MEANINGS_4((tag) + 12)
#define MEANINGS_64(tag) \
    MEANINGS_16(tag) MEANINGS_16((tag) + 16) MEANINGS_16((tag) + 32) MEANINGS_16((tag) + 48)
static const meaning MEANINGS[256] = {MEANINGS_64(0) MEANINGS_64(64) MEANINGS_64(128) MEANINGS_64(192)};

/* The decoder's speed is set by how soon each element leads to the next. So for some input ahead, vector
 * instructions work out the length that an element would have if it started at each byte. That leaves one
 * load and one addition between elements. */
typedef struct {
    const uint8_t *start, *end; /* in the input */
    uint8_t steps[LOOKAHEAD];
} lookahead;

typedef uint8_t byte_vector __attribute__((vector_size(16)));

static void look_ahead(lookahead *ahead, lp_view input) {
    size_t len = LP_MIN(input.len - INPUT_MARGIN, LOOKAHEAD);
    ahead->start = input.data;
    ahead->end = input.data + len;
    for (size_t i = 0; i < len; i += sizeof(byte_vector)) {
        byte_vector tags;
        memcpy(&tags, input.data + i, sizeof tags);
        byte_vector kinds = tags & 3, steps = 1 + kinds + ((byte_vector)(kinds == 0) & (1 + (tags >> 2)));
        memcpy(ahead->steps + i, &steps, sizeof steps);
    }
}

/* The empty statement hides the operands from the compiler, which then uses a conditional move. */
static inline const uint8_t *source_of(size_t offset, const uint8_t *literal, const uint8_t *copied) {
    __asm__("" : "+r"(offset) : "r"(literal), "r"(copied));
    return offset ? copied : literal;
}

/* Decodes common elements as far as the lookahead goes. False at one that needs care: a long literal, a far
 * copy, or a copy that reaches further back than any so far. That last test is also the bounds check. */
static bool decode_quickly(lp_snappy *s, const lookahead *ahead, size_t stop) {
    const uint8_t *in = s->rest.data, *in_limit = ahead->end, *step = ahead->steps + (in - ahead->start);
    uint8_t *out = s->out + s->produced;
    const uint8_t *out_limit = s->out + stop, *floor = s->out + s->reach;
    for (; in < in_limit && out < out_limit; in += *step, step += *step) {
        const meaning *m = &MEANINGS[*in];
        size_t len = m->len, offset = (lp_load_u32(in + 1) & m->offset_mask) | (size_t)m->offset_high;
        if (offset > (size_t)(out - floor))
            break;
        if (__builtin_expect(offset >= m->least_offset, 1)) {
            const uint8_t *from = source_of(offset, in + 1, out - offset);
            move16(out, from);
            if (len > 16) {
                move16(out + 16, from + 16);
                move16(out + 32, from + 32);
                move16(out + 48, from + 48);
            }
        } else if (offset) {
            repeat(out, offset, len);
        } else {
            break;
        }
        out += len;
    }
    s->rest = lp_view_from(s->rest, (size_t)(in - s->rest.data));
    s->produced = (size_t)(out - s->out);
    return in >= in_limit || out >= out_limit;
}

bool lp_snappy_decode(lp_snappy *stream, size_t stop) {
    lookahead ahead;
    ahead.end = stream->rest.data;
    stream->reach = stream->produced;
    while (stream->produced < stop) {
        bool is_quick = !stream->literal && stream->rest.len > INPUT_MARGIN;
        if (is_quick && stream->rest.data >= ahead.end)
            look_ahead(&ahead, stream->rest);
        if (!(is_quick && decode_quickly(stream, &ahead, stop)) && !decode_carefully(stream, stop))
            return false;
    }
    return true;
}

lp_view lp_snappy_peek(const lp_snappy *stream) {
    lp_view rest = stream->rest;
    size_t len = stream->literal;
    if (!len && rest.len && (rest.data[0] & 3) == LITERAL && !take_literal_length(&rest, &len))
        len = 0;
    return (lp_view){rest.data, LP_MIN(len, rest.len)};
}
