/* An aggregate's groups, gathered round by round. All zeros is empty. */
#pragma once

#include "common/query/numbering.h"
#include "common/query/round.h"

#define LP_MAX_GROUPS 1000000
/* Groups times metrics. */
#define LP_MAX_GROUP_METRICS 4000000
/* Over all groups and metrics. */
#define LP_MAX_DISTINCT_VALUES 10000000
/* Rows that are looked at one by one, and index entries. Rows that stored figures answer for are free. */
#define LP_MAX_AGGREGATE_WORK 200000000

typedef struct {
    lp_value *cells; /* once done: the answer, row after row */
    size_t count;
    bool is_done;

    lp_numbering by_labels;
    lp_numbering distinct;    /* pairs of a tally's place and a value that it has counted */
    LP_VEC(lp_value) labels;  /* for each group, its period and columns */
    LP_VEC(lp_tally) tallies; /* for each group, one a metric */
    lp_arena arena, carried;  /* the latter has what outlasts one round only */
    uint64_t work;
    const lp_position *horizon;
} lp_groups;

/* The next round's goal, but for its size. */
lp_goal lp_groups_aim(const lp_groups *groups);
/* Takes in a round that misses nothing. Only the cells of the finished answer borrow from one. */
bool lp_groups_absorb(lp_groups *groups, const lp_query *query, lp_round *round, lp_error *err);
/* The bytes that they hold. */
uint64_t lp_groups_size(const lp_groups *groups);
void lp_groups_free(lp_groups *groups);
