/* A snappy decoder that can start inside a stream, stop early, and say how far back its copies reached.
 * libsnappy does none of these, and sub-page reads need all three. */
#pragma once

#include "common/base/view.h"

/* Decoding may write this far past where it was told to stop. */
#define LP_SNAPPY_SLACK 128

typedef struct {
    lp_view rest;    /* elements, after the stream's leading length */
    size_t literal;  /* the bytes at the start of `rest` that finish a literal */
    uint8_t *out;    /* no copy may reach before this */
    size_t produced; /* bytes at `out` */
    size_t reach;    /* the least offset in `out` that the last call wrote or copied from */
} lp_snappy;

/* Decodes until `produced` is at least `stop`, and less than 64 more. False where the input is malformed or
 * runs out first. */
bool lp_snappy_decode(lp_snappy *stream, size_t stop);

/* The literal bytes that come next, in place and without moving on; empty where a copy is next. */
lp_view lp_snappy_peek(const lp_snappy *stream);
