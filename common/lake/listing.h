/* Inside common/lake: a listing while one of the formats fills it in. */
#pragma once

#include "common/lake/deletes/deletes.h"
#include "common/lake/objects.h"

typedef struct {
    lp_lake_listing public;
    lp_store *store;
    const lp_lake_options *options;
    lp_arena arena;
    LP_VEC(lp_lake_file) files;
    lp_shared_deletes deletes;
    bool leads_other_formats; /* any other format's metadata in the folder is made from this table's */
} lp_lister;

lp_lister *lp_lister_new(lp_store *store, const lp_lake_options *options);
/* Whether the globs take the name; one that they do not is counted as skipped. */
bool lp_lister_wants(lp_lister *lister, const char *name);
void lp_lister_skip(lp_lister *lister, lp_skip_reason reason, const char *name);
typedef bool lp_file_test(void *context, const lp_lake_file *file);
/* Takes files out again. */
void lp_lister_skip_where(lp_lister *lister, lp_skip_reason reason, lp_file_test *is_skipped, void *context);
/* Puts the files in order. LP_E_CORRUPT_DATA for one that is there twice. */
bool lp_lister_finish(lp_lister *lister, lp_error *err);
