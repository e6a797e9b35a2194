#include "common/lake/deletes/deletes.h"

#include "common/lake/objects.h"

static lp_scratch *scratch_of(lp_shared_deletes *shared) {
    if (!shared->scratch)
        shared->scratch = lp_scratch_new();
    return shared->scratch;
}

lp_position_deletes *lp_position_deletes_new(lp_shared_deletes *shared, const char *name) {
    lp_position_deletes *file = LP_NEW(lp_position_deletes);
    *file = (lp_position_deletes){.name = name,
                                  .scratch = scratch_of(shared),
                                  .loading = &shared->loading,
                                  .lock = PTHREAD_MUTEX_INITIALIZER};
    shared->loading.limit = LP_HELD_BYTES;
    LP_PUSH(&shared->position_files, file);
    return file;
}

lp_equality_deletes *lp_equality_deletes_new(lp_shared_deletes *shared, const lp_table_column *columns,
                                             size_t count) {
    lp_equality_deletes *set = LP_NEW(lp_equality_deletes);
    *set = (lp_equality_deletes){.columns = columns,
                                 .column_count = count,
                                 .scratch = scratch_of(shared),
                                 .lock = PTHREAD_MUTEX_INITIALIZER};
    LP_PUSH(&shared->equality_sets, set);
    return set;
}

void lp_shared_deletes_free(lp_shared_deletes *shared) {
    LP_EACH (file, &shared->position_files) {
        lp_drop_positions(*file);
        free(*file);
    }
    LP_EACH (set, &shared->equality_sets) {
        LP_VEC_FREE(&(*set)->files);
        free(*set);
    }
    LP_VEC_FREE(&shared->position_files);
    LP_VEC_FREE(&shared->equality_sets);
    lp_scratch_free(shared->scratch);
}

bool lp_apply_deletes(lp_store *store, const lp_lake_file *file, lp_row_set *set, lp_error *err) {
    const lp_file_deletes *deletes = file->deletes;
    if (set->rows > LP_MAX_ROWS_WITH_DELETES)
        return lp_fail(err, LP_E_LIMIT, "the file has more than %llu rows", LP_MAX_ROWS_WITH_DELETES);
    set->words = LP_NEW_ARRAY(uint64_t, set->rows / 64 + 1);
    bool ok = !deletes->vector || lp_apply_vector(store, deletes->vector, set, err);
    for (size_t i = 0; i < LP_COUNT(deletes->position_scopes); i++)
        ok = ok && lp_apply_positions(store, deletes->position_scopes[i], deletes->path, deletes->sequence,
                                      set, err);
    LP_EACH (equality, &deletes->equality_sets)
        ok = ok && lp_apply_equality(store, *equality, file, deletes->sequence, set, err);
    set->count = ok ? lp_row_set_tally(set) : 0;
    if (!set->count) {
        free(set->words);
        set->words = NULL;
    }
    return ok;
}
