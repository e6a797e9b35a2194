/* Turns sorted rows into compressed row groups that can go anywhere in a file. One thread at a time.
 * The same rows, design and ratio always give the same bytes. */
#pragma once

#include "common/base/memory.h"
#include "common/parquet/write/chunk.h"
#include "common/parquet/write/design.h"

typedef struct {
    uint32_t rows;
    lp_view bytes;
    const lp_written_chunk *chunks; /* one for each leaf, back to back in `bytes` */
} lp_written_group;

typedef LP_VEC(lp_written_group) lp_written_groups;

/* It keeps its buffers from one call to the next, whatever the design. */
typedef struct lp_pq_encoder lp_pq_encoder;

lp_pq_encoder *lp_pq_encoder_new(void);
void lp_pq_encoder_free(lp_pq_encoder *encoder); /* accepts NULL */

/* `columns[c][row]` holds from 1 to LP_MAX_GROUP_ROWS rows of the schema's top-level columns. Groups do not
 * span calls, so give whole keys and many times the target; in the pages layout a call makes one row group.
 * The result is valid until the next call, and borrows nothing from the rows.
 * `*ratio` comes back saying how well the rows compressed. Give that for like rows, to spare a trial; or 0.
 */
const lp_written_groups *lp_pq_encode(lp_pq_encoder *encoder, const lp_pq_design *design,
                                      const lp_value *const *columns, size_t rows, double *ratio,
                                      lp_error *err);
