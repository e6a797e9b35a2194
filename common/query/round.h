/* A round is the entries that a query takes on at once. Entries are taken in the order of their starts, so a
 * round leaves a horizon: every row before it lies in this round or an earlier one. */
#pragma once

#include "common/query/sieve.h"

/* Where a round starts, and what is enough. It takes at least one entry if there is any. */
typedef struct {
    const lp_position *resume; /* the horizon of the round before, or NULL */
    const lp_position *until;  /* no row past this is of use, or NULL */
    double rows;               /* it stops once it is sure of holding the next this many, */
    double answer_bytes;       /* or as many as take this much in an answer, */
    double selectivity;        /* supposing that this share passes the conditions on the lake's columns; */
    uint64_t bytes;            /* or once its pieces would take about this much memory, */
    uint64_t most_rows;        /* or have this many rows to look at */
    lp_stage stage;
    const lp_sieve *sieve; /* LP_SIFTED: it covers `resume`, and the round ends with it at the latest */
} lp_goal;

typedef struct {
    lp_arena arena;
    lp_entries entries; /* all of the key's, once listed; never those of a range */
    LP_VEC(lp_piece) pieces;
    uint64_t rows; /* in the pieces */
    uint64_t work; /* entries listed, and rows looked at */
    bool is_last;  /* no entry is left, so there is no horizon */
    bool is_full;  /* it ended for its size */
    lp_position horizon;
} lp_round;

/* Fills an empty round. After LP_PENDING, fetch what the reader wants, clear the round and call again. */
lp_readiness lp_round_choose(lp_round *round, const lp_query *query, const lp_goal *goal, lp_reader *reader,
                             lp_caches caches, lp_error *err);
/* Whether it reads columns that a condition on the lake may make needless. */
bool lp_round_may_be_sifted(const lp_round *round, const lp_query *query);
/* Fills an empty sieve from a round of LP_SIFTING or LP_RANKING that misses nothing. `last` is for the
 * second, or NULL: only rows in reach, up to that one, pass. The sieve keeps nothing of the round. */
void lp_round_sift(lp_round *round, const lp_query *query, const lp_position *last, lp_sieve *sieve);
/* The bytes that it holds. */
uint64_t lp_round_size(const lp_round *round, const lp_query *query);
void lp_round_clear(lp_round *round, const lp_query *query);
