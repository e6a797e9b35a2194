#include "indexer/rewrite/shape.h"

#include "common/base/intern.h"
#include "common/base/system.h"
#include "common/parquet/read/fetch.h"
#include "common/parquet/read/reader.h"
#include "common/parquet/write/elements.h"
#include "common/value/names.h"
#include "common/value/time.h"
#include "common/value/unify.h"
#include "indexer/rewrite/access.h"
#include "indexer/rewrite/bucket.h"

#include <pthread.h>

enum { SAMPLED_FILES = 32 };

/* What the footers of some files have to say. */
typedef struct {
    const lp_rewrite_input *input;
    const lp_lake_file *files;
    size_t file_count;
    lp_arena *arena;

    pthread_mutex_t lock;
    lp_intern packed_schemas;
    uint32_t *schema_of_file;
    uint64_t group_count, reading_bytes;
    LP_VEC(lp_pq_property) properties; /* the first file's */
    bool *disputed; /* for each of those: some other file has it otherwise, or not at all */

    LP_VEC(const lp_pq_schema *) schemas; /* the distinct ones, in the order of the files */
    LP_VEC(const char *) examples;        /* a file that has each */
} survey;

static lp_view copy_if_any(lp_arena *arena, lp_view bytes) {
    return bytes.data ? (lp_view){(const uint8_t *)lp_arena_text(arena, bytes), bytes.len} : bytes;
}

static void adopt_properties(survey *found, const lp_pq_file *file) {
    for (uint32_t i = 0; i < file->property_count; i++)
        LP_ARENA_PUSH(found->arena, &found->properties,
                      (lp_pq_property){copy_if_any(found->arena, file->properties[i].key),
                                       copy_if_any(found->arena, file->properties[i].value)});
    found->disputed = LP_ARENA_NEW(found->arena, bool, file->property_count);
}

static bool has_property(const lp_pq_file *file, const lp_pq_property *wanted) {
    for (const lp_pq_property *own = file->properties; own < file->properties + file->property_count; own++)
        if (lp_view_equal(own->key, wanted->key))
            return lp_view_equal(own->value, wanted->value);
    return false;
}

static uint64_t reading_bytes(const lp_pq_file *file) {
    lp_arena arena = {0};
    lp_pq_reader *reader = lp_pq_reader_new(file, lp_pq_select_all(file, &arena));
    uint64_t bytes =
        lp_pq_reader_limit(reader, UINT64_MAX) + file->arena.size + 2 * (uint64_t)LP_PQ_READ_AHEAD;
    lp_pq_reader_free(reader);
    lp_arena_free(&arena);
    return bytes;
}

static bool survey_file(survey *found, size_t number, lp_error *err) {
    lp_pq_file *file = lp_open_listed(found->input->store, &found->files[number], err);
    if (!file)
        return false;
    lp_buf packed = {0};
    lp_pq_schema_pack(&packed, file->schema);
    uint64_t bytes = reading_bytes(file);
    pthread_mutex_lock(&found->lock);
    found->reading_bytes = LP_MAX(found->reading_bytes, bytes);
    found->schema_of_file[number] = lp_intern_add(&found->packed_schemas, lp_buf_view(&packed));
    found->group_count += file->group_count;
    if (number == 0)
        adopt_properties(found, file);
    for (size_t i = 0; number && i < found->properties.count; i++)
        found->disputed[i] |= !has_property(file, &found->properties.items[i]);
    pthread_mutex_unlock(&found->lock);
    lp_buf_free(&packed);
    lp_pq_close(file);
    return true;
}

static bool survey_later_file(void *context, size_t number, unsigned worker, lp_error *err) {
    (void)worker;
    return survey_file(context, number + 1, err);
}

static bool collect_schemas(survey *found, lp_error *err) {
    bool *taken = LP_ARENA_NEW(found->arena, bool, found->packed_schemas.keys.count);
    for (size_t i = 0; i < found->file_count; i++) {
        uint32_t number = found->schema_of_file[i];
        if (taken[number])
            continue;
        taken[number] = true;
        const lp_pq_schema *schema =
            lp_pq_schema_unpack(found->packed_schemas.keys.items[number], found->arena, err);
        if (!schema)
            return false;
        LP_ARENA_PUSH(found->arena, &found->schemas, schema);
        LP_ARENA_PUSH(found->arena, &found->examples, found->files[i].name);
    }
    return true;
}

/* All that it finds goes to the survey's arena. */
static bool take_survey(survey *found, unsigned threads, lp_error *err) {
    pthread_mutex_init(&found->lock, NULL);
    found->schema_of_file = LP_ARENA_NEW(found->arena, uint32_t, found->file_count);
    bool ok = survey_file(found, 0, err) &&
              lp_parallel(found->file_count - 1, threads, survey_later_file, found, err) &&
              collect_schemas(found, err);
    lp_intern_free(&found->packed_schemas);
    pthread_mutex_destroy(&found->lock);
    return ok;
}

static const lp_type *unify(const survey *found, lp_error *err) {
    static const lp_type no_constants = {.kind = LP_STRUCT};
    lp_type *type = LP_ARENA_NEW(found->arena, lp_type, 1);
    lp_unifier *unifier = lp_unifier_new(NULL);
    for (size_t i = 0; i < found->schemas.count; i++)
        lp_unifier_add(unifier, found->examples.items[i], &found->schemas.items[i]->type, &no_constants,
                       lp_items(NULL, 0));
    bool ok = lp_unifier_finish(unifier, found->arena, type, err);
    lp_unifier_free(unifier);
    return ok ? type : NULL;
}

/* Files that agree keep their schema to the letter. */
static bool choose_schema(lp_shape *shape, const survey *found, lp_error *err) {
    const lp_pq_schema *schema = found->schemas.items[0];
    if (found->input->stored || found->schemas.count > 1) {
        shape->type = found->input->stored ? found->input->stored : unify(found, err);
        schema = shape->type ? lp_pq_schema_for(shape->type, found->schemas.items, found->schemas.count,
                                                &shape->arena, err)
                             : NULL;
    }
    shape->design.schema = schema;
    return schema && (schema->leaf_count || lp_fail(err, LP_E_UNSUPPORTED, "its files have no columns"));
}

/* Other libraries' own accounts of the schema, which their readers trust over Parquet's. */
static bool describes_schema(lp_view key) {
    static const char *const keys[] = {"ARROW:schema",
                                       "pandas",
                                       "org.apache.spark.sql.parquet.row.metadata",
                                       "parquet.avro.schema",
                                       "avro.schema",
                                       "iceberg.schema",
                                       "parquet.proto.descriptor",
                                       "thrift.descriptor"};
    for (size_t i = 0; i < LP_COUNT(keys); i++)
        if (lp_view_is(key, keys[i]))
            return true;
    return false;
}

/* Accounts of the schema hold while it is unchanged; anything else, where every file says the same. */
static void choose_properties(lp_shape *shape, survey *found) {
    shape->design.properties = found->properties.items;
    for (size_t i = 0; i < found->properties.count; i++)
        if (describes_schema(found->properties.items[i].key) ? !shape->type : !found->disputed[i])
            found->properties.items[shape->design.property_count++] = found->properties.items[i];
}

static bool check_key_type(const lp_type *type, lp_view name, bool decides_bucket, lp_error *err) {
    if (lp_type_is_nested(type))
        return lp_fail(err, LP_E_BAD_REQUEST, "the key '%.*s' is nested; name a field within it",
                       LP_SHOW(name));
    return !decides_bucket || lp_can_bucket(type) ||
           lp_fail(err, LP_E_BAD_REQUEST, "--buckets cannot hash '%.*s', a float or a boolean",
                   LP_SHOW(name));
}

static bool check_time_type(const lp_type *type, const char *name, lp_error *err) {
    return lp_axis_of(type) != LP_AXIS_NONE || type->kind == LP_STRING || type->kind == LP_NOTHING ||
           lp_fail(err, LP_E_BAD_REQUEST,
                   "--time takes a timestamp, date, integer or text column, which '%s' is not", name);
}

static const lp_type *find_column(const lp_type *schema, lp_view name, lp_path *path, lp_error *err) {
    return lp_type_find(schema, name, "the lake", path, err) ? &lp_type_at(schema, path)->type : NULL;
}

static bool choose_key(lp_shape *shape, const lp_rewrite_settings *settings, lp_error *err) {
    lp_pq_design *design = &shape->design;
    bool first = true;
    for (lp_view rest = lp_view_of(settings->key), name; lp_names_split(&rest, &name); first = false) {
        const lp_type *type =
            find_column(&design->schema->type, lp_view_trim(name), &shape->order[design->key_count], err);
        if (type ? !check_key_type(type, name, first && settings->buckets, err)
                 : err->code != LP_E_UNKNOWN_COLUMN)
            return false;
        if (type)
            shape->key_types[design->key_count++] = type;
        shape->has_first_key |= first && type;
    }
    design->order_count = design->key_count;
    return true;
}

/* Text sorts as the times that it spells, which is not an order that a footer can claim. */
static bool choose_time(lp_shape *shape, const char *name, lp_error *err) {
    lp_pq_design *design = &shape->design;
    const lp_type *type =
        find_column(&design->schema->type, lp_view_of(name), &shape->order[design->key_count], err);
    if (!type)
        return err->code == LP_E_UNKNOWN_COLUMN;
    shape->has_time = true;
    design->order_count += type->kind != LP_STRING;
    return check_time_type(type, name, err);
}

static bool has_column(const lp_type *schema, lp_view name) {
    lp_path path;
    lp_error err;
    return find_column(schema, name, &path, &err) != NULL;
}

static bool check_bucket_column(const lp_rewrite_settings *settings, const lp_type *schema, lp_error *err) {
    return !settings->buckets || !has_column(schema, lp_view_of(settings->bucket_column)) ||
           lp_fail(err, LP_E_BAD_REQUEST,
                   "the lake has a column '%s' already; pick another with --bucket-column",
                   settings->bucket_column);
}

bool lp_shape_of(const lp_rewrite_input *input, const lp_partition *partition, unsigned threads,
                 lp_shape *shape, lp_error *err) {
    const lp_rewrite_settings *settings = &input->settings;
    survey found = {input, partition->files.items, partition->files.count, &shape->arena};
    if (!take_survey(&found, threads, err) || !choose_schema(shape, &found, err))
        return false;
    choose_properties(shape, &found);
    lp_pq_design *design = &shape->design;
    design->order = shape->order;
    design->layout = settings->layout;
    design->target =
        settings->target == LP_DEFAULT_TARGET ? lp_pq_default_target(design->schema) : settings->target;
    shape->buckets = (uint32_t)settings->buckets;
    shape->group_count = found.group_count;
    shape->reading_bytes = found.reading_bytes;
    return check_bucket_column(settings, &design->schema->type, err) &&
           check_bucket_column(settings, partition->files.items[0].constants, err) &&
           choose_key(shape, settings, err) && (!*settings->time || choose_time(shape, settings->time, err));
}

/* In the files themselves, or else, where that will do, in their folders. */
static bool find_anywhere(const survey *found, lp_view name, bool folders_will_do, lp_error *err) {
    lp_path path;
    const lp_rewrite_input *input = found->input;
    if (input->stored && find_column(input->stored, name, &path, err))
        return true;
    LP_EACH (schema, &found->schemas)
        if (find_column(&(*schema)->type, name, &path, err))
            return true;
    bool in_folders = input->stored && has_column(input->listing->schema, name);
    for (size_t i = 0; i < found->file_count; i++)
        in_folders |= has_column(found->files[i].constants, name);
    return in_folders &&
           (folders_will_do ||
            lp_fail(err, LP_E_BAD_REQUEST, "--buckets cannot hash '%.*s', which is a partition column",
                    LP_SHOW(name)));
}

static bool sample_files(survey *found, lp_error *err) {
    const lp_lake_listing *listing = found->input->listing;
    size_t count = LP_MIN(listing->file_count, SAMPLED_FILES);
    lp_lake_file *files = LP_ARENA_NEW(found->arena, lp_lake_file, count);
    for (size_t i = 0; i < count; i++)
        files[i] = listing->files[i * (listing->file_count - 1) / LP_MAX(count - 1, 1)];
    found->files = files;
    found->file_count = count;
    return take_survey(found, lp_requests_at_once(found->input->store), err);
}

bool lp_check_columns(const lp_rewrite_input *input, lp_error *err) {
    const lp_rewrite_settings *settings = &input->settings;
    lp_arena arena = {0};
    survey found = {input, .arena = &arena};
    bool ok = input->stored || sample_files(&found, err), first = true;
    for (lp_view rest = lp_view_of(settings->key), name; ok && lp_names_split(&rest, &name); first = false)
        ok = find_anywhere(&found, lp_view_trim(name), !(first && settings->buckets), err);
    ok = ok && (!*settings->time || find_anywhere(&found, lp_view_of(settings->time), true, err));
    lp_arena_free(&arena);
    return ok;
}
