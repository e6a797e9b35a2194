/* Follows which zones of a chunk's dictionary its values use, while the chunk is scanned. */
#pragma once

#include "common/base/memory.h"
#include "common/parquet/map/group_map.h"

/* A *code* stands, in one byte, for the zones that a dictionary entry lies in. Code 0 is none. */
typedef struct {
    uint32_t zones[1 + 2 * LP_PQ_ZONES];
} lp_pq_legend;

/* All zeros is a chunk with no dictionary. */
typedef struct {
    uint32_t entry_count;
    bool has_many; /* more than one zone; only then are there codes */
    lp_buf codes;  /* for each entry */
    lp_pq_legend legend;
} lp_pq_zoning;

void lp_pq_zoning_start(lp_pq_zoning *zoning, const lp_pq_block *blocks, uint32_t block_count,
                        uint32_t entry_count);

/* Reads `count` indices and adds their zones to `*zones`. Where there are codes and `codes` is not NULL, it
 * gets one for each. */
bool lp_pq_zoning_follow(const lp_pq_zoning *zoning, lp_pq_runs *indices, size_t count, uint32_t *zones,
                         uint8_t *codes, lp_error *err);
