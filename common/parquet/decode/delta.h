/* DELTA_BINARY_PACKED: integers, or the lengths within the other two delta encodings. */
#pragma once

#include "common/base/view.h"

typedef struct {
    lp_view rest;      /* after the miniblock being read */
    lp_view widths;    /* of the block's miniblocks to come */
    lp_view miniblock; /* with all that follows it */
    uint64_t bit;      /* in `miniblock` */
    uint64_t last, min_delta;
    uint32_t miniblock_count, miniblock_size;
    uint32_t left, left_in_miniblock;
    uint8_t width;
    bool started; /* the first number, which is in the header, has been given */
} lp_pq_deltas;

/* Each is false where the bytes are malformed or run out. */
bool lp_pq_deltas_start(lp_pq_deltas *deltas, lp_view bytes);
/* Modulo 2^64, so a 32-bit number is the low half. */
bool lp_pq_deltas_read(lp_pq_deltas *deltas, size_t count, uint64_t *out);
/* The bytes after the last number. */
bool lp_pq_deltas_end(lp_pq_deltas deltas, lp_view *after);
