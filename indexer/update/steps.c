/* An update that is split across machines. The stored plan is its order without the files, then the places
 * to retire. */
#include "indexer/update/attempt.h"
#include "indexer/update/update.h"

static void pack_order(void *orders, uint32_t part, lp_buf *out) {
    lp_order_pack(out, (const lp_order *)orders + part);
}

static bool store_plan(const lp_attempt *run, lp_plan *plan, uint32_t most_parts, lp_split *split,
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
    lp_attempt run = lp_attempt_new(index, options, report);
    lp_plan plan = {0};
    *out = (lp_split){0};
    bool ok = lp_attempt_plan(&run, true, &plan, err) &&
              (lp_plan_is_empty(&plan) || store_plan(&run, &plan, most_parts, out, err));
    lp_plan_free(&plan);
    lp_attempt_end(&run);
    return ok;
}

static bool do_part(lp_attempt *run, const lp_split *split, uint32_t part, lp_buf *paper, lp_error *err) {
    lp_order order;
    if (!lp_split_get_order(split, part, paper, err))
        return false;
    lp_view cursor = lp_buf_view(paper);
    if (!lp_order_unpack(&cursor, &run->arena, &order))
        return lp_split_unreadable(split, err);
    run->shop.target = split->target;
    lp_lake_listing *listing = NULL;
    if (!lp_attempt_open_lake(run, &order.table, err) ||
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
    lp_attempt run = lp_attempt_new(index, options, &(lp_update_report){0});
    lp_split split = {.target.index = index, .command = "index"};
    lp_buf paper = {0};
    bool done, ok = lp_split_open(&split, run_id, NULL, err) &&
                    lp_split_has_receipt(&split, part, &done, err) &&
                    (done || do_part(&run, &split, (uint32_t)part, &paper, err));
    lp_buf_free(&paper);
    lp_attempt_end(&run);
    return ok;
}

static bool draft_from_parts(lp_attempt *run, const lp_split *split, lp_view stored_plan, lp_plan *plan,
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
    return (readable || lp_split_unreadable(split, err)) &&
           lp_attempt_open_lake(run, &plan->order.table, err) &&
           lp_attempt_draft(run, plan, receipts, split->part_count, err);
}

bool lp_update_commit(lp_index *index, const lp_update_options *options, const char *run_id,
                      lp_update_report *report, lp_error *err) {
    lp_attempt run = lp_attempt_new(index, options, report);
    lp_split split = {.target.index = index, .command = "index"};
    lp_buf paper = {0};
    lp_plan plan = {0};
    uint64_t version = 0;
    bool ok = lp_split_open(&split, run_id, &paper, err) && lp_split_find_commit(&split, &version, err);
    if (ok && !version &&
        !(draft_from_parts(&run, &split, lp_buf_view(&paper), &plan, err) && lp_attempt_publish(&run, err)))
        ok = lp_split_lost_to_itself(&split, err);
    if (ok && !report->committed) {
        lp_report_version(report, lp_index_load_newest(index, NULL, err));
        ok = report->snapshot;
    }
    lp_plan_free(&plan);
    lp_buf_free(&paper);
    lp_attempt_end(&run);
    return ok;
}
