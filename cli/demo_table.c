#include "cli/demo_table.h"

#include "common/parquet/write/elements.h"
#include "common/parquet/write/writer.h"

void lp_demo_table_add(lp_demo_table *table, const lp_value *row) {
    for (uint32_t c = 0; c < table->type.field_count; c++)
        LP_PUSH(&table->columns[c], row[c]);
}

void lp_demo_table_free(lp_demo_table *table) {
    for (uint32_t c = 0; c < table->type.field_count; c++)
        LP_VEC_FREE(&table->columns[c]);
}

static bool append(void *context, lp_view bytes, lp_error *err) {
    (void)err;
    lp_put_view(context, bytes);
    return true;
}

static bool put_file(lp_buf *out, const lp_pq_design *design, const lp_demo_table *table, lp_error *err) {
    const lp_value *columns[LP_DEMO_COLUMNS];
    for (size_t c = 0; c < LP_DEMO_COLUMNS; c++)
        columns[c] = table->columns[c].items;
    lp_pq_encoder *encoder = lp_pq_encoder_new();
    lp_pq_writer *writer = lp_pq_writer_new(design, (lp_pq_sink){append, out});
    const lp_written_groups *groups =
        lp_pq_encode(encoder, design, columns, table->columns[0].count, &(double){0}, err);
    bool ok = groups != NULL;
    for (size_t i = 0; ok && i < groups->count; i++)
        ok = lp_pq_writer_add(writer, &groups->items[i], err);
    ok = ok && lp_pq_writer_finish(writer, err);
    lp_pq_writer_free(writer);
    lp_pq_encoder_free(encoder);
    return ok;
}

bool lp_demo_table_write(lp_demo_table *table, lp_store *folder, const char *name, lp_error *err) {
    static const lp_path order[] = {{1, {0}}, {1, {1}}};
    lp_arena arena = {0};
    lp_buf file = {0};
    lp_pq_design design = {.schema = lp_pq_schema_for(&table->type, NULL, 0, &arena, err),
                           .order = order,
                           .order_count = 1 + table->timed,
                           .key_count = 1,
                           .layout = table->layout,
                           .target = 8 << 10};
    bool ok = design.schema && put_file(&file, &design, table, err) &&
              lp_store_put(folder, name, lp_buf_view(&file), err);
    lp_buf_free(&file);
    lp_arena_free(&arena);
    return ok;
}
