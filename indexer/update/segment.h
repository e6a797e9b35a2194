/* Builds a segment from lake files: scans them, sorts their entries, and writes the blobs. The `paths` of the
 * scans that it is given are ignored. */
#pragma once

#include "indexer/run/fragment.h"
#include "indexer/scan/lake_scan.h"

/* A new segment of the scan's files, with every access path, in the arena. Lost files are retired in it. */
bool lp_build_segment(lp_target target, lp_lake_scan scan, lp_arena *arena, lp_segment_ref *out,
                      lp_findings *findings, lp_error *err);
/* Adds the flagged access paths to the segment whose files the scan has. */
bool lp_extend_segment(lp_target target, lp_lake_scan scan, const bool *paths, lp_arena *arena,
                       lp_segment_ref *segment, lp_findings *findings, lp_error *err);
