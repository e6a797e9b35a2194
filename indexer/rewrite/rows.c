#include "indexer/rewrite/rows.h"

#include "common/base/system.h"
#include "common/parquet/read/reader.h"
#include "common/value/conform.h"
#include "indexer/rewrite/access.h"
#include "indexer/rewrite/cells.h"
#include "indexer/rewrite/record.h"

enum { LEAST_SLICE_BYTES = 4 << 20, SLICES_A_THREAD = 2 };

/* A share of one file's row groups, so that several threads can read a large file. */
typedef struct {
    size_t file;
    uint64_t number, count;
    lp_digest digest;
} slice;

typedef struct {
    const lp_row_source *source;
    LP_VEC(slice) slices;
    unsigned readers;
} reading;

/* One slice under way. */
typedef struct {
    const lp_row_source *source;
    size_t file_number;
    unsigned producer, readers; /* of the sorter's producers, it takes turns with every `readers`th */
    lp_pq_file *file;
    lp_row_set deleted;
    lp_binding *bindings;     /* for each column; NULL where the file has the output's schema */
    const lp_value **columns; /* the batch, in the output's types */
    lp_buf keys[LP_CELL_BLOCK_ROWS], payloads[LP_CELL_BLOCK_ROWS];
    lp_digest digest;
    lp_arena arena, batch_arena;
} slice_reader;

static uint32_t column_count(const slice_reader *reader) {
    return reader->source->shape->design.schema->type.field_count;
}

static bool select_columns(slice_reader *reader, lp_pq_selection *selection, lp_error *err) {
    const lp_type *type = reader->source->listing ? reader->source->shape->type : NULL;
    *selection = lp_pq_select_all(reader->file, &reader->arena);
    if (!type)
        return selection->column_count == column_count(reader) ||
               lp_fail(err, LP_E_CORRUPT_DATA, "its columns are not those expected");
    lp_path *paths = LP_ARENA_NEW(&reader->arena, lp_path, type->field_count);
    reader->bindings = LP_ARENA_NEW(&reader->arena, lp_binding, type->field_count);
    reader->columns = LP_ARENA_NEW(&reader->arena, const lp_value *, type->field_count);
    selection->columns = paths;
    selection->column_count = 0;
    lp_matcher schemas = {type, &reader->file->schema->type, &reader->arena};
    for (uint32_t c = 0; c < type->field_count; c++) {
        if (!lp_bind(&schemas, &(lp_path){1, {c}}, reader->source->files[reader->file_number].constants,
                     &reader->bindings[c], err))
            return false;
        if (reader->bindings[c].origin == LP_FROM_FILE)
            paths[selection->column_count++] = reader->bindings[c].path;
    }
    return true;
}

static const lp_value *conform_column(slice_reader *reader, const lp_binding *binding, const lp_value *read,
                                      size_t rows) {
    if (read && !binding->conversion)
        return read;
    lp_value *values = lp_arena_alloc(&reader->batch_arena, rows * sizeof *values);
    lp_value constants = reader->source->files[reader->file_number].constant_values;
    for (size_t row = 0; row < rows; row++)
        values[row] = read                                  ? read[row]
                      : binding->origin == LP_FROM_CONSTANT ? constants.items[binding->path.steps[0]]
                                                            : binding->initial;
    lp_convert(binding->conversion, values, rows, &reader->batch_arena);
    return values;
}

static const lp_value *const *conform_batch(slice_reader *reader, const lp_pq_batch *batch) {
    if (!reader->bindings)
        return batch->columns;
    lp_arena_reset(&reader->batch_arena);
    for (uint32_t c = 0, selected = 0; c < column_count(reader); c++) {
        const lp_binding *binding = &reader->bindings[c];
        const lp_value *read = binding->origin == LP_FROM_FILE ? batch->columns[selected++] : NULL;
        reader->columns[c] = conform_column(reader, binding, read, batch->rows);
    }
    return reader->columns;
}

/* `count` rows of a batch from `first`, where the batch begins at `first_row` of its file. */
static bool take_block(slice_reader *reader, const lp_value *const *columns, uint64_t first_row, size_t first,
                       size_t count, lp_error *err) {
    const lp_row_source *source = reader->source;
    uint64_t hashes[LP_CELL_BLOCK_ROWS];
    lp_hash_rows(columns, column_count(reader), first, count, hashes);
    if (source->sorter)
        lp_put_cells(reader->payloads, columns, column_count(reader), lp_column_in_key(source->shape), first,
                     count);
    for (size_t i = 0, row = first; source->sorter && i < count; i++, row++) {
        reader->keys[i].len = 0;
        lp_put_sort_key(&reader->keys[i], source->shape, columns, row, reader->file_number, first_row + row);
    }
    for (size_t i = 0, row = first; i < count; i++, row++) {
        if (lp_row_set_has(&reader->deleted, first_row + row))
            continue;
        reader->digest.rows++;
        reader->digest.sum += hashes[i];
        if (!source->sorter)
            continue;
        lp_record record = {lp_buf_view(&reader->keys[i]), lp_buf_view(&reader->payloads[i])};
        if (!lp_sorter_add(source->sorter, reader->producer, record, err))
            return false;
    }
    return true;
}

static bool take_batch(slice_reader *reader, const lp_pq_batch *batch, lp_error *err) {
    const lp_value *const *columns = conform_batch(reader, batch);
    for (size_t first = 0; first < batch->rows; first += LP_CELL_BLOCK_ROWS)
        if (!take_block(reader, columns, batch->first_row, first,
                        LP_MIN(batch->rows - first, LP_CELL_BLOCK_ROWS), err))
            return false;
    unsigned next = reader->producer + reader->readers;
    reader->producer = next < reader->source->threads ? next : next % reader->readers;
    return true;
}

static bool read_slice(slice_reader *reader, const slice *part, lp_error *err) {
    const lp_row_source *source = reader->source;
    const lp_lake_file *listed = &source->files[part->file];
    const lp_pq_file *file = reader->file;
    lp_pq_selection selection;
    if (!select_columns(reader, &selection, err) ||
        (listed->deletes && !lp_listing_deleted(source->listing, listed, file->rows, &reader->deleted, err)))
        return false;
    selection.first_group = (uint32_t)(file->group_count * part->number / part->count);
    selection.group_count =
        (uint32_t)(file->group_count * (part->number + 1) / part->count) - selection.first_group;
    lp_pq_reader *batches = lp_pq_reader_new(file, selection);
    uint64_t memory = lp_pq_reader_limit(batches, source->memory->total / 4); /* the rest is for pages */
    lp_gate_take(source->memory, memory);
    lp_pq_batch batch;
    bool ok;
    while ((ok = lp_pq_reader_next(batches, &batch, err)) && batch.rows &&
           (ok = take_batch(reader, &batch, err)))
        if (source->progress)
            lp_progress_add(source->progress, listed->size * batch.rows / file->rows);
    lp_pq_reader_free(batches);
    lp_gate_give(source->memory, memory);
    return ok;
}

static bool slice_task(void *context, size_t number, unsigned worker, lp_error *err) {
    reading *all = context;
    slice *part = &all->slices.items[number];
    const lp_lake_file *listed = &all->source->files[part->file];
    slice_reader reader = {all->source, part->file, worker, all->readers};
    reader.file = lp_open_listed(all->source->store, listed, err);
    if (!reader.file)
        return false;
    bool ok = read_slice(&reader, part, err) || lp_fail_in(err, "%s", listed->name);
    part->digest = reader.digest;
    lp_pq_close(reader.file);
    free(reader.deleted.words);
    for (size_t i = 0; i < LP_CELL_BLOCK_ROWS; i++) {
        lp_buf_free(&reader.keys[i]);
        lp_buf_free(&reader.payloads[i]);
    }
    lp_arena_free(&reader.arena);
    lp_arena_free(&reader.batch_arena);
    return ok;
}

static void cut_slices(reading *all) {
    const lp_row_source *source = all->source;
    uint64_t bytes = 0;
    for (size_t i = 0; i < source->file_count; i++)
        bytes += source->files[i].size;
    uint64_t slice_bytes = LP_MAX(bytes / source->threads / SLICES_A_THREAD, LEAST_SLICE_BYTES);
    for (size_t i = 0; i < source->file_count; i++) {
        uint64_t count = source->threads > 1 ? LP_MAX(source->files[i].size / slice_bytes, 1) : 1;
        for (uint64_t number = 0; number < count; number++)
            LP_PUSH(&all->slices, (slice){i, number, count});
    }
}

bool lp_read_rows(const lp_row_source *source, lp_digest *digest, lp_error *err) {
    if (source->file_count > LP_MAX_PARTITION_FILES)
        return lp_fail(err, LP_E_LIMIT, "a partition can have at most %d files", LP_MAX_PARTITION_FILES);
    /* A few large row groups keep few threads busy, and those then fill the others' shares of the sorter. */
    uint64_t groups = source->sorter ? LP_MAX(source->shape->group_count, 1) : UINT64_MAX;
    reading all = {source, .readers = (unsigned)LP_MIN(source->threads, groups)};
    cut_slices(&all);
    bool ok = lp_parallel(all.slices.count, all.readers, slice_task, &all, err);
    *digest = (lp_digest){0};
    LP_EACH (part, &all.slices) {
        digest->rows += part->digest.rows;
        digest->sum += part->digest.sum;
    }
    LP_VEC_FREE(&all.slices);
    return ok;
}
