#include "common/parquet/map/zones.h"

#include "common/parquet/decode/page.h"

/* Indices are unpacked this many at a time. */
#define BATCH 1024

static uint32_t zone_range(uint32_t first, uint32_t last) {
    return (UINT32_MAX >> (31 - last)) & (UINT32_MAX << first);
}

void lp_pq_zoning_start(lp_pq_zoning *zoning, const lp_pq_block *blocks, uint32_t block_count,
                        uint32_t entry_count) {
    zoning->entry_count = entry_count;
    zoning->has_many = block_count > 1;
    if (!zoning->has_many)
        return;
    uint8_t *codes = lp_buf_reserve(&zoning->codes, entry_count);
    for (uint32_t i = 0; i < block_count; i++) {
        uint32_t first = blocks[i].mark.value, last_block = i;
        uint32_t end = i + 1 < block_count ? blocks[i + 1].mark.value : entry_count;
        if (first == end)
            continue;
        uint32_t zone = lp_pq_zone_of(i, block_count);
        memset(codes + first, (int)(1 + zone), end - first);
        zoning->legend.zones[1 + zone] = zone_range(zone, zone);

        /* The last entry runs on into the next block, or further; so one entry of a zone may leave it. */
        while (last_block + 1 < block_count && blocks[last_block + 1].mark.value == end)
            last_block++;
        uint32_t last_zone = lp_pq_zone_of(last_block, block_count);
        if (last_zone != zone) {
            codes[end - 1] = (uint8_t)(1 + LP_PQ_ZONES + zone);
            zoning->legend.zones[codes[end - 1]] = zone_range(zone, last_zone);
        }
    }
}

static uint32_t encode(const lp_pq_zoning *zoning, const uint32_t *indices, size_t count,
                       uint8_t *restrict out) {
    const uint8_t *codes = zoning->codes.data;
    uint32_t zones = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        out[i] = codes[indices[i]];
        zones |= zoning->legend.zones[out[i]];
    }
    return zones;
}

bool lp_pq_zoning_follow(const lp_pq_zoning *zoning, lp_pq_runs *indices, size_t count, uint32_t *zones,
                         uint8_t *codes, lp_error *err) {
    uint32_t batch[BATCH];
    uint8_t unwanted[BATCH];
    for (size_t done = 0; done < count; done += BATCH) {
        size_t n = LP_MIN(count - done, BATCH);
        if (!lp_pq_runs_read(indices, n, batch))
            return lp_pq_damaged(err, LP_PQ_BAD_VALUES);
        if (!lp_pq_all_below(batch, n, zoning->entry_count))
            return lp_pq_damaged(err, LP_PQ_BAD_INDEX);
        *zones |= zoning->has_many ? encode(zoning, batch, n, codes ? codes + done : unwanted) : 1;
    }
    return true;
}
