#include "common/parquet/decode/runs.h"

static inline bool next_run(lp_pq_runs *r) {
    uint32_t header;
    if (!lp_take_varint32(&r->rest, &header))
        return false;
    uint64_t count = header >> 1;
    r->run = (lp_pq_run){.packed = header & 1};
    r->run.left = (uint32_t)(r->run.packed ? LP_MIN(count * 8, UINT32_MAX & ~7u) : count);
    if (r->run.packed)
        return true;
    lp_view value;
    if (!lp_take(&r->rest, (r->width + 7u) / 8, &value))
        return false;
    for (size_t i = 0; i < value.len; i++)
        r->run.value |= (uint32_t)value.data[i] << (8 * i);
    return true;
}

/* Some numbers of one run. */
typedef struct {
    size_t count;
    lp_view bytes; /* of a packed run: from the first number's byte to the end of the input */
    unsigned bit;
} stretch;

/* Moves past as many of `wanted` numbers as the current run holds. */
static inline __attribute__((always_inline)) bool take_stretch(lp_pq_runs *r, size_t wanted, stretch *out) {
    while (r->run.left == 0)
        if (!next_run(r))
            return false;
    *out = (stretch){LP_MIN(wanted, r->run.left), r->rest, r->run.bit};
    r->run.left -= (uint32_t)out->count;
    if (!r->run.packed)
        return true;
    uint64_t end = r->run.bit + (uint64_t)out->count * r->width;
    if (end > (uint64_t)r->rest.len * 8)
        return false;
    r->rest = lp_view_from(r->rest, end >> 3);
    r->run.bit = end & 7;
    return true;
}

/* With a constant width, every shift and offset is a constant too. */
static inline __attribute__((always_inline)) void unpack_eights_of(const uint8_t *in, size_t eights,
                                                                   uint32_t *out, unsigned width) {
    for (; eights; eights--, in += width, out += 8) {
#pragma GCC unroll 8
        for (unsigned i = 0; i < 8; i++)
            out[i] = (uint32_t)(lp_load_u64(in + i * width / 8) >> (i * width % 8) & ((1ull << width) - 1));
    }
}

/* Reads up to 8 bytes past the last number. */
static void unpack_eights(const uint8_t *in, size_t eights, uint32_t *out, unsigned width) {
#define WIDTH(w) \
    case w: \
        unpack_eights_of(in, eights, out, w); \
        break;
#define FOUR_WIDTHS(w) WIDTH(w) WIDTH((w) + 1) WIDTH((w) + 2) WIDTH((w) + 3)
#define SIXTEEN_WIDTHS(w) FOUR_WIDTHS(w) FOUR_WIDTHS((w) + 4) FOUR_WIDTHS((w) + 8) FOUR_WIDTHS((w) + 12)
    switch (width) {
        SIXTEEN_WIDTHS(1)
        SIXTEEN_WIDTHS(17)
    default:
        memset(out, 0, eights * 8 * sizeof *out);
    }
}

static void unpack(stretch s, unsigned width, uint32_t *out) {
    size_t done = 0;
    uint64_t bit = s.bit;
    for (; done < s.count && bit % 8; bit += width)
        out[done++] = (uint32_t)lp_pq_bits_at(s.bytes, bit, width);
    size_t eights = (s.count - done) / 8;
    while (eights && width && bit / 8 + eights * width + 8 > s.bytes.len)
        eights--;
    unpack_eights(lp_view_from(s.bytes, bit / 8).data, eights, out + done, width);
    done += eights * 8;
    for (bit += eights * 8 * width; done < s.count; bit += width)
        out[done++] = (uint32_t)lp_pq_bits_at(s.bytes, bit, width);
}

bool lp_pq_runs_read(lp_pq_runs *runs, size_t count, uint32_t *out) {
    for (stretch s; count; count -= s.count, out += s.count) {
        if (!take_stretch(runs, count, &s))
            return false;
        if (runs->run.packed) {
            unpack(s, runs->width, out);
            continue;
        }
        uint32_t value = runs->run.value;
        size_t i = 0;
        for (; i + 4 <= s.count; i += 4)
            out[i] = out[i + 1] = out[i + 2] = out[i + 3] = value;
        for (; i < s.count; i++)
            out[i] = value;
    }
    return true;
}

bool lp_pq_runs_skip(lp_pq_runs *runs, size_t count) {
    lp_pq_runs r = *runs;
    for (stretch s; count; count -= s.count)
        if (!take_stretch(&r, count, &s))
            return false;
    *runs = r;
    return true;
}

/* Eight bits to eight bytes of 0 or 1. */
static inline uint64_t spread_bits(uint8_t bits) {
    uint64_t isolated = bits * UINT64_C(0x0101010101010101) & UINT64_C(0x8040201008040201);
    return (isolated + UINT64_C(0x7f7f7f7f7f7f7f7f)) >> 7 & UINT64_C(0x0101010101010101);
}

static inline void unpack_bytes(stretch s, unsigned width, uint8_t *out) {
    if (width == 1 && s.bit == 0) {
        for (size_t i = 0; i < s.count; i += 8)
            memcpy(out + i, &(uint64_t){spread_bits(s.bytes.data[i / 8])}, 8);
        return;
    }
    for (size_t i = 0; i < s.count; i += 8) {
        size_t count = LP_MIN(8, s.count - i);
        uint64_t bits = lp_pq_bits_at(s.bytes, s.bit + i * width, (unsigned)count * width);
        for (size_t k = 0; k < 8; k++, bits >>= width)
            out[i + k] = (uint8_t)(bits & ((1u << width) - 1));
    }
}

bool lp_pq_runs_read_bytes(lp_pq_runs *runs, size_t count, uint8_t *out) {
    lp_pq_runs r = *runs;
    for (stretch s; count; count -= s.count, out += s.count) {
        if (!take_stretch(&r, count, &s))
            return false;
        if (r.run.packed)
            unpack_bytes(s, r.width, out);
        else
            memset(out, (int)r.run.value, s.count);
    }
    *runs = r;
    return true;
}

bool lp_pq_runs_all(lp_pq_runs runs, size_t count, uint32_t value) {
    stretch s;
    return take_stretch(&runs, count, &s) && !runs.run.packed && s.count == count && runs.run.value == value;
}
