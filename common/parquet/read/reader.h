/* Reads chosen columns of a file from start to end, in batches of rows. Neighbouring chunks, and so small row
 * groups, share a read. It holds one row group's chosen chunks, compressed. One thread at a time. */
#pragma once

#include "common/parquet/file.h"

#define LP_PQ_BATCH_ROWS 2048 /* fewer where rows are large */

typedef struct lp_pq_reader lp_pq_reader;

/* Rows of one row group. They, and all that they borrow, are valid until the reader's next call. */
typedef struct {
    uint64_t first_row;             /* from the start of the file */
    size_t rows;                    /* 0 at the end */
    const lp_value *const *columns; /* columns[c][row], for the selection's columns, in the file's types */
} lp_pq_batch;

/* The file outlives the reader. */
lp_pq_reader *lp_pq_reader_new(const lp_pq_file *file, lp_pq_selection selection);
/* After a failure the reader can only be freed. */
bool lp_pq_reader_next(lp_pq_reader *reader, lp_pq_batch *out, lp_error *err);
void lp_pq_reader_free(lp_pq_reader *reader); /* accepts NULL */
