#include "common/lake/iceberg/scope.h"

#include "common/base/hash.h"
#include "common/value/pack.h"

typedef struct aimed_vector {
    const struct aimed_vector *next;
    int64_t sequence;
    lp_deletion_vector vector;
} aimed_vector;

/* The deletes aimed at one data file, at one partition, or at the whole table. */
typedef struct {
    const aimed_vector *vectors;
    lp_position_deletes *positions;
    lp_equality_deletes *equalities;
} scope;

struct lp_delete_scopes {
    lp_lister *lister;
    const lp_iceberg_schemas *schemas;
    lp_intern scope_keys, set_keys, column_keys;
    LP_VEC(scope) scopes;
    LP_VEC(lp_equality_deletes *) sets;
    LP_VEC(const lp_table_column *) column_lists;
    lp_buf key;
};

lp_delete_scopes *lp_delete_scopes_new(lp_lister *lister, const lp_iceberg_schemas *schemas) {
    lp_delete_scopes *scopes = LP_NEW(lp_delete_scopes);
    *scopes = (lp_delete_scopes){lister, schemas};
    return scopes;
}

void lp_delete_scopes_free(lp_delete_scopes *scopes) {
    lp_intern_free(&scopes->scope_keys);
    lp_intern_free(&scopes->set_keys);
    lp_intern_free(&scopes->column_keys);
    LP_VEC_FREE(&scopes->scopes);
    LP_VEC_FREE(&scopes->sets);
    LP_VEC_FREE(&scopes->column_lists);
    lp_buf_free(&scopes->key);
    free(scopes);
}

/* Each of these keys lasts until the next is made. */

static lp_view table_key(lp_delete_scopes *scopes) {
    scopes->key.len = 0;
    lp_put_u8(&scopes->key, 't');
    return lp_buf_view(&scopes->key);
}

static lp_view file_key(lp_delete_scopes *scopes, lp_view path) {
    scopes->key.len = 0;
    lp_put_u8(&scopes->key, 'f');
    lp_put_view(&scopes->key, path);
    return lp_buf_view(&scopes->key);
}

static lp_view partition_key(lp_delete_scopes *scopes, const lp_iceberg_entry *entry) {
    scopes->key.len = 0;
    lp_put_u8(&scopes->key, 'p');
    lp_put_zigzag(&scopes->key, entry->spec->id);
    lp_value_pack(&scopes->key, entry->partition);
    return lp_buf_view(&scopes->key);
}

static scope *make_scope(lp_delete_scopes *scopes, lp_view key) {
    uint32_t number = lp_intern_add(&scopes->scope_keys, key);
    if (number == scopes->scopes.count)
        LP_PUSH(&scopes->scopes, (scope){0});
    return &scopes->scopes.items[number];
}

static scope find_scope(const lp_delete_scopes *scopes, lp_view key) {
    uint32_t number;
    return lp_intern_find(&scopes->scope_keys, key, &number) ? scopes->scopes.items[number] : (scope){0};
}

static void add_vector(lp_delete_scopes *scopes, const lp_iceberg_entry *entry, const char *name) {
    scope *target = make_scope(scopes, file_key(scopes, entry->first_path));
    aimed_vector *added = LP_ARENA_NEW(&scopes->lister->arena, aimed_vector, 1);
    *added = (aimed_vector){target->vectors, entry->sequence, entry->vector};
    added->vector.name = name;
    target->vectors = added;
}

static void add_positions(lp_delete_scopes *scopes, const lp_iceberg_entry *entry, const char *name) {
    bool has_one_target = entry->first_path.len && lp_view_equal(entry->first_path, entry->last_path);
    scope *target = make_scope(scopes, has_one_target ? file_key(scopes, entry->first_path)
                                                      : partition_key(scopes, entry));
    lp_position_deletes *added = lp_position_deletes_new(&scopes->lister->deletes, name);
    added->size = entry->size;
    added->tag = lp_hash(lp_view_of(name));
    added->sequence = entry->sequence;
    added->first_path = lp_arena_copy(&scopes->lister->arena, entry->first_path);
    added->last_path = lp_arena_copy(&scopes->lister->arena, entry->last_path);
    added->next = target->positions;
    target->positions = added;
}

static const lp_table_column *find_columns(lp_delete_scopes *scopes, lp_value ids, lp_error *err) {
    lp_table_column *columns = LP_ARENA_NEW(&scopes->lister->arena, lp_table_column, ids.len);
    for (uint32_t i = 0; i < ids.len; i++) {
        if (!lp_iceberg_find_column(scopes->schemas, ids.items[i].tag == LP_V_INT ? ids.items[i].i : -1,
                                    &columns[i], err))
            return NULL;
        const lp_field *field = lp_type_at(columns[i].schema, &columns[i].path);
        if (lp_type_is_nested(&field->type)) {
            lp_error_set(err, LP_E_UNSUPPORTED,
                         "equality deletes on the nested column '%s' are not supported", field->name);
            return NULL;
        }
    }
    return columns;
}

static const lp_table_column *columns_for(lp_delete_scopes *scopes, lp_value ids, lp_error *err) {
    scopes->key.len = 0;
    lp_value_pack(&scopes->key, ids);
    uint32_t number = lp_intern_add(&scopes->column_keys, lp_buf_view(&scopes->key));
    if (number == scopes->column_lists.count)
        LP_PUSH(&scopes->column_lists, find_columns(scopes, ids, err));
    return scopes->column_lists.items[number];
}

static bool add_equality(lp_delete_scopes *scopes, const lp_iceberg_entry *entry, const char *name,
                         lp_error *err) {
    const lp_table_column *columns = columns_for(scopes, entry->equality_ids, err);
    if (!columns)
        return lp_fail_in(err, "%s", name);
    scope *target =
        make_scope(scopes, entry->spec->is_partitioned ? partition_key(scopes, entry) : table_key(scopes));
    lp_value_pack(&scopes->key, entry->equality_ids);
    uint32_t number = lp_intern_add(&scopes->set_keys, lp_buf_view(&scopes->key));
    if (number == scopes->sets.count) {
        lp_equality_deletes *set =
            lp_equality_deletes_new(&scopes->lister->deletes, columns, entry->equality_ids.len);
        set->next = target->equalities;
        target->equalities = set;
        LP_PUSH(&scopes->sets, set);
    }
    LP_PUSH(&scopes->sets.items[number]->files,
            (lp_equality_file){name, entry->sequence, entry->rows, entry->size});
    return true;
}

bool lp_delete_scopes_add(lp_delete_scopes *scopes, const lp_iceberg_entry *entry, const char *name,
                          lp_error *err) {
    if (entry->content == LP_ICEBERG_EQUALITY)
        return add_equality(scopes, entry, name, err);
    (entry->content == LP_ICEBERG_VECTOR ? add_vector : add_positions)(scopes, entry, name);
    return true;
}

static int by_sequence(const void *a, const void *b) {
    return LP_COMPARE(((const lp_equality_file *)a)->sequence, ((const lp_equality_file *)b)->sequence);
}

/* Tags are sums, so that they do not depend on the order of the manifests. */
void lp_delete_scopes_seal(lp_delete_scopes *scopes) {
    LP_EACH (set, &scopes->sets) {
        lp_equality_file *files = (*set)->files.items;
        lp_sort(files, (*set)->files.count, sizeof *files, by_sequence);
        uint64_t tag = 0;
        for (size_t i = (*set)->files.count; i--;)
            files[i].tag = tag += lp_hash(lp_view_of(files[i].name));
    }
}

typedef struct {
    lp_file_deletes deletes;
    uint64_t tag;
    lp_arena *arena;
} gathering;

static bool gather_vector(gathering *found, scope own, lp_error *err) {
    for (const aimed_vector *next = own.vectors; next; next = next->next) {
        if (next->sequence < found->deletes.sequence)
            continue;
        if (found->deletes.vector)
            return lp_fail(err, LP_E_CORRUPT_DATA, "%.*s has two deletion vectors",
                           LP_SHOW(found->deletes.path));
        found->deletes.vector = &next->vector;
        found->tag += lp_deletion_vector_tag(&next->vector);
    }
    return true;
}

/* The first of the scope's files that applies, or NULL. */
static lp_position_deletes *gather_positions(gathering *found, scope around) {
    lp_position_deletes *first = NULL;
    for (lp_position_deletes *next = around.positions; next && !found->deletes.vector; next = next->next)
        if (lp_positions_reach(next, found->deletes.path, found->deletes.sequence)) {
            first = first ? first : next;
            next->users++;
            found->tag += next->tag;
        }
    return first;
}

static size_t first_later(const lp_equality_deletes *set, int64_t sequence) {
    size_t low = 0, high = set->files.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (set->files.items[middle].sequence > sequence)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void gather_equalities(gathering *found, scope around) {
    for (lp_equality_deletes *set = around.equalities; set; set = set->next) {
        size_t first = first_later(set, found->deletes.sequence);
        if (first < set->files.count) {
            LP_ARENA_PUSH(found->arena, &found->deletes.equality_sets, set);
            found->tag += set->files.items[first].tag;
        }
    }
}

bool lp_delete_scopes_attach(lp_delete_scopes *scopes, const lp_iceberg_entry *data, lp_lake_file *file,
                             lp_error *err) {
    gathering found = {{.path = lp_view_of(data->path), .sequence = data->sequence},
                       .arena = &scopes->lister->arena};
    scope own = find_scope(scopes, file_key(scopes, found.deletes.path));
    scope partition = find_scope(scopes, partition_key(scopes, data));
    if (!gather_vector(&found, own, err))
        return false;
    lp_position_deletes **positions = found.deletes.position_scopes;
    positions[0] = gather_positions(&found, own);
    positions[1] = gather_positions(&found, partition);
    gather_equalities(&found, partition);
    gather_equalities(&found, find_scope(scopes, table_key(scopes)));
    if (!found.deletes.vector && !positions[0] && !positions[1] && !found.deletes.equality_sets.count)
        return true;
    lp_file_deletes *deletes = LP_ARENA_NEW(found.arena, lp_file_deletes, 1);
    *deletes = found.deletes;
    deletes->path = lp_arena_copy(found.arena, deletes->path);
    file->deletes = deletes;
    file->tag += found.tag;
    return true;
}
