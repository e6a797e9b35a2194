#include "indexer/rewrite/batch.h"

bool lp_batch_encode(lp_batch *batch, const lp_pq_design *design, double *ratio, lp_error *err) {
    size_t rows = batch->rows.starts.count, column_count = design->schema->type.field_count;
    if (!batch->encoder)
        batch->encoder = lp_pq_encoder_new();
    lp_arena_reset(&batch->arena);
    LP_RESERVE(&batch->cells, column_count * rows);
    lp_value **columns = LP_ARENA_NEW(&batch->arena, lp_value *, column_count);
    for (size_t c = 0; c < column_count; c++)
        columns[c] = batch->cells.items + c * rows;
    lp_take_cells(&batch->rows, columns, column_count, &batch->arena);
    batch->groups = lp_pq_encode(batch->encoder, design, (const lp_value *const *)columns, rows, ratio, err);
    return batch->groups;
}

void lp_batch_free(lp_batch *batch) {
    lp_buf_free(&batch->rows.bytes);
    LP_VEC_FREE(&batch->rows.starts);
    LP_VEC_FREE(&batch->cells);
    lp_pq_encoder_free(batch->encoder);
    lp_arena_free(&batch->arena);
}
