/* A run plans, carries out its orders, and makes a draft of the next version. A folder may have been caught
 * halfway through a swap of its files, so the run then lists it again and, if files have gone, makes a
 * further draft on top of the first. Only a draft that a listing bears out is committed. */
#include "indexer/update/update.h"

#include "common/base/system.h"
#include "common/base/text.h"
#include "indexer/forget/forget.h"
#include "indexer/run/inventory.h"
#include "indexer/scan/lake_scan.h"
#include "indexer/update/draft.h"

enum { MOST_ATTEMPTS = 4, MOST_DRAFTS = 6, HELD_NAMED = 3 };

typedef struct {
    const lp_update_options *options;
    lp_update_report *report;
    lp_workshop shop;
    lp_settings settings;
    const lp_snapshot *origin, *draft; /* the draft starts as the origin; both may be NULL */
    lp_intern shrunk;                  /* folders that this run has seen lose files */
    bool lost_files;                   /* while the latest draft's were read */
    bool wrote, may_have_committed;
    lp_arena arena;
} update;

static void end_update(update *run) {
    lp_snapshot_release(run->origin);
    lp_snapshot_release(run->draft);
    if (run->shop.lake)
        lp_lake_close(run->shop.lake);
    lp_intern_free(&run->shrunk);
    lp_arena_free(&run->arena);
}

void lp_update_report_free(lp_update_report *report) {
    lp_snapshot_release(report->snapshot);
    lp_buf_free(&report->notes);
    lp_unrest_free(&report->unrest);
}

static void report_version(lp_update_report *report, const lp_snapshot *snapshot) {
    lp_snapshot_release(report->snapshot);
    report->snapshot = snapshot;
}

static update new_update(lp_index *index, const lp_update_options *options, lp_update_report *report) {
    *report = (lp_update_report){.snapshot = report->snapshot,
                                 .findings = LP_NO_FINDINGS,
                                 .notes = report->notes,
                                 .unrest = report->unrest};
    report->notes.len = 0;
    return (update){options, report, .shop = {.target.index = index, .budget = options->budget}};
}

/* Opening the lake */

/* An Iceberg table is the same one whichever of its metadata files, or whatever catalog, leads to it. */
static bool check_same_lake(const update *run, const lp_table *stored, lp_error *err) {
    const lp_lake *lake = run->shop.lake;
    bool is_iceberg = strcmp(stored->lake_kind, lp_lake_kind_name(LP_LAKE_ICEBERG)) == 0;
    if (strcmp(stored->lake, lp_lake_base(lake)) == 0 &&
        (is_iceberg || strcmp(run->settings.location, lp_lake_location(lake)) == 0))
        return true;
    return lp_fail(err, LP_E_BAD_REQUEST, "%s is the index of %s; index %s into another folder",
                   lp_store_url(lp_index_store(run->shop.target.index)), run->settings.location,
                   lp_lake_location(lake));
}

/* An empty text stands for none, which is how a stored list is cleared. */
static void replace_texts(lp_texts *stored, lp_texts given) {
    if (given.count)
        *stored = given.count == 1 && !*given.items[0] ? (lp_texts){0} : given;
}

/* `stored` is NULL for a new index. */
static bool open_lake(update *run, const lp_table *stored, lp_error *err) {
    const lp_update_options *options = run->options;
    const lp_store *folder = lp_index_store(run->shop.target.index);
    lp_settings *settings = &run->settings;
    if (stored && !lp_settings_load(stored, &run->arena, settings, err))
        return false;
    replace_texts(&settings->include, options->include);
    replace_texts(&settings->exclude, options->exclude);
    replace_texts(&settings->allowed, options->allowed);
    settings->writer_zone = options->writer_zone ? options->writer_zone : settings->writer_zone;
    settings->buckets = options->buckets ? options->buckets : settings->buckets;
    if (!(run->shop.lake = lp_settings_open_lake(settings, options->lake, folder, err)) ||
        (stored && !check_same_lake(run, stored, err)))
        return false;
    /* As the lake spells them, which is without any secret. */
    settings->location = lp_lake_location(run->shop.lake);
    settings->allowed = lp_lake_allowed(run->shop.lake);
    return strcmp(settings->location, lp_store_url(folder)) != 0 ||
           lp_fail(err, LP_E_BAD_REQUEST, "the index needs a folder of its own, such as %s/_index",
                   settings->location);
}

/* Planning */

static uint64_t rows_of(const lp_live_files *files) {
    uint64_t rows = 0;
    LP_EACH (live, files)
        rows += live->file->rows;
    return rows;
}

/* A log is believed. A folder that has lost most of its rows may be a mount that failed. */
static bool check_removal(const update *run, const lp_plan *plan, lp_error *err) {
    const lp_changes *changes = &plan->changes;
    if (run->options->allow_mass_removal || lp_has_log(changes->listing) || !run->origin)
        return true;
    size_t vanished = 0;
    LP_EACH (retired, &changes->retired)
        vanished += !lp_listing_find(changes->listing, retired->file->name);
    uint64_t before = run->origin->totals.rows, after = rows_of(&changes->kept);
    for (uint32_t i = 0; i < plan->order.files.count; i++)
        after += plan->order.files.items[i].rows;
    if (!(vanished || run->lost_files) || 2 * after >= before)
        return true;
    return lp_fail(err, LP_E_LIMIT,
                   "%s would keep only %s of its %s rows, as an empty mount or a wrong filter would; if the "
                   "files are meant to go, add --allow-mass-removal",
                   run->settings.location, lp_count_text(after).text, lp_count_text(before).text);
}

static void note_listing(const update *run, const lp_changes *changes) {
    lp_buf *notes = &run->report->notes;
    notes->len = 0;
    lp_put_skipped(notes, changes->listing);
    size_t held = run->report->held_folders = changes->held.keys.count;
    if (!held)
        return;
    lp_put_format(notes, "held %s changing folder%s at the previous files: ", lp_count_text(held).text,
                  held == 1 ? "" : "s");
    for (size_t i = 0; i < LP_MIN(held, HELD_NAMED); i++) {
        lp_view folder = changes->held.keys.items[i];
        lp_put_text(notes, i ? ", " : "");
        lp_put_printable(notes, folder.len ? folder : LP_LITERAL("."));
    }
    lp_put_text(notes, held > HELD_NAMED ? ", ...\n" : "\n");
}

static bool find_changes(const update *run, lp_plan *plan, lp_error *err) {
    if (!lp_changes_find(run->shop.lake, run->draft, run->options->settle_ms, &run->report->unrest,
                         &plan->changes, err))
        return false;
    note_listing(run, &plan->changes);
    return true;
}

static bool complete_plan(const update *run, bool spread, lp_plan *plan, lp_error *err) {
    lp_planner planner = {run->options, run->shop.lake, run->settings, run->draft, spread};
    return lp_plan_make(&planner, plan, err) && check_removal(run, plan, err);
}

/* A list of forgotten keys for an index that exists is a commit of its own. */
static bool import_forgotten(const update *run, lp_error *err) {
    const char *list = run->options->forgotten_list;
    lp_index *index = run->shop.target.index;
    uint64_t version = 0;
    lp_forget_report ignored;
    if (list && !lp_index_newest(index, 0, &version, err))
        return false;
    return !version || lp_forget_listed(index, list, &ignored, err);
}

static bool plan_first_draft(update *run, bool spread, lp_plan *plan, lp_error *err) {
    lp_target *target = &run->shop.target;
    if (!import_forgotten(run, err) || !lp_begin_run(target, run->report->snapshot, true, &run->origin, err))
        return false;
    if (!run->origin && !run->options->columns.key.count)
        return lp_fail(
            err, LP_E_BAD_REQUEST,
            "there is no index at %s yet, so --key must name the key column; or did you swap LAKE and INDEX?",
            lp_store_url(lp_index_store(target->index)));
    run->draft = run->origin ? lp_snapshot_retain(run->origin) : NULL;
    report_version(run->report, run->origin ? lp_snapshot_retain(run->origin) : NULL);
    return open_lake(run, run->origin ? &run->origin->table : NULL, err) && find_changes(run, plan, err) &&
           complete_plan(run, spread, plan, err) &&
           (lp_plan_is_empty(plan) || lp_store_check_create(lp_index_store(target->index), err));
}

/* Drafting */

static void note_drafted_files(update *run) {
    run->report->files_read = run->report->bytes_read = 0;
    for (uint32_t place = 0; place < run->draft->segment_count; place++) {
        const lp_segment *segment = &run->draft->segments[place];
        for (uint32_t i = 0; i < segment->file_count && !run->draft->manifest.segments.items[place].added;
             i++) {
            if (!lp_segment_is_live(segment, i)) {
                lp_intern_add(&run->shrunk, lp_folder_of(segment->files[i].name));
                continue;
            }
            run->report->files_read++;
            run->report->bytes_read += segment->files[i].size;
        }
    }
}

static bool make_draft(update *run, const lp_plan *plan, const lp_receipt *receipts, size_t count,
                       lp_error *err) {
    lp_findings *findings = &run->report->findings;
    findings->lost_files = 0;
    const lp_snapshot *draft = lp_draft_make(&run->shop, run->draft, plan, receipts, count, findings, err);
    if (!draft)
        return false;
    LP_EACH (retired, &plan->changes.retired)
        lp_intern_add(&run->shrunk, lp_folder_of(retired->file->name));
    lp_snapshot_release(run->draft);
    run->draft = draft;
    run->lost_files = findings->lost_files;
    note_drafted_files(run);
    return lp_settings_load(&draft->table, &run->arena, &run->settings, err);
}

static bool carry_out_here(update *run, lp_plan *plan, lp_error *err) {
    lp_receipt receipt;
    run->wrote = true;
    return lp_carry_out(&run->shop, &plan->order, plan->changes.listing, &plan->arena, &receipt, err) &&
           make_draft(run, plan, &receipt, 1, err);
}

static bool has_shrunk(const update *run, lp_view folder) {
    uint32_t number;
    return lp_intern_find(&run->shrunk, folder, &number);
}

/* The name of a file that shows the draft to be of a folder in mid-swap, or NULL. Files that were merely
 * appended can wait for the next run. */
static const char *sign_of_swap(const update *run, const lp_changes *changes) {
    if (changes->retired.count)
        return changes->retired.items->file->name;
    LP_EACH (added, &changes->added)
        if (has_shrunk(run, lp_folder_of((*added)->name)))
            return (*added)->name;
    return NULL;
}

static bool still_changing(const update *run, lp_view name, lp_error *err) {
    return lp_fail(
        err, LP_E_NOT_READY,
        "%s keeps replacing files (at '%.*s'), so nothing was committed; try again when it is quiet%s",
        run->settings.location, LP_SHOW(name), run->options->settle_ms ? "" : ", or use --settle");
}

static bool draft_again(update *run, unsigned drafts, lp_plan *plan, bool *done, lp_error *err) {
    if (!find_changes(run, plan, err))
        return false;
    LP_EACH (folder, &plan->changes.held.keys)
        if (has_shrunk(run, *folder))
            return still_changing(run, *folder, err);
    const char *sign = sign_of_swap(run, &plan->changes);
    *done = !sign && !run->lost_files;
    if (*done)
        return true;
    if (drafts == MOST_DRAFTS)
        return still_changing(run, lp_view_of(sign ? sign : ""), err);
    return complete_plan(run, false, plan, err) && carry_out_here(run, plan, err);
}

/* A settled listing has been borne out already. */
static bool bear_out(update *run, lp_error *err) {
    bool ok = true, done = lp_table_has_log(&run->draft->table);
    for (unsigned drafts = 1; ok && !done && (run->lost_files || !run->options->settle_ms); drafts++) {
        lp_plan plan = {0};
        ok = draft_again(run, drafts, &plan, &done, err);
        lp_plan_free(&plan);
    }
    return ok;
}

static bool publish(update *run, lp_error *err) {
    if (!bear_out(run, err))
        return false;
    const lp_snapshot *published = lp_draft_publish(run->shop.target, run->origin, run->draft, err);
    run->may_have_committed = published || (err->code != LP_E_CONFLICT && err->code != LP_E_DEADLINE);
    if (!published)
        return false;
    lp_update_report *report = run->report;
    report->files_retired =
        (run->origin ? run->origin->totals.files : 0) + report->files_read - published->totals.files;
    report->committed = true;
    report_version(report, published);
    return true;
}

/* In one process */

static bool attempt_update(update *run, bool *worth_repeating, lp_error *err) {
    lp_plan plan = {0};
    bool ok = plan_first_draft(run, false, &plan, err), empty = ok && lp_plan_is_empty(&plan);
    ok = ok && (empty || carry_out_here(run, &plan, err));
    lp_plan_free(&plan);
    bool drafted = ok && !empty;
    ok = ok && (empty || publish(run, err));
    if (!ok && run->wrote && !run->may_have_committed)
        lp_discard_run(run->shop.target);
    *worth_repeating = !ok && (err->code == LP_E_STALE_INDEX || (drafted && err->code == LP_E_CONFLICT));
    return ok;
}

bool lp_update(lp_index *index, const lp_update_options *options, lp_update_report *report, lp_error *err) {
    bool ok = false, repeat = true;
    for (unsigned attempt = 0; repeat && attempt < MOST_ATTEMPTS; attempt++) {
        update run = new_update(index, options, report);
        ok = attempt_update(&run, &repeat, err);
        end_update(&run);
    }
    return ok;
}

/* Split across machines. The stored plan is its order without the files, then the places to retire. */

static void pack_order(void *orders, uint32_t part, lp_buf *out) {
    lp_order_pack(out, (const lp_order *)orders + part);
}

static bool store_plan(const update *run, lp_plan *plan, uint32_t most_parts, lp_split *split,
                       lp_error *err) {
    *split = (lp_split){run->shop.target, "index", run->origin ? run->origin->manifest.version : 0};
    lp_order *orders = lp_plan_divide(plan, most_parts, &split->part_count);
    lp_order order = plan->order;
    order.files = (lp_files){0};
    lp_buf packed = {0};
    lp_order_pack(&packed, &order);
    LP_EACH (retired, &plan->changes.retired) {
        lp_put_varint(&packed, retired->segment);
        lp_put_varint(&packed, retired->ordinal);
    }
    bool ok = lp_split_put_orders(split, pack_order, orders, err) &&
              lp_split_put_plan(split, lp_buf_view(&packed), err);
    lp_buf_free(&packed);
    return ok;
}

static bool unpack_plan(lp_view cursor, const lp_snapshot *base, lp_plan *plan) {
    bool ok = lp_order_unpack(&cursor, &plan->arena, &plan->order);
    plan->order.files = (lp_files){0};
    while (ok && cursor.len) {
        lp_live_file retired;
        if (!base || !lp_take_varint32(&cursor, &retired.segment) ||
            !lp_take_varint32(&cursor, &retired.ordinal) || retired.segment >= base->segment_count ||
            retired.ordinal >= base->segments[retired.segment].file_count)
            return false;
        retired.file = &base->segments[retired.segment].files[retired.ordinal];
        LP_PUSH(&plan->changes.retired, retired);
    }
    return ok;
}

bool lp_update_plan(lp_index *index, const lp_update_options *options, uint32_t most_parts, lp_split *out,
                    lp_update_report *report, lp_error *err) {
    update run = new_update(index, options, report);
    lp_plan plan = {0};
    *out = (lp_split){0};
    bool ok = plan_first_draft(&run, true, &plan, err) &&
              (lp_plan_is_empty(&plan) || store_plan(&run, &plan, most_parts, out, err));
    lp_plan_free(&plan);
    end_update(&run);
    return ok;
}

static bool do_part(update *run, const lp_split *split, uint32_t part, lp_buf *paper, lp_error *err) {
    lp_order order;
    if (!lp_split_get_order(split, part, paper, err))
        return false;
    lp_view cursor = lp_buf_view(paper);
    if (!lp_order_unpack(&cursor, &run->arena, &order))
        return lp_split_unreadable(split, err);
    run->shop.target = split->target;
    lp_lake_listing *listing = NULL;
    if (!open_lake(run, &order.table, err) ||
        (*order.pin && !(listing = lp_lake_list_at(run->shop.lake, order.pin, err))))
        return false;
    lp_receipt receipt;
    bool ok = lp_carry_out(&run->shop, &order, listing, &run->arena, &receipt, err);
    if (listing)
        lp_listing_free(listing);
    if (!ok)
        return false;
    paper->len = 0;
    lp_receipt_pack(paper, &receipt);
    return lp_split_put_receipt(split, part, lp_buf_view(paper), err);
}

bool lp_update_part(lp_index *index, const lp_update_options *options, const char *run_id, uint64_t part,
                    lp_error *err) {
    update run = new_update(index, options, &(lp_update_report){0});
    lp_split split = {.target.index = index, .command = "index"};
    lp_buf paper = {0};
    bool done, ok = lp_split_open(&split, run_id, NULL, err) &&
                    lp_split_has_receipt(&split, part, &done, err) &&
                    (done || do_part(&run, &split, (uint32_t)part, &paper, err));
    lp_buf_free(&paper);
    end_update(&run);
    return ok;
}

static bool draft_from_parts(update *run, const lp_split *split, lp_view stored_plan, lp_plan *plan,
                             lp_error *err) {
    run->shop.target = split->target;
    const lp_view *papers = lp_split_receipts(split, &plan->arena, err);
    if (!papers || (split->base_version &&
                    !(run->origin = lp_load_version(split->target.index, split->base_version, err))))
        return false;
    run->draft = run->origin ? lp_snapshot_retain(run->origin) : NULL;
    lp_receipt *receipts = LP_ARENA_NEW(&plan->arena, lp_receipt, split->part_count);
    bool readable = unpack_plan(stored_plan, run->origin, plan);
    for (uint32_t part = 0; readable && part < split->part_count; part++)
        readable =
            lp_receipt_unpack(&(lp_view){papers[part].data, papers[part].len}, &plan->arena, &receipts[part]);
    return (readable || lp_split_unreadable(split, err)) && open_lake(run, &plan->order.table, err) &&
           make_draft(run, plan, receipts, split->part_count, err);
}

bool lp_update_commit(lp_index *index, const lp_update_options *options, const char *run_id,
                      lp_update_report *report, lp_error *err) {
    update run = new_update(index, options, report);
    lp_split split = {.target.index = index, .command = "index"};
    lp_buf paper = {0};
    lp_plan plan = {0};
    uint64_t version = 0;
    bool ok = lp_split_open(&split, run_id, &paper, err) && lp_split_find_commit(&split, &version, err);
    if (ok && !version &&
        !(draft_from_parts(&run, &split, lp_buf_view(&paper), &plan, err) && publish(&run, err)))
        ok = lp_split_lost_to_itself(&split, err);
    if (ok && !report->committed) {
        report_version(report, lp_index_load_newest(index, NULL, err));
        ok = report->snapshot;
    }
    lp_plan_free(&plan);
    lp_buf_free(&paper);
    end_update(&run);
    return ok;
}
