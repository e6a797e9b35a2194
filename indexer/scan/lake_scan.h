/* Reads some of a lake's files in parallel, within a memory budget, for their entries and file maps. */
#pragma once

#include "indexer/budget.h"
#include "indexer/scan/window.h"

/* What is read, and by what rules. */
typedef struct {
    lp_store *store;
    lp_lake_listing *listing; /* knows the deleted rows; NULL where no file has any */
    const lp_table *table;
    const lp_forgotten *forgotten;
    const lp_path_use *paths; /* for each access path */
    lp_segment files;         /* retired ones are passed over */
    bool bears_loss;          /* a file that changes or vanishes is reported as lost, and fails nothing */
    lp_budget budget;
    const char *label; /* of the progress bar */
} lp_lake_scan;

typedef struct {
    /* From many threads. `worker` is below lp_lake_scan_workers, and no two calls at once share one. */
    bool (*entry)(void *context, unsigned worker, uint32_t path, uint32_t ordinal, lp_view key,
                  const lp_entry_draft *draft, lp_error *err);
    /* One call at a time, after the file's last entry. A lost file has no map, and may have given entries. */
    bool (*file)(void *context, uint32_t ordinal, const lp_findings *findings, lp_view directory,
                 lp_view group_maps, lp_error *err);
    void *context;
} lp_scan_sinks;

/* The share of the budget's memory that a scan leaves to its sinks. */
#define LP_SINK_MEMORY_SHARE 0.35

unsigned lp_lake_scan_workers(const lp_lake_scan *scan);
/* Adds every file's findings to `total`. Errors name the file. */
bool lp_scan_lake(const lp_lake_scan *scan, lp_scan_sinks sinks, lp_findings *total, lp_error *err);

/* Puts the file's location before a message that is not the store's, which has it already. Returns false. */
bool lp_fail_in_file(lp_error *err, const lp_store *store, const char *name);
