#include "common/engine/ask.h"

#include <inttypes.h>

void lp_ask_fail(lp_ask *ask, const lp_error *err) {
    if (ask->failure)
        return;
    ask->failure = lp_error_copy(err);
    ask->wants_newer_index |= err->code == LP_E_STALE_INDEX;
    ask->state = LP_ASK_ANSWERED;
}

void lp_ask_start(lp_ask *ask, const lp_params *params, lp_open_table *table, const lp_ask_terms *terms) {
    lp_error err;
    ask->table = table;
    ask->hides_causes = terms->grant && (terms->grant->key_count || terms->grant->column_count);
    ask->round_bytes = terms->round_bytes;
    if (!lp_query_parse(&ask->query, params, &table->bound, terms->grant, terms->default_rows, terms->arena,
                        &err)) {
        lp_ask_fail(ask, &err);
        return;
    }
    ask->state = ask->query.has_cursor ? LP_ASK_CHECKING : LP_ASK_CHOOSING;
    size_t scale = ask->query.streams && table->is_remote ? terms->stream_scale : 1;
    if (!lp_ask_aggregates(ask))
        ask->page = (lp_page){.room = scale * ask->query.limit, .most_bytes = terms->page_bytes};
}

static lp_readiness digest_at(lp_ask *ask, const lp_cursor *cursor, lp_reader *reader, uint64_t *digest,
                              lp_error *err) {
    lp_entries entries = ask->round.entries;
    lp_readiness readiness = LP_READY;
    reader->arena = &ask->round.arena;
    if (!entries.count)
        readiness = lp_snapshot_find(ask->table->bound.snapshot, reader, ask->query.keys.path,
                                     *cursor->after.key, &entries, err);
    *digest = readiness == LP_READY ? lp_cursor_digest(cursor, &entries) : 0;
    return readiness;
}

static lp_readiness check_cursor(lp_ask *ask, lp_reader *reader, lp_error *err) {
    const lp_cursor *cursor = &ask->query.cursor;
    uint64_t version = ask->table->bound.snapshot->manifest.version, digest;
    if (cursor->version > version) {
        ask->wants_newer_index = true;
        lp_error_set(err, LP_E_CURSOR_EXPIRED,
                     "the cursor is from version %" PRIu64 " of the index, and the newest is %" PRIu64
                     "; start again without it",
                     cursor->version, version);
        return LP_FAILED;
    }
    lp_readiness readiness = digest_at(ask, cursor, reader, &digest, err);
    if (readiness != LP_READY)
        return readiness;
    if (digest != cursor->digest) {
        lp_error_set(err, LP_E_CURSOR_EXPIRED,
                     "the files at the cursor's position were replaced or removed; start again without it");
        return LP_FAILED;
    }
    ask->state = LP_ASK_CHOOSING;
    return LP_READY;
}

static lp_readiness make_cursor(lp_ask *ask, lp_reader *reader, lp_arena *arena, lp_error *err) {
    lp_cursor cursor = {.after = ask->page.after, .version = ask->table->bound.snapshot->manifest.version};
    lp_readiness readiness = digest_at(ask, &cursor, reader, &cursor.digest, err);
    if (readiness == LP_READY) {
        ask->answer.next_cursor = lp_cursor_encode(&cursor, &ask->query.cursor_scope, arena);
        ask->state = LP_ASK_ANSWERED;
    }
    return readiness;
}

bool lp_ask_consult_index(lp_ask *ask, lp_reader *reader, lp_caches caches, lp_arena *arena) {
    reader->cache = caches.maps;
    lp_error err;
    lp_readiness readiness = LP_READY;
    if (ask->state == LP_ASK_CHECKING)
        readiness = check_cursor(ask, reader, &err);
    if (ask->state == LP_ASK_CHOOSING)
        readiness = lp_ask_choose_round(ask, reader, caches, &err);
    if (ask->state == LP_ASK_FINISHING)
        readiness = make_cursor(ask, reader, arena, &err);
    if (readiness == LP_FAILED)
        lp_ask_fail(ask, &err);
    return readiness == LP_PENDING;
}

uint64_t lp_ask_cells(const lp_ask *ask) {
    size_t rows = ask->round.work + (lp_ask_aggregates(ask) ? ask->groups.count : ask->page.count);
    return rows * (ask->query.inputs.count + ask->query.metrics.count);
}

void lp_ask_absorb(lp_ask *ask) {
    lp_error err;
    if (ask->stage == LP_SIFTING) {
        lp_round_sift(&ask->round, &ask->query, NULL, &ask->sieve);
        ask->state = LP_ASK_CHOOSING;
    } else if (ask->stage == LP_RANKING) {
        lp_page_rank(&ask->page, &ask->query, &ask->round, &ask->sieve);
        ask->state = LP_ASK_CHOOSING;
    } else if (!lp_ask_aggregates(ask)) {
        lp_page_absorb(&ask->page, &ask->query, &ask->round);
        ask->state = !ask->page.is_done   ? LP_ASK_CHOOSING
                     : ask->page.has_more ? LP_ASK_FINISHING
                                          : LP_ASK_ANSWERED;
    } else if (lp_groups_absorb(&ask->groups, &ask->query, &ask->round, &err)) {
        ask->state = ask->groups.is_done ? LP_ASK_ANSWERED : LP_ASK_CHOOSING;
    } else {
        lp_ask_fail(ask, &err);
    }
}

void lp_ask_trace(lp_ask *ask, const lp_lake_range *range, double start_ms, double end_ms) {
    for (uint32_t i = 0; i < range->parts; i++) {
        uint64_t start = lp_lake_range_cut(range, i), end = lp_lake_range_cut(range, i + 1);
        LP_PUSH(&ask->reads,
                (lp_traced_read){range->file->name, range->offset + start, end - start, start_ms, end_ms});
    }
}

uint64_t lp_ask_size(const lp_ask *ask) {
    return lp_round_size(&ask->round, &ask->query) + lp_sieve_size(&ask->sieve) +
           (lp_ask_aggregates(ask) ? lp_groups_size(&ask->groups) : ask->page.arena.size);
}

static int compare_identities(const void *a, const void *b) {
    return LP_COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static uint64_t count_files(lp_ask *ask) {
    uint64_t count = 0;
    lp_sort(ask->files.items, ask->files.count, sizeof *ask->files.items, compare_identities);
    for (size_t i = 0; i < ask->files.count; i++)
        count += i == 0 || ask->files.items[i] != ask->files.items[i - 1];
    return count;
}

/* These failures name a file, a bucket or an account. */
static bool is_private(lp_code code) {
    switch (code) {
    case LP_E_STALE_INDEX:
    case LP_E_NOT_FOUND:
    case LP_E_CONFLICT:
    case LP_E_CORRUPT_DATA:
    case LP_E_CORRUPT_INDEX:
    case LP_E_UNSUPPORTED:
    case LP_E_STORE:
    case LP_E_DEADLINE:
        return true;
    default:
        return false;
    }
}

static const lp_error *shown_failure(lp_ask *ask) {
    if (!ask->failure || !ask->hides_causes || !is_private(ask->failure->code))
        return ask->failure;
    lp_error *shown = LP_ARENA_NEW(&ask->round.arena, lp_error, 1);
    lp_error_set(shown, ask->failure->code, "the rows could not be read; the server's log says why");
    return shown;
}

void lp_ask_conclude(lp_ask *ask, double ms) {
    lp_answer *answer = &ask->answer;
    const lp_query *query = &ask->query;
    answer->stats.ms = ms;
    answer->stats.files = count_files(ask);
    if (ask->table) {
        answer->table = ask->table->bound.name;
        answer->stats.index_version = ask->table->bound.snapshot->manifest.version;
        answer->axis = ask->table->bound.snapshot->table.axis;
    }
    answer->cause = ask->failure;
    if ((answer->error = shown_failure(ask)))
        return;
    answer->row_type = query->row_type;
    answer->cells = lp_ask_aggregates(ask) ? ask->groups.cells : ask->page.cells;
    answer->row_count = lp_ask_aggregates(ask) ? ask->groups.count : ask->page.count;
    answer->streams = query->streams;
    answer->from = query->from == LP_TIME_MIN ? LP_TIME_NULL : query->from;
    answer->to = query->to == LP_OPEN_END ? LP_TIME_NULL : query->to;
    answer->reads = ask->reads.items;
    answer->read_count = ask->reads.count;
    answer->files = ask->explained.items;
    answer->file_count = ask->explained.count;
}

void lp_ask_clear(lp_ask *ask) {
    if (lp_ask_aggregates(ask))
        lp_groups_free(&ask->groups);
    else
        lp_page_free(&ask->page);
    lp_round_clear(&ask->round, &ask->query);
    lp_sieve_clear(&ask->sieve);
    free(ask->failure);
    free(ask->files.items);
    free(ask->reads.items);
    free(ask->explained.items);
    memset(ask, 0, sizeof *ask);
}
