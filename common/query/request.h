/* What a caller asks and what it may see. Every interface translates to these named parameters, so that all
 * of them share one parser and one set of errors. */
#pragma once

#include "common/base/arena.h"

typedef struct {
    lp_view name, value;
    bool raw; /* a BINARY column takes the value as it is, not as base64 */
} lp_param;

typedef enum {
    LP_LOOKUP,    /* table key by start end prefix from to tz where columns order limit cursor */
    LP_EXPLAIN,   /* the same */
    LP_AGGREGATE, /* table key by start end prefix from to tz where metrics group_by period top */
} lp_request_kind;

/* Any other parameter is refused, so take out the ones that choose a reply's form (`format`, `int64`). */
typedef struct {
    lp_request_kind kind;
    const lp_param *params;
    size_t param_count;
} lp_request;

/* An empty list is no restriction. */
typedef struct {
    const lp_view *tables;
    size_t table_count;
    const lp_view *key; /* as typed, a part for each key column; rules out `by`, and is the default `key` */
    size_t key_count;
    const lp_view *columns; /* all that may be returned, filtered, grouped or measured */
    size_t column_count;
    lp_view
        secret; /* with `columns`: the same on every replica, and unknown to the caller; it seals cursors */
} lp_grant;

#define LP_DEFAULT_PAGE_ROWS 1000
#define LP_MAX_PAGE_ROWS 100000
#define LP_MAX_BATCH_REQUESTS 1000

/* A NULL grant allows everything. */
bool lp_grant_allows_table(const lp_grant *grant, const char *table);

/* File names hold partition values, so a caller that is kept from some columns is kept from those too. */
static inline bool lp_grant_hides_files(const lp_grant *grant) {
    return grant && grant->column_count;
}
lp_grant lp_grant_copy(const lp_grant *grant, lp_arena *arena);
lp_request lp_request_copy(const lp_request *request, lp_arena *arena);
