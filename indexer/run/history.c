#include "indexer/run/history.h"

#include "common/base/system.h"
#include "indexer/budget.h"

/* Most visits end soon, so the rounds start small. */
enum { FIRST_ROUND = 4, ROUND_GROWTH = 4, LONGEST_ROUND = 64 };

/* A failure counts only if the visit gets that far. */
typedef struct {
    lp_index *index;
    uint64_t version;
    bool ok;
    lp_manifest manifest;
    lp_error error;
    lp_arena arena;
} reading;

static bool read_one(void *context, size_t number, unsigned worker, lp_error *err) {
    (void)worker, (void)err;
    reading *one = (reading *)context + number;
    one->ok = lp_index_read_manifest(one->index, one->version, &one->arena, &one->manifest, &one->error);
    return true;
}

bool lp_visit_versions(lp_index *index, uint64_t newest, uint64_t oldest, lp_manifest_visitor *visit,
                       void *context, lp_error *err) {
    unsigned threads = lp_budget_requests(&LP_DEFAULT_BUDGET, lp_index_store(index));
    reading *round = LP_NEW_ARRAY(reading, LONGEST_ROUND);
    bool ok = true, more = true;
    for (size_t most = FIRST_ROUND; more && newest >= oldest;
         most = LP_MIN(most * ROUND_GROWTH, LONGEST_ROUND)) {
        size_t count = LP_MIN(most, newest - oldest + 1);
        for (size_t i = 0; i < count; i++)
            round[i] = (reading){index, newest--};
        lp_parallel(count, threads, read_one, round, err);
        for (reading *one = round; one < round + count; one++) {
            if (more && !(ok = one->ok))
                *err = one->error;
            more = more && ok && visit(context, &one->manifest);
            lp_arena_free(&one->arena);
        }
    }
    free(round);
    return ok;
}
