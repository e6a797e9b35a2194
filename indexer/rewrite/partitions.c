#include "indexer/rewrite/partitions.h"

#include "common/base/hash.h"
#include "common/base/intern.h"
#include "common/base/text.h"
#include "common/value/conform.h"
#include "common/value/names.h"
#include "common/value/spell.h"
#include "indexer/rewrite/settings.h"

/* One level of a table's output folders: a partition column, or else a part of the files' own paths. */
typedef struct {
    const lp_field *column;
    lp_view name;
} level;

typedef LP_VEC(level) levels;

static bool constant_of(const lp_type *table, const lp_field *column, const lp_lake_file *file,
                        lp_arena *arena, lp_value *out) {
    static const lp_type no_columns = {.kind = LP_STRUCT};
    lp_path path = {1, {(uint32_t)(column - table->fields)}};
    lp_binding binding;
    lp_error err;
    if (!lp_bind(&(lp_matcher){table, &no_columns, arena}, &path, file->constants, &binding, &err) ||
        binding.origin != LP_FROM_CONSTANT)
        return false;
    *out = file->constant_values.items[binding.path.steps[0]];
    lp_convert(binding.conversion, out, 1, arena);
    return true;
}

/* The folder "NAME=..." in the file's path. */
static bool put_named_folder(lp_buf *out, const lp_lake_file *file, lp_view name) {
    for (lp_view rest = lp_view_of(file->name), part; lp_view_split(&rest, '/', &part) && rest.data;)
        if (part.len > name.len && part.data[name.len] == '=' && lp_view_starts_with(part, name)) {
            lp_put_view(out, part);
            return true;
        }
    return false;
}

/* Hive leaves spaces as they are. */
static void put_escaped(lp_buf *out, lp_view text) {
    lp_put_percent_encoded(out, text, " ");
}

static bool put_column_folder(lp_buf *out, const lp_type *table, const lp_field *column,
                              const lp_lake_file *file, lp_arena *scratch) {
    lp_value value;
    if (!constant_of(table, column, file, scratch, &value))
        return false;
    lp_buf text = {0};
    lp_put_value_text(&text, &column->type, value);
    put_escaped(out, lp_view_of(column->name));
    lp_put_u8(out, '=');
    put_escaped(out, value.tag == LP_V_NULL ? LP_LITERAL("__HIVE_DEFAULT_PARTITION__") : lp_buf_view(&text));
    lp_buf_free(&text);
    return true;
}

/* False where the file has no value for the level. */
static bool put_level(lp_buf *out, const lp_type *table, const level *at, const lp_lake_file *file,
                      lp_arena *scratch) {
    bool found = at->column ? put_column_folder(out, table, at->column, file, scratch)
                            : put_named_folder(out, file, at->name);
    lp_put_u8(out, '/');
    return found;
}

static void add_if_common(levels *found, const lp_lake_listing *listing, level candidate, lp_arena *arena) {
    lp_buf unused = {0};
    lp_arena scratch = {0};
    size_t having = 0;
    while (having < listing->file_count &&
           put_level(&unused, listing->schema, &candidate, &listing->files[having], &scratch)) {
        having++;
        unused.len = 0;
        lp_arena_reset(&scratch);
    }
    if (having == listing->file_count)
        LP_ARENA_PUSH(arena, found, candidate);
    lp_buf_free(&unused);
    lp_arena_free(&scratch);
}

/* Iceberg's hidden partitions, such as ts_day=2026-07-14, are no columns. Keeping their folders keeps a new
 * day from redoing all the others. */
static void add_hidden_partitions(levels *found, const lp_lake_listing *listing, lp_arena *arena) {
    lp_view part, name;
    lp_path path;
    lp_error err;
    for (lp_view rest = lp_view_of(listing->files[0].name); lp_view_split(&rest, '/', &part) && rest.data;)
        if (lp_view_split(&part, '=', &name) && part.data && name.len &&
            !lp_type_find(listing->schema, name, "", &path, &err))
            add_if_common(found, listing, (level){.name = name}, arena);
}

/* Bytes and nested values have no spelling that other readers would take back, so files hold those. */
static levels levels_of_table(lp_rewrite_input *input, lp_arena *arena) {
    const lp_type *table = input->listing->schema;
    lp_type *stored = LP_ARENA_NEW(arena, lp_type, 1);
    lp_field *fields = LP_ARENA_NEW(arena, lp_field, table->field_count);
    *stored = (lp_type){.kind = LP_STRUCT, .fields = fields};
    levels found = {0};
    for (const lp_field *column = table->fields; column < table->fields + table->field_count; column++) {
        size_t before = found.count;
        if (column->type.kind != LP_BINARY && !lp_type_is_nested(&column->type))
            add_if_common(&found, input->listing, (level){column}, arena);
        if (found.count == before)
            fields[stored->field_count++] = *column;
    }
    if (input->listing->kind == LP_LAKE_ICEBERG)
        add_hidden_partitions(&found, input->listing, arena);
    input->stored = stored;
    return found;
}

/* An object's name may have empty parts, which a file system would drop by itself. */
static void put_own_folders(lp_buf *out, const lp_lake_file *file) {
    for (lp_view rest = lp_view_of(file->name), part; lp_view_split(&rest, '/', &part) && rest.data;)
        if (part.len)
            lp_put(out, part.data, part.len + 1);
}

static void put_folder(lp_buf *out, const lp_lake_listing *listing, const levels *table_levels,
                       const lp_lake_file *file) {
    if (listing->kind == LP_LAKE_FOLDER)
        put_own_folders(out, file);
    lp_arena scratch = {0};
    LP_EACH (each, table_levels)
        put_level(out, listing->schema, each, file, &scratch);
    lp_arena_free(&scratch);
}

static void add_file(lp_partition *partition, const lp_lake_file *file, lp_arena *arena) {
    uint64_t numbers[] = {file->size, file->tag, lp_hash(lp_view_of(file->name)),
                          lp_hash(lp_view_of(file->etag ? file->etag : ""))};
    partition->fingerprint =
        lp_hash_seeded((lp_view){(const uint8_t *)numbers, sizeof numbers}, partition->fingerprint);
    partition->bytes += file->size;
    LP_ARENA_PUSH(arena, &partition->files, *file);
}

static uint64_t shared_fingerprint(const lp_rewrite_input *input) {
    lp_buf packed = {0};
    lp_rewrite_settings_pack(&packed, &input->settings);
    if (input->stored)
        lp_type_pack(&packed, input->stored);
    uint64_t fingerprint = lp_hash(lp_buf_view(&packed));
    lp_buf_free(&packed);
    return fingerprint;
}

void lp_find_partitions(lp_rewrite_input *input, lp_arena *arena) {
    const lp_lake_listing *listing = input->listing;
    levels table_levels =
        listing->schema && listing->file_count ? levels_of_table(input, arena) : (levels){0};
    uint64_t fingerprint = shared_fingerprint(input);
    lp_intern folders = {0};
    lp_buf folder = {0};
    for (size_t i = 0; i < listing->file_count; i++) {
        folder.len = 0;
        put_folder(&folder, listing, &table_levels, &listing->files[i]);
        uint32_t number = lp_intern_add(&folders, lp_buf_view(&folder));
        if (number == input->partitions.count)
            LP_ARENA_PUSH(
                arena, &input->partitions,
                (lp_partition){lp_arena_text(arena, lp_buf_view(&folder)), .fingerprint = fingerprint});
        add_file(&input->partitions.items[number], &listing->files[i], arena);
    }
    lp_buf_free(&folder);
    lp_intern_free(&folders);
}
