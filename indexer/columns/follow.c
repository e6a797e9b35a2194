/* Follows the columns that an index was built on through the changes of its table's schema. */
#include "common/base/log.h"
#include "common/value/names.h"
#include "common/value/unify.h"
#include "indexer/columns/choice.h"

/* Following the stored lp_chosen_list */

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

static void note_rename(lp_choice *chosen, const char *former, const char *present) {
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
static fate follow(lp_choice *chosen, const char *name, lp_chosen *out) {
    lp_error ignored;
    fate found = follow_in(chosen->stored, name, chosen->schema, &out->path);
    if (found == DROPPED)
        return lp_type_find(chosen->schema, lp_view_of(name), "", &out->path, &ignored) ? RETYPED : DROPPED;
    const char *present = lp_chosen_name(chosen, out);
    if (strcmp(name, present) != 0)
        note_rename(chosen, name, present);
    return found;
}

static bool follow_essential(lp_choice *chosen, lp_column_names names, const char *role, lp_chosen_list *list,
                             bool *retyped, lp_error *err) {
    for (uint32_t i = 0; i < names.count; i++) {
        lp_chosen next = {0};
        fate found = follow(chosen, names.names[i], &next);
        if (found == DROPPED)
            return lp_fail(
                err, LP_E_CONFLICT,
                "the table has dropped the %s column '%s'; choose another --%s, and index it into " LP_NEW_FOLDER,
                role, names.names[i], role);
        *retyped |= found == RETYPED;
        LP_ARENA_PUSH(chosen->arena, list, next);
    }
    return true;
}

/* Returns whether what is built for the column is still good. */
static bool follow_optional(lp_choice *chosen, const char *name, lp_chosen next, lp_chosen_list *list) {
    fate found = follow(chosen, name, &next);
    if (found == RETYPED)
        next.id = 0;
    if (found == DROPPED)
        lp_log(LP_LOG_WARN, "the table has dropped the column '%s', so the index drops it too", name);
    else if (!lp_chosen_find(list, &next))
        LP_ARENA_PUSH(chosen->arena, list, next);
    return found == FOLLOWED;
}

bool lp_follow_stored(lp_choice *chosen, lp_error *err) {
    const lp_table *stored = chosen->stored;
    lp_outdated *outdated = chosen->outdated;
    for (uint32_t i = 1; i < stored->path_count; i++) {
        const lp_access_path *path = &stored->paths[i];
        lp_chosen next = {
            .id = path->id, .sorted = path->sorted, .covering = lp_settings_covers(chosen->settings, path)};
        follow_optional(chosen, path->columns.names[0], next, &chosen->secondary);
    }
    bool *primary = &outdated->paths[LP_PRIMARY_PATH];
    for (uint32_t i = 0; i < stored->cover.count; i++)
        *primary |= !follow_optional(chosen, stored->cover.names[i], (lp_chosen){0}, &chosen->cover);
    for (uint32_t i = 0; i < stored->sum.count; i++)
        *primary |= !follow_optional(chosen, stored->sum.names[i], (lp_chosen){0}, &chosen->sum);
    bool ok = follow_essential(chosen, stored->paths->columns, "key", &chosen->key, &outdated->keys, err) &&
              follow_essential(chosen, time_of(stored), "time", &chosen->time, &outdated->everything, err);
    outdated->everything |= outdated->keys;
    return ok;
}
