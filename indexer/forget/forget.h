/* Erasure. One commit adds keys to the index's forgotten set, which builders skip, and marks their rows as
 * hidden, which every access path subtracts. Compaction then drops what is marked. */
#pragma once

#include "indexer/run/edit.h"

typedef struct {
    uint64_t version;
    uint64_t new_keys, all_keys, hidden_rows;
} lp_forget_report;

/* `texts` are as a user types keys: for each key, one for each key column. */
bool lp_forget(lp_index *index, const lp_view *texts, size_t texts_a_key, size_t key_count,
               lp_forget_report *report, lp_error *err);
/* Forgets the keys of an exported list. */
bool lp_forget_listed(lp_index *index, const char *list, lp_forget_report *report, lp_error *err);

/* Hides the rows of the set's keys in some segments of `holder`, all if `segments` is NULL. The edit has
 * those segments too. It reads their whole primary fragments. */
bool lp_hide_forgotten(lp_edit *edit, const lp_snapshot *holder, const bool *segments,
                       const lp_forgotten *set, lp_error *err);
