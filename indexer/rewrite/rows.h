/* Reads the live rows of files: the input's into the sorter, and the output's to check them. */
#pragma once

#include "indexer/gate.h"
#include "indexer/progress.h"
#include "indexer/rewrite/digest.h"
#include "indexer/rewrite/shape.h"
#include "indexer/sort/sorter.h"

typedef struct {
    lp_store *store;
    const lp_lake_file *files;
    size_t file_count;
    unsigned threads;
    const lp_shape *shape;
    lp_gate *memory; /* for the row groups that are being read */

    /* These are NULL for files that were just written. */
    lp_lake_listing *listing;
    lp_sorter *sorter;
    lp_progress_bar *progress; /* gains the files' bytes */
} lp_row_source;

bool lp_read_rows(const lp_row_source *source, lp_digest *digest, lp_error *err);
