/* The scanner decodes a whole row group at once. Where that would not fit, it makes only the map and the
 * hints, and a reader goes through the same group again to fill one window after another. */
#include "indexer/scan/slice.h"

#include "common/parquet/read/fetch.h"
#include "common/parquet/read/reader.h"

enum { MOST_WINDOW_BYTES = 64 << 20, ENTRY_BYTES = 4 << 20 };

/* A window's cells, the bytes that they borrow, and its encoded keys may each take its size. */
enum { WINDOW_COPIES = 3 };

void lp_slicer_free(lp_slicer *slicer) {
    lp_pq_scanner_free(slicer->scanner);
    slicer->scanner = NULL;
    lp_cutter_free(&slicer->cutter);
}

static size_t select_once(lp_pq_selection *selection, lp_path *columns, const lp_path *column) {
    for (size_t i = 0; i < selection->column_count; i++)
        if (lp_path_equal(&columns[i], column))
            return i;
    columns[selection->column_count] = *column;
    return selection->column_count++;
}

static bool bind_inputs(lp_slice *slice, lp_arena *arena, lp_error *err) {
    const lp_inputs *inputs = slice->inputs;
    const lp_type *schema = &inputs->table->schema;
    lp_matcher schemas = {schema, &slice->file->schema->type, arena};
    size_t count = inputs->columns.count;
    lp_path *columns = LP_ARENA_NEW(arena, lp_path, count);
    slice->selection.columns = columns;
    slice->bindings = LP_ARENA_NEW(arena, lp_binding, count);
    slice->places = LP_ARENA_NEW(arena, size_t, count);
    slice->cells = LP_ARENA_NEW(arena, lp_cells, count);
    for (size_t i = 0; i < count; i++) {
        const lp_path *column = &inputs->columns.items[i];
        lp_binding *binding = &slice->bindings[i];
        if (!lp_bind(&schemas, column, slice->record->constants_type, binding, err))
            return false;
        lp_cells *cells = &slice->cells[i];
        *cells = (lp_cells){&binding->initial, 0, binding->conversion, &lp_type_at(schema, column)->type};
        if (binding->origin == LP_FROM_CONSTANT)
            cells->values = &slice->record->constants.items[binding->path.steps[0]];
        if (binding->origin == LP_FROM_FILE) {
            cells->stride = 1;
            slice->places[i] = select_once(&slice->selection, columns, &binding->path);
        }
        if (i < inputs->keys[LP_PRIMARY_PATH].count)
            slice->key_count = slice->selection.column_count;
    }
    return true;
}

typedef struct {
    uint64_t in_hand; /* what a reader holds of the chunks at once */
    uint64_t raw;     /* the most that copies of their distinct values take */
} chunk_bytes;

static chunk_bytes selected_bytes(const lp_slice *slice, const lp_pq_group *group) {
    chunk_bytes bytes = {0};
    for (size_t i = 0; i < slice->selection.column_count; i++) {
        const lp_pq_node *node = lp_pq_node_at(slice->file->schema, &slice->selection.columns[i]);
        for (uint32_t leaf = node->first_leaf; leaf < node->first_leaf + node->leaf_count; leaf++) {
            bytes.in_hand += LP_MIN(group->chunks[leaf].length, LP_PQ_READ_AHEAD);
            bytes.raw += group->chunks[leaf].raw_length;
        }
    }
    return bytes;
}

static void choose_windows(lp_slice *slice, uint64_t allowance, uint64_t most) {
    const lp_pq_selection *selection = &slice->selection;
    uint64_t whole = 0, windowed = 0, window_bytes = LP_MIN(allowance / 4, MOST_WINDOW_BYTES);
    for (uint32_t i = selection->first_group; i < selection->first_group + selection->group_count; i++) {
        const lp_pq_group *group = &slice->file->groups[i];
        if (!group->rows)
            continue;
        uint64_t decoded = lp_pq_scan_memory(slice->file, i, selection->columns, selection->column_count);
        uint64_t mapped = lp_pq_scan_memory(slice->file, i, NULL, 0);
        chunk_bytes selected = selected_bytes(slice, group);
        slice->in_hand = LP_MAX(slice->in_hand, selected.in_hand);
        whole = LP_MAX(whole, decoded + selected.raw + (uint64_t)group->rows * LP_CUTTER_ROW_BYTES);
        windowed = LP_MAX(windowed, mapped + selected.in_hand + WINDOW_COPIES * window_bytes);
    }
    /* Windows take twice the reads and the time, and give a key more entries, so they must halve the memory.
     */
    bool fits = whole <= LP_MAX(LP_MAX(allowance, windowed), LP_MIN(2 * windowed, most));
    slice->memory = fits ? whole : windowed;
    slice->window_bytes = fits ? 0 : window_bytes;
}

static lp_pq_selection groups_of(const lp_slice *slice) {
    uint64_t groups = slice->file->group_count;
    uint32_t first = (uint32_t)(groups * slice->number / slice->count);
    uint32_t end = (uint32_t)(groups * (slice->number + 1) / slice->count);
    return (lp_pq_selection){.first_group = first, .group_count = end - first};
}

void lp_slice_extent(const lp_slice *slice, uint64_t *start, uint64_t *end) {
    lp_pq_selection groups = groups_of(slice);
    *start = UINT64_MAX;
    *end = 0;
    for (uint32_t i = 0; i < groups.group_count; i++) {
        const lp_pq_group *group = &slice->file->groups[groups.first_group + i];
        for (uint32_t leaf = 0; group->rows && leaf < slice->file->schema->leaf_count; leaf++) {
            *start = LP_MIN(*start, group->chunks[leaf].offset);
            *end = LP_MAX(*end, group->chunks[leaf].offset + group->chunks[leaf].length);
        }
    }
}

bool lp_slice_prepare(lp_slice *slice, uint64_t allowance, uint64_t most, lp_arena *arena, lp_error *err) {
    slice->selection = groups_of(slice);
    if (!bind_inputs(slice, arena, err))
        return false;
    choose_windows(slice, allowance, most);
    return true;
}

/* A lookup decodes an entry whole, so large rows make for short entries. */
static lp_window window_of(const lp_pq_file *file, uint32_t number) {
    const lp_pq_group *group = &file->groups[number];
    double bytes = 1;
    for (uint32_t leaf = 0; leaf < file->schema->leaf_count; leaf++)
        bytes += (double)group->chunks[leaf].raw_length;
    double entry_rows = LP_MIN(ENTRY_BYTES / bytes * group->rows, LP_MAX_ENTRY_ROWS);
    return (lp_window){
        .group_start = group->first_row, .rows = group->rows, .entry_rows = LP_MAX((uint32_t)entry_rows, 1)};
}

static bool cut(lp_slicer *slicer, const lp_slice *slice, const lp_value *const *columns, lp_window window,
                lp_findings *findings, lp_error *err) {
    for (size_t i = 0; i < slice->inputs->columns.count; i++)
        if (slice->cells[i].stride)
            slice->cells[i].values = columns[slice->places[i]];
    window.inputs = slice->inputs;
    window.cells = slice->cells;
    window.deleted = slice->deleted;
    window.scanner = slicer->scanner;
    window.sink = slice->sink;
    window.context = slice->context;
    return lp_cut_window(&slicer->cutter, &window, findings, err);
}

/* Rows copied out of a reader's batches. */
typedef struct {
    lp_value **columns;
    size_t column_count, rows, most_rows;
    uint64_t most_bytes;
    lp_arena arena, borrowed;
} gathering;

static gathering start_gathering(size_t column_count, uint64_t bytes) {
    gathering held = {.column_count = column_count, .most_bytes = bytes};
    held.most_rows = bytes / (column_count * sizeof(lp_value) + LP_CUTTER_ROW_BYTES) + 1;
    held.columns = LP_ARENA_NEW(&held.arena, lp_value *, column_count);
    for (size_t i = 0; i < column_count; i++)
        held.columns[i] = LP_ARENA_NEW(&held.arena, lp_value, held.most_rows);
    return held;
}

/* Returns whether the window is now full. A small dictionary can make a batch's copy of any size. */
static bool gather_row(gathering *into, const lp_pq_batch *batch, size_t row) {
    for (size_t column = 0; column < into->column_count; column++) {
        lp_value value = batch->columns[column][row];
        into->columns[column][into->rows] =
            lp_value_borrows(value) ? lp_value_copy(value, &into->borrowed) : value;
    }
    return ++into->rows == into->most_rows || into->borrowed.size >= into->most_bytes;
}

static bool cut_gathered(lp_slicer *slicer, const lp_slice *slice, gathering *held, lp_window *window,
                         lp_findings *findings, lp_error *err) {
    window->rows = (uint32_t)held->rows;
    bool ok =
        !held->rows || cut(slicer, slice, (const lp_value *const *)held->columns, *window, findings, err);
    window->first_row += window->rows;
    held->rows = 0;
    lp_arena_free(&held->borrowed);
    return ok;
}

static bool cut_in_windows(lp_slicer *slicer, const lp_slice *slice, uint32_t group, lp_findings *findings,
                           lp_error *err) {
    lp_pq_selection selection = {slice->selection.columns, slice->selection.column_count, group, 1};
    gathering held = start_gathering(selection.column_count, slice->window_bytes);
    lp_pq_reader *reader = lp_pq_reader_new(slice->file, selection);
    lp_window window = window_of(slice->file, group);
    lp_pq_batch batch;
    bool ok = true;
    while (ok && (ok = lp_pq_reader_next(reader, &batch, err)) && batch.rows)
        for (size_t row = 0; ok && row < batch.rows; row++)
            ok =
                !gather_row(&held, &batch, row) || cut_gathered(slicer, slice, &held, &window, findings, err);
    ok = ok && cut_gathered(slicer, slice, &held, &window, findings, err);
    lp_pq_reader_free(reader);
    lp_arena_free(&held.borrowed);
    lp_arena_free(&held.arena);
    return ok;
}

static bool scan_group(lp_slicer *slicer, const lp_slice *slice, uint32_t group, lp_slice_result *out,
                       lp_error *err) {
    lp_pq_scanned scanned;
    if (!lp_pq_scan_next(slicer->scanner, &scanned, err))
        return false;
    lp_pq_directory_add(&out->directory, scanned.rows, scanned.map.len);
    lp_put_view(&out->group_maps, scanned.map);
    out->largest_page = LP_MAX(out->largest_page, scanned.largest_page);
    if (!scanned.rows)
        return true;
    if (slice->window_bytes)
        return cut_in_windows(slicer, slice, group, &out->findings, err);
    return cut(slicer, slice, scanned.columns, window_of(slice->file, group), &out->findings, err);
}

bool lp_slice_scan(lp_slicer *slicer, const lp_slice *slice, lp_slice_result *out, lp_error *err) {
    if (slice->number == 0)
        lp_pq_directory_start(&out->directory, slice->file->group_count);
    if (!slicer->scanner)
        slicer->scanner = lp_pq_scanner_new();
    lp_pq_selection selection = slice->selection;
    if (slice->window_bytes)
        selection.column_count = 0;
    lp_pq_scan_start(slicer->scanner, slice->file, selection, slice->key_count);
    for (uint32_t i = 0; i < selection.group_count; i++)
        if (!scan_group(slicer, slice, selection.first_group + i, out, err))
            return false;
    return true;
}
