/* A lookup's page: the first matching rows, gathered from as many rounds as it takes. Usually that is one. */
#pragma once

#include "common/query/round.h"

/* A page ends early once it has looked at this many rows and index entries, though it may then be empty. */
#define LP_MAX_PAGE_WORK 2000000
/* It also ends once its rows take this many bytes; a batch's pages share four times as many. */
#define LP_MAX_ANSWER_BYTES (64 << 20)

/* Start one with the first two set. */
typedef struct {
    size_t room; /* in rows; it shrinks to keep within `most_bytes` */
    uint64_t most_bytes;

    lp_value *cells; /* row after row; they borrow from the last round */
    lp_position *positions;
    size_t count;
    bool is_done;
    bool has_more;     /* once done: rows may follow, */
    lp_position after; /* past this */

    lp_arena arena;
    size_t settled; /* the rows before the horizon, which no later round can displace */
    uint64_t work;
    unsigned rounds;
    lp_position horizon;
} lp_page;

/* The next round's goal, but for its size and its stage. */
lp_goal lp_page_aim(const lp_page *page);
/* Takes in a round that misses nothing. Unless the page is then done, it keeps nothing of the round. */
void lp_page_absorb(lp_page *page, const lp_query *query, lp_round *round);
/* Fills an empty sieve with the rows that it has room for, from a round of LP_RANKING that misses nothing. */
void lp_page_rank(lp_page *page, const lp_query *query, lp_round *round, lp_sieve *sieve);
void lp_page_free(lp_page *page);
