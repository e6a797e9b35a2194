/* A row as the sorter holds it. The payload is its cells (cells.h). The sort key is
 *
 *   the bucket, in 2 bytes, if there are buckets
 *   the key's parts
 *   the time, in 13 bytes
 *   the file's number and the row's, in 8 bytes, so that ties keep the order that lookups give them */
#pragma once

#include "indexer/rewrite/shape.h"
#include "indexer/sort/sorter.h"

#define LP_MAX_PARTITION_FILES (1 << 24)

void lp_put_sort_key(lp_buf *out, const lp_shape *shape, const lp_value *const *columns, size_t row,
                     uint64_t file, uint64_t row_in_file);

uint32_t lp_record_bucket(const lp_shape *shape, const lp_record *record);
/* Equal for records of the same bucket and key. */
lp_view lp_record_key(const lp_record *record);
