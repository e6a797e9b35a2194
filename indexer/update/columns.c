#include "indexer/update/columns.h"

#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/value/key.h"
#include "common/value/names.h"
#include "common/value/unify.h"

typedef struct {
    lp_path path;
    uint32_t id; /* of a secondary access path that is built already; else 0 */
    bool sorted;
} column;

typedef LP_VEC(column) columns;

typedef struct {
    const lp_table *stored;
    const lp_type *schema;
    lp_arena *arena;
    lp_outdated *outdated;
    LP_VEC(const char *) renames;
    columns key, time, cover, sum, secondary;
} choice;

static const lp_type *type_of(const choice *chosen, const column *of) {
    return &lp_type_at(chosen->schema, &of->path)->type;
}

static const char *name_of(const choice *chosen, const column *of) {
    lp_buf name = {0};
    lp_put_path(&name, chosen->schema, &of->path);
    const char *text = lp_arena_text(chosen->arena, lp_buf_view(&name));
    lp_buf_free(&name);
    return text;
}

static lp_column_names names_of(const choice *chosen, const column *first, size_t count) {
    const char **names = LP_ARENA_NEW(chosen->arena, const char *, count);
    for (size_t i = 0; i < count; i++)
        names[i] = name_of(chosen, &first[i]);
    return (lp_column_names){(uint32_t)count, names};
}

static column *find_in(const columns *list, const column *wanted) {
    LP_EACH (each, list)
        if (lp_path_equal(&each->path, &wanted->path))
            return each;
    return NULL;
}

/* Following the stored columns */

typedef enum { FOLLOWED, RETYPED, DROPPED } fate;

static fate follow_in(const lp_table *stored, const char *name, const lp_type *later, lp_path *out) {
    lp_path earlier;
    lp_error ignored;
    if (!lp_type_find(&stored->schema, lp_view_of(name), "", &earlier, &ignored) ||
        !lp_follow_column(&stored->schema, &earlier, later, out))
        return DROPPED;
    bool survive =
        lp_keys_survive(&lp_type_at(&stored->schema, &earlier)->type, &lp_type_at(later, out)->type);
    return survive ? FOLLOWED : RETYPED;
}

static lp_column_names time_of(const lp_table *table) {
    return (lp_column_names){table->time_column != NULL, &table->time_column};
}

static bool all_survive(const lp_table *stored, lp_column_names names, const lp_type *later) {
    lp_path path;
    for (uint32_t i = 0; i < names.count; i++)
        if (follow_in(stored, names.names[i], later, &path) == DROPPED)
            return false;
    return true;
}

bool lp_columns_survive(const lp_table *stored, const lp_type *later) {
    for (uint32_t i = 0; i < stored->path_count; i++)
        if (!all_survive(stored, stored->paths[i].columns, later))
            return false;
    return all_survive(stored, time_of(stored), later) && all_survive(stored, stored->cover, later) &&
           all_survive(stored, stored->sum, later);
}

static void note_rename(choice *chosen, const char *former, const char *present) {
    bool noted = false;
    for (size_t i = 0; i < chosen->renames.count; i += 2) {
        const char **pair = &chosen->renames.items[i];
        noted |= strcmp(pair[0], former) == 0;
        if (strcmp(pair[0], former) == 0 || strcmp(pair[1], former) == 0)
            pair[1] = present;
    }
    if (!noted) {
        LP_ARENA_PUSH(chosen->arena, &chosen->renames, former);
        LP_ARENA_PUSH(chosen->arena, &chosen->renames, present);
    }
}

/* A column that is gone gives way to a new one of its name, if there is one; that counts as RETYPED. */
static fate follow(choice *chosen, const char *name, column *out) {
    lp_error ignored;
    fate found = follow_in(chosen->stored, name, chosen->schema, &out->path);
    if (found == DROPPED)
        return lp_type_find(chosen->schema, lp_view_of(name), "", &out->path, &ignored) ? RETYPED : DROPPED;
    const char *present = name_of(chosen, out);
    if (strcmp(name, present) != 0)
        note_rename(chosen, name, present);
    return found;
}

static bool follow_essential(choice *chosen, lp_column_names names, const char *role, columns *list,
                             bool *retyped, lp_error *err) {
    for (uint32_t i = 0; i < names.count; i++) {
        column next = {0};
        fate found = follow(chosen, names.names[i], &next);
        if (found == DROPPED)
            return lp_fail(
                err, LP_E_CONFLICT,
                "the table has dropped the %s column '%s'; index it into a new folder with another --%s",
                role, names.names[i], role);
        *retyped |= found == RETYPED;
        LP_ARENA_PUSH(chosen->arena, list, next);
    }
    return true;
}

/* Returns whether what is built for the column is still good. */
static bool follow_optional(choice *chosen, const char *name, column next, columns *list) {
    fate found = follow(chosen, name, &next);
    if (found == RETYPED)
        next.id = 0;
    if (found == DROPPED)
        lp_log(LP_LOG_WARN, "the table has dropped the column '%s', so the index drops it too", name);
    else if (!find_in(list, &next))
        LP_ARENA_PUSH(chosen->arena, list, next);
    return found == FOLLOWED;
}

static bool follow_stored(choice *chosen, lp_error *err) {
    const lp_table *stored = chosen->stored;
    lp_outdated *outdated = chosen->outdated;
    for (uint32_t i = 1; i < stored->path_count; i++) {
        const lp_access_path *path = &stored->paths[i];
        column next = {.id = path->id, .sorted = path->sorted};
        follow_optional(chosen, path->columns.names[0], next, &chosen->secondary);
    }
    bool *primary = &outdated->paths[LP_PRIMARY_PATH];
    for (uint32_t i = 0; i < stored->cover.count; i++)
        *primary |= !follow_optional(chosen, stored->cover.names[i], (column){0}, &chosen->cover);
    for (uint32_t i = 0; i < stored->sum.count; i++)
        *primary |= !follow_optional(chosen, stored->sum.names[i], (column){0}, &chosen->sum);
    bool ok = follow_essential(chosen, stored->paths->columns, "key", &chosen->key, &outdated->keys, err) &&
              follow_essential(chosen, time_of(stored), "time", &chosen->time, &outdated->everything, err);
    outdated->everything |= outdated->keys;
    return ok;
}

/* Reading the request */

static bool find_column(const choice *chosen, lp_view name, column *out, lp_error *err) {
    if (lp_type_find(chosen->schema, name, "the lake", &out->path, err))
        return true;
    lp_error ignored;
    for (size_t i = 0; i < chosen->renames.count; i += 2)
        if (lp_view_is_word(name, chosen->renames.items[i]))
            return lp_type_find(chosen->schema, lp_view_of(chosen->renames.items[i + 1]), "", &out->path,
                                &ignored);
    return false;
}

static bool find_columns(const choice *chosen, const char *option, lp_texts texts, columns *out,
                         lp_error *err) {
    *out = (columns){0};
    for (size_t i = 0; i < texts.count; i++) {
        column next = {0};
        lp_view rest = lp_view_of(texts.items[i]), name;
        bool is_one = find_column(chosen, rest, &next, err); /* whose name may hold commas or spaces */
        while (is_one ? lp_view_split(&rest, '\0', &name) : lp_names_split(&rest, &name)) {
            if (!is_one && !find_column(chosen, lp_view_trim(name), &next, err))
                return lp_fail_in(err, "--%s", option);
            if (!find_in(out, &next))
                LP_ARENA_PUSH(chosen->arena, out, next);
        }
    }
    return true;
}

static bool same_columns(const columns *a, const columns *b) {
    for (size_t i = 0; i < a->count && a->count == b->count; i++)
        if (!lp_path_equal(&a->items[i].path, &b->items[i].path))
            return false;
    return a->count == b->count;
}

/* The key and the time column are chosen once. */
static bool choose_essential(choice *chosen, const char *option, lp_texts texts, columns *list,
                             lp_error *err) {
    columns asked;
    if (!find_columns(chosen, option, texts, &asked, err))
        return false;
    if (!chosen->stored)
        *list = asked;
    if (!asked.count || same_columns(&asked, list))
        return true;
    lp_buf names = {0};
    lp_put_column_names(&names, names_of(chosen, list->items, list->count));
    lp_error_set(
        err, LP_E_BAD_REQUEST,
        "this index was built with %s--%s%s%s, which cannot change; leave --%s out, or index into a new folder",
        list->count ? "" : "no ", option, list->count ? " " : "", lp_buf_text(&names), option);
    lp_buf_free(&names);
    return false;
}

static bool add_columns(choice *chosen, const char *option, lp_texts texts, bool sorted, columns *list,
                        lp_error *err) {
    columns asked;
    if (!find_columns(chosen, option, texts, &asked, err))
        return false;
    LP_EACH (next, &asked) {
        next->sorted = sorted;
        column *present = find_in(list, next);
        if (!present)
            LP_ARENA_PUSH(chosen->arena, list, *next);
        else if (sorted && !present->sorted) /* A sorted path serves equality too. */
            *present = *next;
    }
    return true;
}

static bool drop_columns(choice *chosen, const char *option, lp_texts texts, columns *list, lp_error *err) {
    columns asked;
    if (!find_columns(chosen, option, texts, &asked, err))
        return false;
    size_t kept = 0;
    LP_EACH (each, list)
        if (!find_in(&asked, each))
            list->items[kept++] = *each;
    list->count = kept;
    return true;
}

/* Rows are put in order by their times, so covering is of no use without them. */
static void cover_time(choice *chosen) {
    const column *time = chosen->time.items;
    if (time && chosen->cover.count && !lp_type_at(chosen->schema, &time->path)->is_partition &&
        !find_in(&chosen->cover, time))
        LP_ARENA_PUSH(chosen->arena, &chosen->cover, *time);
}

/* The time column goes with the last of the columns that it was covered for. */
static void uncover_lone_time(choice *chosen, size_t covered_before) {
    if (covered_before > 1 && chosen->cover.count == 1 && find_in(&chosen->time, chosen->cover.items))
        chosen->cover.count = 0;
}

static columns copy_of(const choice *chosen, const columns *list) {
    columns copy = {0};
    LP_EACH (each, list)
        LP_ARENA_PUSH(chosen->arena, &copy, *each);
    return copy;
}

static bool apply_request(choice *chosen, const lp_column_request *request, lp_error *err) {
    columns cover = copy_of(chosen, &chosen->cover), sum = copy_of(chosen, &chosen->sum);
    lp_texts time = {&request->time, request->time != NULL};
    if (!choose_essential(chosen, "key", request->key, &chosen->key, err) ||
        !choose_essential(chosen, "time", time, &chosen->time, err) ||
        !add_columns(chosen, "cover", request->cover, false, &chosen->cover, err) ||
        !add_columns(chosen, "sum", request->sum, false, &chosen->sum, err) ||
        !add_columns(chosen, "secondary", request->secondary, false, &chosen->secondary, err) ||
        !add_columns(chosen, "sorted", request->sorted, true, &chosen->secondary, err) ||
        !drop_columns(chosen, "drop-cover", request->drop_cover, &chosen->cover, err) ||
        !drop_columns(chosen, "drop-sum", request->drop_sum, &chosen->sum, err) ||
        !drop_columns(chosen, "drop-secondary", request->drop_secondary, &chosen->secondary, err))
        return false;
    if (!request->cover.count)
        uncover_lone_time(chosen, cover.count);
    cover_time(chosen);
    if (!same_columns(&cover, &chosen->cover) || !same_columns(&sum, &chosen->sum))
        chosen->outdated->paths[LP_PRIMARY_PATH] = true;
    return true;
}

/* Checking the result */

static bool is_plain(const lp_type *type) {
    return !lp_type_is_nested(type);
}

static bool is_time(const lp_type *type) {
    return lp_axis_of(type) != LP_AXIS_NONE || type->kind == LP_STRING || type->kind == LP_NOTHING;
}

static bool is_number(const lp_type *type) {
    return type->kind == LP_INT || type->kind == LP_FLOAT || type->kind == LP_DECIMAL ||
           type->kind == LP_NOTHING;
}

typedef struct {
    const char *option;
    const columns *list;
    size_t most;
    bool (*suits)(const lp_type *type); /* NULL takes any */
    const char *needs;
} rule;

static bool check_rule(const choice *chosen, const rule *check, lp_error *err) {
    if (check->list->count > check->most)
        return lp_fail(err, LP_E_BAD_REQUEST, "%s takes at most %zu column%s", check->option, check->most,
                       check->most == 1 ? "" : "s");
    LP_EACH (each, check->list)
        if (check->suits && !check->suits(type_of(chosen, each)))
            return lp_fail(err, LP_E_UNSUPPORTED, "'%s' is of type %s, and %s takes %s",
                           name_of(chosen, each), lp_type_name(type_of(chosen, each), chosen->arena),
                           check->option, check->needs);
    return true;
}

static bool check_columns(const choice *chosen, lp_error *err) {
    static const char plain[] = "a plain value; name a struct's field with a dotted path";
    const rule rules[] = {
        {"--key", &chosen->key, LP_MAX_KEY_COLUMNS, is_plain, plain},
        {"--time", &chosen->time, 1, is_time, "a timestamp, a date, an integer, or text that holds one"},
        {"--cover", &chosen->cover, LP_MAX_INDEXED_COLUMNS},
        {"--sum", &chosen->sum, LP_MAX_INDEXED_COLUMNS, is_number, "a number"},
        {"--secondary or --sorted", &chosen->secondary, LP_MAX_INDEXED_COLUMNS, is_plain, plain},
    };
    for (size_t i = 0; i < LP_COUNT(rules); i++)
        if (!check_rule(chosen, &rules[i], err))
            return false;
    return true;
}

static void set_paths(const choice *chosen, lp_settings *settings, lp_table *table) {
    table->path_count = 1 + (uint32_t)chosen->secondary.count;
    lp_access_path *paths = LP_ARENA_NEW(chosen->arena, lp_access_path, table->path_count);
    paths[LP_PRIMARY_PATH].columns = names_of(chosen, chosen->key.items, chosen->key.count);
    for (uint32_t i = 1; i < table->path_count; i++) {
        const column *by = &chosen->secondary.items[i - 1];
        chosen->outdated->paths[i] = !by->id;
        paths[i] =
            (lp_access_path){by->id ? by->id : ++settings->last_path_id, by->sorted, names_of(chosen, by, 1)};
    }
    table->paths = paths;
}

/* The axis of text is that of its values, which the scan finds. */
static void set_time(const choice *chosen, lp_table *table) {
    const column *time = chosen->time.items;
    table->time_column = time ? name_of(chosen, time) : NULL;
    table->axis = time ? lp_axis_of(type_of(chosen, time)) : LP_AXIS_NONE;
    if (table->axis == LP_AXIS_NONE && chosen->stored && !chosen->outdated->everything)
        table->axis = chosen->stored->axis;
}

bool lp_choose_columns(const lp_table *stored, const lp_column_request *request, lp_settings *settings,
                       lp_arena *arena, lp_table *table, lp_outdated *outdated, lp_error *err) {
    choice chosen = {stored, &table->schema, arena, outdated};
    *outdated = (lp_outdated){0};
    for (size_t i = 0; i < settings->renames.count; i++)
        LP_ARENA_PUSH(arena, &chosen.renames, settings->renames.items[i]);
    if ((stored && !follow_stored(&chosen, err)) || !apply_request(&chosen, request, err) ||
        !check_columns(&chosen, err))
        return false;
    set_paths(&chosen, settings, table);
    set_time(&chosen, table);
    table->cover = names_of(&chosen, chosen.cover.items, chosen.cover.count);
    table->sum = names_of(&chosen, chosen.sum.items, chosen.sum.count);
    settings->renames = (lp_texts){chosen.renames.items, chosen.renames.count};
    return true;
}
