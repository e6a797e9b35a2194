/* The papers of a run that is split across machines: its plan, an order for each part, and each part's
 * receipt. They are blobs of the run that no manifest names, so gc clears them away in time. A part that is
 * done twice writes its blobs twice, under new names, and the first receipt counts. */
#pragma once

#include "indexer/run/fragment.h"

typedef struct {
    char text[40];
} lp_run_id;

lp_run_id lp_run_id_of(lp_run run);

typedef struct {
    lp_target target;
    const char *command; /* "index" or "compact" */
    uint64_t base_version;
    uint32_t part_count;
} lp_split;

/* Appends one part's order. It is called from many threads. */
typedef void lp_order_packer(void *context, uint32_t part, lp_buf *out);

/* Store the orders first: a run exists once it has a plan. */
bool lp_split_put_orders(const lp_split *split, lp_order_packer *pack, void *context, lp_error *err);
bool lp_split_put_plan(const lp_split *split, lp_view plan, lp_error *err);

/* Fills in a split whose index and command are set. `plan` may be NULL. */
bool lp_split_open(lp_split *split, const char *run_id, lp_buf *plan, lp_error *err);
bool lp_split_get_order(const lp_split *split, uint32_t part, lp_buf *out, lp_error *err);

/* LP_E_BAD_REQUEST for a part that the run does not have. */
bool lp_split_has_receipt(const lp_split *split, uint64_t part, bool *out, lp_error *err);
bool lp_split_put_receipt(const lp_split *split, uint32_t part, lp_view receipt, lp_error *err);
/* Every part's, in the arena; or an error that names the parts that are missing. */
lp_view *lp_split_receipts(const lp_split *split, lp_arena *arena, lp_error *err);

/* The version that the run committed, or 0. */
bool lp_split_find_commit(const lp_split *split, uint64_t *version, lp_error *err);
/* After a commit has failed with `err`: whether that was only because another copy of it came first. */
bool lp_split_lost_to_itself(const lp_split *split, const lp_error *err);
/* For papers that do not unpack. Returns false. */
bool lp_split_unreadable(const lp_split *split, lp_error *err);
