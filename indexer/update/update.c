/* An update in one process. */
#include "indexer/update/update.h"

#include "indexer/run/inventory.h"
#include "indexer/update/attempt.h"

enum { MOST_ATTEMPTS = 4 };

void lp_update_report_free(lp_update_report *report) {
    lp_snapshot_release(report->snapshot);
    lp_buf_free(&report->notes);
    lp_unrest_free(&report->unrest);
}

static bool attempt_update(lp_attempt *run, bool *worth_repeating, lp_error *err) {
    lp_plan plan = {0};
    bool ok = lp_attempt_plan(run, false, &plan, err), empty = ok && lp_plan_is_empty(&plan);
    ok = ok && (empty || lp_attempt_carry_out(run, &plan, err));
    lp_plan_free(&plan);
    bool drafted = ok && !empty;
    ok = ok && (empty || lp_attempt_publish(run, err));
    if (!ok && run->wrote && !run->may_have_committed)
        lp_discard_run(run->shop.target);
    *worth_repeating = !ok && (err->code == LP_E_STALE_INDEX || (drafted && err->code == LP_E_CONFLICT));
    return ok;
}

bool lp_update(lp_index *index, const lp_update_options *options, lp_update_report *report, lp_error *err) {
    bool ok = false, repeat = true;
    for (unsigned attempt = 0; repeat && attempt < MOST_ATTEMPTS; attempt++) {
        lp_attempt run = lp_attempt_new(index, options, report);
        ok = attempt_update(&run, &repeat, err);
        lp_attempt_end(&run);
    }
    return ok;
}
