/* A lake file's bytes for a scan, which goes through them in order. On a remote store each read is a round
 * trip, so they are fetched ahead, a long stretch at a time. One thread at a time. */
#pragma once

#include "common/parquet/file.h"
#include "common/store/store.h"

/* Set the first four, and leave the rest zero. */
typedef struct {
    lp_store *store;
    lp_range object; /* its name, ETag and version */
    uint64_t size;
    size_t most_ahead; /* bytes to hold; 0 reads only what is asked for */

    uint64_t start, end; /* where `ahead` starts, and where fetching ahead stops */
    lp_buf ahead;
} lp_scan_source;

/* Says that these bytes will be read in order, and fetches the first stretch. Other bytes can still be read.
 */
bool lp_scan_source_expect(lp_scan_source *source, uint64_t start, uint64_t end, lp_error *err);
/* The source must outlive the file. */
lp_pq_file *lp_scan_source_open(lp_scan_source *source, lp_error *err);
void lp_scan_source_free(lp_scan_source *source);
