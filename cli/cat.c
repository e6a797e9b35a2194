#include "cli/command.h"
#include "common/parquet/read/reader.h"
#include "common/parquet/stored.h"
#include "common/value/names.h"
#include "common/value/spell.h"

/* Rows are printed once their text is this long. */
#define FLUSH_BYTES (128u << 10)

typedef struct {
    const char *columns; /* comma-separated, or NULL for all */
    uint64_t limit;
    lp_row_speller speller;
    lp_buf text;
    lp_arena arena;
} printer;

/* Narrows the selection to the named columns, and gives the type of a printed row. */
static bool choose_columns(printer *p, const lp_type *schema, lp_pq_selection *selection, lp_type *row_type,
                           lp_error *err) {
    LP_VEC(lp_path) paths = {0};
    LP_VEC(lp_field) fields = {0};
    for (lp_view rest = lp_view_of(p->columns), name; lp_names_split(&rest, &name);) {
        lp_path path;
        if (!lp_type_find(schema, lp_view_trim(name), "the file", &path, err))
            return false;
        lp_field field = *lp_type_at(schema, &path);
        lp_put_path(&p->text, schema, &path);
        field.name = lp_arena_text(&p->arena, lp_buf_view(&p->text));
        p->text.len = 0;
        LP_ARENA_PUSH(&p->arena, &paths, path);
        LP_ARENA_PUSH(&p->arena, &fields, field);
    }
    selection->columns = paths.items;
    selection->column_count = paths.count;
    *row_type = (lp_type){LP_STRUCT, .field_count = (uint32_t)fields.count, .fields = fields.items};
    return true;
}

static bool flush(printer *p, lp_error *err) {
    lp_view text = lp_buf_view(&p->text);
    p->text.len = 0;
    return lp_command_print(text, err);
}

static bool print_batch(printer *p, const lp_pq_batch *batch, lp_value *cells, lp_error *err) {
    for (size_t row = 0; row < batch->rows && p->limit; row++, p->limit--) {
        for (uint32_t i = 0; i < p->speller.row_type->field_count; i++)
            cells[i] = batch->columns[i][row];
        lp_put_row_json(&p->text, &p->speller, cells);
        lp_put_u8(&p->text, '\n');
        if (p->text.len >= FLUSH_BYTES && !flush(p, err))
            return false;
    }
    return true;
}

static bool print_file(printer *p, const lp_pq_file *file, lp_error *err) {
    lp_pq_selection selection = lp_pq_select_all(file, &p->arena);
    lp_type row_type = file->schema->type;
    if (p->columns && !choose_columns(p, &file->schema->type, &selection, &row_type, err))
        return false;
    p->speller = lp_row_speller_for(&row_type, (lp_spelling){0}, &p->arena);
    lp_value *cells = LP_ARENA_NEW(&p->arena, lp_value, selection.column_count);
    lp_pq_reader *reader = lp_pq_reader_new(file, selection);
    lp_pq_batch batch;
    bool ok;
    do
        ok = lp_pq_reader_next(reader, &batch, err) && print_batch(p, &batch, cells, err);
    while (ok && batch.rows && p->limit);
    lp_pq_reader_free(reader);
    return ok && flush(p, err);
}

static bool print_object(printer *p, lp_store *store, lp_error *err) {
    lp_object object;
    if (!lp_store_stat(store, "", &object, err))
        return false;
    lp_range whole = {.name = "", .etag = object.etag, .version = object.version};
    lp_pq_file *file = lp_pq_open_stored(store, whole, object.size, err);
    bool ok = file && print_file(p, file, err);
    lp_pq_close(file);
    if (!ok && (err->code == LP_E_CORRUPT_DATA || err->code == LP_E_UNSUPPORTED || err->code == LP_E_LIMIT))
        lp_error_prefix(err, "%s", lp_store_url(store));
    return ok;
}

static int run(const lp_command *command, int argc, char **argv) {
    printer p = {.limit = UINT64_MAX};
    const lp_option options[] = {
        {"columns", LP_OPTION_TEXT, &p.columns, "COL,...", "print only these columns"},
        {"limit", LP_OPTION_NUMBER, &p.limit, "N", "print only the first N rows"},
        {0},
    };
    char **arguments = lp_command_parse(command, argc, argv, options, 1, 1);
    lp_error err;
    lp_store *store = lp_store_open(arguments[0], &err);
    bool ok = store && print_object(&p, store, &err);
    lp_store_close(store);
    lp_buf_free(&p.text);
    lp_arena_free(&p.arena);
    return ok ? LP_EXIT_DONE : lp_command_failed(&err);
}

const lp_command lp_cat_command = {
    .name = "cat",
    .synopsis = "FILE",
    .summary = "print the rows of a Parquet file as NDJSON",
    .run = run,
};
