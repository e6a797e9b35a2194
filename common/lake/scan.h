/* Reading some columns of the Parquet files that a table's metadata and deletes involve. */
#pragma once

#include "common/lake/lake.h"

/* The `constants` of a file that has none. */
extern const lp_type lp_no_constants;

/* A column as one of the table's schemas has it. */
typedef struct {
    const lp_type *schema;
    lp_path path;
} lp_table_column;

/* `cells` go with the columns, in the table's types, and last for the call. */
typedef bool lp_row_visitor(void *context, uint64_t row, const lp_value *cells, lp_error *err);

typedef struct {
    const lp_table_column *columns;
    size_t column_count;
    bool required; /* the file must hold every column itself */
    lp_row_visitor *visit;
    void *context;
} lp_row_scan;

/* A file up to this size is better fetched whole than by its footer and columns. */
#define LP_SMALL_FILE_BYTES (1 << 20)

/* Of `file`, only the name and constants matter. Errors name it. */
bool lp_scan_rows(lp_store *store, const lp_lake_file *file, const lp_row_scan *scan, lp_error *err);
/* For a file without partition values. */
bool lp_scan_file(lp_store *store, const char *name, const lp_row_scan *scan, lp_error *err);
/* The same for one that has been fetched whole. */
bool lp_scan_bytes(lp_view bytes, const char *name, const lp_row_scan *scan, lp_error *err);
