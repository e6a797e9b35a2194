/* Turns entries into pieces. Values come from the key, the file's partition, the index or the cache where
 * they can; the rest are left missing, to be read from the lake. */
#pragma once

#include "common/query/piece.h"

/* Which of a lookup's inputs a piece is to have. See sieve.h. */
typedef enum {
    LP_AT_ONCE,
    LP_SIFTING, /* those of the conditions */
    LP_RANKING, /* the time */
    LP_SIFTED,  /* those of the answer, for the rows that passed */
} lp_stage;

/* Some rows of an entry, as ascending distances from its first. */
typedef struct {
    const uint32_t *offsets;
    uint32_t count;
} lp_passed_rows;

/* What pieces are prepared with. Their memory comes from the reader's arena. */
typedef struct {
    const lp_query *query;
    lp_reader *reader;
    lp_caches caches;
    lp_stage stage;
    const lp_passed_rows *passed; /* LP_SIFTED: those of the entry in hand */

    const lp_view *key; /* the last key that was decoded, */
    lp_value *key_parts;
} lp_piece_maker;

/* Does all that needs no read of the lake. A `count` of 0 says that no row can match.
 * Release the piece whatever the result. */
lp_readiness lp_piece_prepare(lp_piece_maker *maker, const lp_entry *entry, const lp_view *key, lp_piece *out,
                              lp_error *err);
