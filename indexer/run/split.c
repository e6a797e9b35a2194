#include "indexer/run/split.h"

#include "common/base/system.h"
#include "common/base/text.h"
#include "indexer/budget.h"
#include "indexer/run/edit.h"
#include "indexer/run/history.h"

#include <stdio.h>

enum { MISSING_NAMED = 20 };

/* The papers' numbers. */
#define PLAN 0
#define ORDER(part) (1 + 2 * (uint64_t)(part))
#define RECEIPT(part) (2 + 2 * (uint64_t)(part))

lp_run_id lp_run_id_of(lp_run run) {
    lp_run_id id;
    snprintf(id.text, sizeof id.text, "%jd-%ju", (intmax_t)run.started_ms, (uintmax_t)run.nonce);
    return id;
}

static bool parse_run_id(const char *text, lp_run *out) {
    lp_view rest = lp_view_of(text), started;
    return lp_view_split(&rest, '-', &started) && lp_parse_int(started, &out->started_ms) &&
           lp_parse_uint(rest, &out->nonce);
}

static lp_blob_ref paper(const lp_split *split, uint64_t number) {
    return (lp_blob_ref){.kind = LP_BLOB_WORK, .run = split->target.run, .number = number};
}

static bool append(void *context, lp_view stored, lp_error *err) {
    (void)err;
    lp_put_view(context, stored);
    return true;
}

static bool put_paper(const lp_split *split, uint64_t number, lp_view contents, lp_error *err) {
    lp_blob_ref ref = paper(split, number);
    lp_buf stored = {0};
    lp_blob_writer writer;
    lp_blob_writer_start(&writer, ref, append, &stored);
    lp_blob_write_tail(&writer, contents);
    lp_store *store = lp_index_store(split->target.index);
    bool ok = lp_blob_writer_end(&writer, err) &&
              (lp_store_create(store, lp_blob_name_of(&ref).text, lp_buf_view(&stored), err) ||
               err->code == LP_E_CONFLICT);
    lp_buf_free(&stored);
    return ok;
}

/* With no `out`, it only looks. */
static bool get_paper(const lp_split *split, uint64_t number, lp_buf *out, lp_error *err) {
    lp_blob_ref ref = paper(split, number);
    lp_object object;
    if (!lp_store_stat(lp_index_store(split->target.index), lp_blob_name_of(&ref).text, &object, err))
        return false;
    if (!lp_size_from_stored(object.size, &ref.size) || ref.size < LP_BLOB_HEADER_BYTES)
        return lp_split_unreadable(split, err);
    ref.tail = ref.size - LP_BLOB_HEADER_BYTES;
    return !out || lp_index_get_tail(split->target.index, &ref, out, err);
}

bool lp_split_unreadable(const lp_split *split, lp_error *err) {
    return lp_fail(err, LP_E_CORRUPT_INDEX,
                   "run %s was damaged, or planned by another release; plan it again",
                   lp_run_id_of(split->target.run).text);
}

static unsigned paper_threads(const lp_split *split) {
    return lp_budget_requests(&LP_DEFAULT_BUDGET, lp_index_store(split->target.index));
}

typedef struct {
    const lp_split *split;
    lp_order_packer *pack;
    void *context;
} ordering;

static bool put_order(void *context, size_t part, unsigned worker, lp_error *err) {
    (void)worker;
    const ordering *all = context;
    lp_buf order = {0};
    all->pack(all->context, (uint32_t)part, &order);
    bool ok = put_paper(all->split, ORDER(part), lp_buf_view(&order), err);
    lp_buf_free(&order);
    return ok;
}

bool lp_split_put_orders(const lp_split *split, lp_order_packer *pack, void *context, lp_error *err) {
    return lp_parallel(split->part_count, paper_threads(split), put_order, &(ordering){split, pack, context},
                       err);
}

bool lp_split_get_order(const lp_split *split, uint32_t part, lp_buf *out, lp_error *err) {
    return get_paper(split, ORDER(part), out, err);
}

bool lp_split_put_plan(const lp_split *split, lp_view plan, lp_error *err) {
    lp_buf contents = {0};
    lp_put_sized(&contents, lp_view_of(split->command));
    lp_put_varint(&contents, split->base_version);
    lp_put_varint(&contents, split->part_count);
    lp_put_view(&contents, plan);
    bool ok = put_paper(split, PLAN, lp_buf_view(&contents), err);
    lp_buf_free(&contents);
    return ok;
}

static bool unpack_plan(lp_split *split, lp_view cursor, lp_buf *plan, lp_error *err) {
    lp_view command;
    if (!lp_take_sized(&cursor, &command) || !lp_take_varint(&cursor, &split->base_version) ||
        !lp_take_varint32(&cursor, &split->part_count))
        return lp_split_unreadable(split, err);
    if (!lp_view_is(command, split->command))
        return lp_fail(err, LP_E_BAD_REQUEST, "run %s was planned by 'lakepoint %.*s'",
                       lp_run_id_of(split->target.run).text, LP_SHOW(command));
    if (plan)
        lp_put_view(plan, cursor);
    return true;
}

bool lp_split_open(lp_split *split, const char *run_id, lp_buf *plan, lp_error *err) {
    if (!parse_run_id(run_id, &split->target.run))
        return lp_fail(err, LP_E_BAD_REQUEST, "--run takes the id that --plan printed, not '%s'", run_id);
    lp_buf contents = {0};
    bool ok = get_paper(split, PLAN, &contents, err) && unpack_plan(split, lp_buf_view(&contents), plan, err);
    if (!ok && err->code == LP_E_NOT_FOUND)
        lp_error_set(err, LP_E_NOT_FOUND,
                     "%s has no run %s; it was never planned there, or gc has cleared it",
                     lp_store_url(lp_index_store(split->target.index)), run_id);
    lp_buf_free(&contents);
    return ok;
}

bool lp_split_has_receipt(const lp_split *split, uint64_t part, bool *out, lp_error *err) {
    if (part >= split->part_count)
        return lp_fail(err, LP_E_BAD_REQUEST, "--part must be from 0 to %u for this run",
                       split->part_count - 1);
    *out = get_paper(split, RECEIPT(part), NULL, err);
    return *out || err->code == LP_E_NOT_FOUND;
}

bool lp_split_put_receipt(const lp_split *split, uint32_t part, lp_view receipt, lp_error *err) {
    return put_paper(split, RECEIPT(part), receipt, err);
}

typedef struct {
    const lp_split *split;
    lp_buf *receipts; /* empty where missing */
} collecting;

static bool collect_receipt(void *context, size_t part, unsigned worker, lp_error *err) {
    (void)worker;
    const collecting *all = context;
    return get_paper(all->split, RECEIPT(part), &all->receipts[part], err) || err->code == LP_E_NOT_FOUND;
}

static bool check_complete(const collecting *all, lp_error *err) {
    lp_buf names = {0};
    uint32_t missing = 0;
    for (uint32_t part = 0; part < all->split->part_count; part++)
        if (!all->receipts[part].len && missing++ < MISSING_NAMED)
            lp_put_format(&names, "%s%u", names.len ? ", " : "", part);
    if (missing)
        lp_error_set(err, LP_E_NOT_READY,
                     "run %s lacks %u of its %u parts: %s%s; do them with --part, then commit",
                     lp_run_id_of(all->split->target.run).text, missing, all->split->part_count,
                     lp_buf_text(&names), missing > MISSING_NAMED ? ", ..." : "");
    lp_buf_free(&names);
    return !missing;
}

lp_view *lp_split_receipts(const lp_split *split, lp_arena *arena, lp_error *err) {
    collecting all = {split, LP_ARENA_NEW(arena, lp_buf, split->part_count)};
    bool ok = lp_parallel(split->part_count, paper_threads(split), collect_receipt, &all, err) &&
              check_complete(&all, err);
    lp_view *receipts = LP_ARENA_NEW(arena, lp_view, split->part_count);
    for (uint32_t part = 0; part < split->part_count; part++) {
        receipts[part] = lp_arena_copy(arena, lp_buf_view(&all.receipts[part]));
        lp_buf_free(&all.receipts[part]);
    }
    return ok ? receipts : NULL;
}

typedef struct {
    lp_run run;
    uint64_t version;
} commit_search;

static bool pass_others(void *context, const lp_manifest *manifest) {
    commit_search *search = context;
    search->version = lp_same_run(manifest->run, search->run) ? manifest->version : 0;
    return !search->version;
}

bool lp_split_find_commit(const lp_split *split, uint64_t *version, lp_error *err) {
    uint64_t newest;
    commit_search search = {split->target.run};
    bool ok =
        lp_index_newest(split->target.index, split->base_version, &newest, err) &&
        lp_visit_versions(split->target.index, newest, split->base_version + 1, pass_others, &search, err);
    *version = search.version;
    return ok;
}

bool lp_split_lost_to_itself(const lp_split *split, const lp_error *err) {
    uint64_t version;
    lp_error ignored;
    return err->code == LP_E_CONFLICT && lp_split_find_commit(split, &version, &ignored) && version;
}
