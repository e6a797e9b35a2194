#include "common/query/slice.h"

#include "common/base/cache.h"

enum { LONG_BYTES = 128, MANY_VALUES = 256, SLOT_BITS = 8 };

/* The latest texts, by a hash of their address. It may miss a repeat, which costs only a copy. */
typedef struct {
    uint32_t least_len; /* shorter ones are not worth the search */
    bool started;
    uint32_t latest[1 << SLOT_BITS];
} repeats;

/* Most slices are short and have no long value, and never pay for clearing the slots. */
static void start_repeats(repeats *seen, uint32_t count) {
    seen->least_len = count < MANY_VALUES ? LONG_BYTES : 0;
    seen->started = false;
}

/* An earlier value with the very same bytes as this one, or else `at`. */
static inline uint32_t find_original(repeats *seen, const lp_value *values, uint32_t at) {
    if (values[at].tag != LP_V_BYTES || values[at].len < seen->least_len)
        return at;
    if (!seen->started)
        *seen = (repeats){seen->least_len, .started = true};
    uint32_t *slot = &seen->latest[values[at].u * 0x9e3779b97f4a7c15 >> (64 - SLOT_BITS)];
    lp_value earlier = values[*slot];
    if (earlier.tag != LP_V_BYTES || earlier.bytes != values[at].bytes || earlier.len != values[at].len)
        *slot = at;
    return *slot;
}

size_t lp_slice_size(const lp_value *values, uint32_t count) {
    repeats seen;
    start_repeats(&seen, count);
    size_t size = count * sizeof *values;
    for (uint32_t at = 0; at < count; at++)
        if (lp_value_borrows(values[at]) && find_original(&seen, values, at) == at)
            size += lp_value_extent(values[at]);
    return size;
}

const lp_value *lp_slice_new(const lp_value *values, uint32_t count, size_t size) {
    repeats seen;
    start_repeats(&seen, count);
    lp_value *slice = memcpy(lp_item_new(size, NULL), values, count * sizeof *values);
    uint8_t *space = (uint8_t *)(slice + count);
    for (uint32_t at = 0; at < count; at++) {
        if (!lp_value_borrows(values[at]))
            continue;
        uint32_t original = find_original(&seen, values, at);
        slice[at] = original == at ? lp_value_copy_to(values[at], &space) : slice[original];
    }
    return slice;
}
