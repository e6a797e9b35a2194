#include "common/query/memo.h"

#include "common/base/memory.h"

enum {
    /* Clearing a slot costs little beside this many uses. */
    USES_A_SLOT = 4,
    /* 8 MiB: a larger memo would miss the processor's caches as often as what it stands in for. */
    MOST_VALUES = 1 << 19,
    /* Texts repeat their bits only within a slice, so more slots than this would stay unused. */
    MOST_BORROWING_SLOTS = 4096,
};

void lp_memo_renew(lp_memo *memo, uint32_t width, uint64_t uses) {
    size_t stride = width + 1;
    size_t slot_count =
        LP_MIN(uses / USES_A_SLOT + 1, memo->borrows ? MOST_BORROWING_SLOTS : MOST_VALUES / stride);
    if (!memo->borrows && slot_count <= memo->slot_count + memo->slot_count / 2)
        return;
    free(memo->slots);
    *memo = (lp_memo){LP_NEW_ARRAY(lp_value, slot_count * stride), (uint32_t)slot_count, width};
}
