/* Makes and reads hints. For each hinted leaf in turn, the *candidates* are the zones that the map gives for
 * all rows from the hint's first to its last, and the hint picks among those. */
#pragma once

#include "common/parquet/map/zones.h"

/* Rows from `first` up to `end`, any of which have these candidates. */
typedef struct {
    uint32_t first, end, zones;
} lp_pq_zone_run;

/* What a scan recorded of a hinted leaf. */
typedef struct {
    lp_buf codes; /* for each row */
    lp_pq_legend legend;
    lp_pq_zone_run last_run; /* at the last hint's first row; all zeros before any */
} lp_pq_row_zones;

/* `recorded` has an item for each of the map's hinted leaves. */
lp_pq_hint lp_pq_hint_make(const lp_pq_group_map *map, lp_pq_row_zones *recorded, lp_pq_rows rows);

/* The zones of a leaf's dictionary that the hint's rows may need. */
uint32_t lp_pq_hint_zones(const lp_pq_group_map *map, uint32_t leaf, const lp_pq_hint *hint);
