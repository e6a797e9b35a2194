/* Bit-packed numbers, and the hybrid of packed and repeated runs that holds levels and dictionary indices.
 * A run is checked only as far as it is read, so any prefix of the bytes decodes as far as it goes. */
#pragma once

#include "common/base/view.h"

/* Where a decoder is within a run. With the offset of its next byte, that is enough to resume it. */
typedef struct {
    uint32_t left;  /* numbers in the run */
    uint32_t value; /* of a repeated run */
    uint8_t bit;    /* of a packed run: how much of the next byte is used up */
    bool packed;
} lp_pq_run;

typedef struct {
    lp_view rest;
    lp_pq_run run;
    uint8_t width; /* at most 32 */
} lp_pq_runs;

/* The `width` bits, at most 64, that start at `bit`. They must lie within `bytes`. */
static inline uint64_t lp_pq_bits_at(lp_view bytes, uint64_t bit, unsigned width) {
    size_t at = bit >> 3;
    unsigned __int128 window = 0;
    if (bytes.len - at >= sizeof window)
        memcpy(&window, bytes.data + at, sizeof window);
    else if (width)
        memcpy(&window, bytes.data + at, bytes.len - at);
    uint64_t bits = (uint64_t)(window >> (bit & 7));
    return width == 64 ? bits : bits & ((UINT64_C(1) << width) - 1);
}

/* Each is false where the bytes run out. */
bool lp_pq_runs_read(lp_pq_runs *runs, size_t count, uint32_t *out);
bool lp_pq_runs_skip(lp_pq_runs *runs, size_t count);
/* Passes the next `count` numbers if they are one repeated run of `value`, and says whether they were. */
bool lp_pq_runs_take_repeats(lp_pq_runs *runs, size_t count, uint32_t value);

bool lp_pq_all_below(const uint32_t *numbers, size_t count, uint32_t limit);

/* The rest is for levels, whose width is at most 8. */

#define LP_PQ_LEVELS_SLACK 16 /* the bytes that `out` has to spare */
bool lp_pq_runs_read_bytes(lp_pq_runs *runs, size_t count, uint8_t *out);

/* Some numbers, and how many of them are the one that is looked for. */
typedef struct {
    uint32_t numbers, matches;
} lp_pq_tally;

/* Passes as many numbers as stay within both counts of `*tally`, and sets it to what was passed. */
bool lp_pq_runs_pass(lp_pq_runs *runs, uint8_t wanted, lp_pq_tally *tally);
