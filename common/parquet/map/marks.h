/* Cuts a page that has just been opened into blocks, and finds their marks. */
#pragma once

#include "common/parquet/decode/page.h"
#include "common/parquet/map/group_map.h"

typedef LP_VEC(lp_pq_block) lp_pq_blocks;

/* Replaces `out` with at least one block, without checksums or zones. Offsets count from the page's body.
 * Blocks at the end that no value needs are left out. Unless the values are dictionary indices, it has then
 * checked that all of them are there. */
bool lp_pq_mark_blocks(const lp_pq_stored_page *stored, const lp_pq_page *page, const lp_pq_cuts *cuts,
                       lp_pq_blocks *out);
