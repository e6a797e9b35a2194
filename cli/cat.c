#include "cli/command.h"
#include "common/base/pipeline.h"
#include "common/base/system.h"
#include "common/parquet/read/reader.h"
#include "common/parquet/stored.h"
#include "common/value/names.h"
#include "common/value/spell.h"

/* Decoding and printing are each done by one thread at a time, so more would only wait. */
#define MOST_THREADS 4

/* From a local file small reads are as quick as large ones, and the first rows come sooner. */
#define LOCAL_READ_BYTES (4u << 20)

/* Rows leave their columns this many at a time, so that a wide table's stay in the cache. */
#define BLOCK_ROWS 8

/* One batch of rows on its way out. */
typedef struct {
    lp_pq_batch batch;
    lp_pq_keeper *keeper;
    lp_value *cells; /* of a few rows, row by row */
    lp_buf text;
    char apart[64]; /* keeps threads off each other's cache lines */
} parcel;

typedef struct {
    const char *columns; /* comma-separated, or NULL for all */
    uint64_t limit;
    bool is_local;
    lp_pq_reader *reader;
    lp_row_speller speller;
    parcel parcels[MOST_THREADS];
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
        field.name = lp_path_name(schema, &path, &p->arena);
        LP_ARENA_PUSH(&p->arena, &paths, path);
        LP_ARENA_PUSH(&p->arena, &fields, field);
    }
    selection->columns = paths.items;
    selection->column_count = paths.count;
    *row_type = (lp_type){LP_STRUCT, .field_count = (uint32_t)fields.count, .fields = fields.items};
    return true;
}

static bool read_rows(void *context, unsigned slot, bool *found, lp_error *err) {
    printer *p = context;
    lp_pq_batch *batch = &p->parcels[slot].batch;
    if (p->limit && !lp_pq_reader_next(p->reader, batch, err))
        return false;
    batch->rows = LP_MIN(batch->rows, p->limit);
    p->limit -= batch->rows;
    *found = batch->rows;
    if (*found)
        lp_pq_reader_keep(p->reader, p->parcels[slot].keeper, batch);
    return true;
}

static void spell_block(parcel *own, const lp_row_speller *speller, size_t first, size_t count) {
    size_t width = speller->row_type->field_count;
    for (size_t c = 0; c < width; c++) {
        const lp_value *cells = own->batch.columns[c] + first;
        for (size_t i = 0; i < count; i++) {
            own->cells[i * width + c] = cells[i];
            __builtin_prefetch(cells[i].tag == LP_V_BYTES ? (const void *)cells[i].bytes : cells);
            __builtin_prefetch(cells + i + BLOCK_ROWS);
        }
    }
    for (size_t i = 0; i < count; i++) {
        lp_put_row_json(&own->text, speller, own->cells + i * width);
        lp_put_u8(&own->text, '\n');
    }
}

static bool spell_rows(void *context, unsigned slot, lp_error *err) {
    (void)err;
    printer *p = context;
    parcel *own = &p->parcels[slot];
    own->text.len = 0;
    for (size_t first = 0; first < own->batch.rows; first += BLOCK_ROWS)
        spell_block(own, &p->speller, first, LP_MIN(own->batch.rows - first, BLOCK_ROWS));
    return true;
}

static bool print_rows(void *context, unsigned slot, lp_error *err) {
    const printer *p = context;
    return lp_command_print(lp_buf_view(&p->parcels[slot].text), err);
}

/* Many small reads suit only a local file. */
static bool wants_only_head(const printer *p) {
    return p->is_local && p->limit && p->limit <= lp_pq_reader_head_rows(p->reader);
}

static bool print_head(printer *p, lp_error *err) {
    return lp_pq_reader_head(p->reader, (uint32_t)p->limit, &p->parcels[0].batch, err) &&
           spell_rows(p, 0, err) && print_rows(p, 0, err);
}

static bool print_file(printer *p, const lp_pq_file *file, lp_error *err) {
    lp_pq_selection selection = lp_pq_select_all(file, &p->arena);
    lp_type row_type = file->schema->type;
    if (p->columns && !choose_columns(p, &file->schema->type, &selection, &row_type, err))
        return false;
    p->speller = lp_row_speller_for(&row_type, (lp_spelling){0}, &p->arena);
    unsigned threads =
        LP_MIN(file->rows, p->limit) > LP_PQ_BATCH_ROWS ? LP_MIN(lp_core_count(), MOST_THREADS) : 1;
    for (unsigned i = 0; i < threads; i++)
        p->parcels[i] =
            (parcel){.keeper = lp_pq_keeper_new(),
                     .cells = LP_ARENA_NEW(&p->arena, lp_value, BLOCK_ROWS * selection.column_count)};
    p->reader = lp_pq_reader_new(file, selection);
    if (p->is_local)
        lp_pq_reader_limit(p->reader, LOCAL_READ_BYTES);
    bool ok = wants_only_head(p)
                  ? print_head(p, err)
                  : lp_pipeline(&(lp_stages){read_rows, spell_rows, print_rows}, p, threads, err);
    lp_pq_reader_free(p->reader);
    for (unsigned i = 0; i < threads; i++) {
        lp_pq_keeper_free(p->parcels[i].keeper);
        lp_buf_free(&p->parcels[i].text);
    }
    return ok;
}

static bool print_object(printer *p, lp_store *store, lp_error *err) {
    lp_object object;
    if (!lp_store_stat(store, "", &object, err))
        return false;
    lp_range whole = {.name = "", .etag = object.etag, .version = object.version};
    p->is_local = lp_store_kind_of(store) == LP_STORE_LOCAL;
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
    lp_arena_free(&p.arena);
    return ok ? LP_EXIT_DONE : lp_command_failed(&err);
}

const lp_command lp_cat_command = {
    .name = "cat",
    .synopsis = "FILE",
    .summary = "print the rows of a Parquet file as NDJSON",
    .run = run,
};
