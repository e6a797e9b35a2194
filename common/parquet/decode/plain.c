#include "common/parquet/decode/plain.h"

#include "common/base/calendar.h"
#include "common/base/text.h"

/* Each conversion is a loop of its own, with its constants known. */
#define CONVERT(stored_type, expression) \
    for (size_t i = 0; i < count; i++) { \
        stored_type stored; \
        memcpy(&stored, bytes + i * sizeof stored, sizeof stored); \
        out[i] = (expression); \
    }

static int64_t ticks_per_second(const lp_type *type) {
    return type->scale == 3 ? 1000 : type->scale == 6 ? 1000000 : 1000000000;
}

static void convert_int32(const lp_type *type, const uint8_t *bytes, size_t count, lp_value *out) {
    unsigned unused_bits = type->kind == LP_INT ? 32u - type->bits : 0;
    if (type->kind == LP_DATE)
        CONVERT(int32_t, lp_seconds((int64_t)stored * LP_DAY_SECONDS, 0))
    else if (type->kind == LP_TIME || type->kind == LP_TIMESTAMP)
        CONVERT(int32_t, lp_ticks(stored, ticks_per_second(type)))
    else if (type->is_unsigned)
        CONVERT(uint32_t, lp_int(stored << unused_bits >> unused_bits))
    else
        CONVERT(uint32_t, lp_int((int32_t)(stored << unused_bits) >> unused_bits))
}

static void convert_int64(const lp_type *type, const uint8_t *bytes, size_t count, lp_value *out) {
    if (type->is_unsigned)
        CONVERT(uint64_t, lp_uint(stored))
    else if (type->kind == LP_INT || type->kind == LP_DECIMAL)
        CONVERT(int64_t, lp_int(stored))
    else if (type->scale == 3)
        CONVERT(int64_t, lp_ticks(stored, 1000))
    else if (type->scale == 6)
        CONVERT(int64_t, lp_ticks(stored, 1000000))
    else
        CONVERT(int64_t, lp_ticks(stored, 1000000000))
}

typedef struct __attribute__((packed)) {
    int64_t nanos;
    int32_t julian_day;
} int96;

/* Spark lets its 64-bit microseconds wrap as it writes the most distant dates, and this wraps them back. */
static lp_value from_int96(int96 stored) {
    lp_value time = lp_ticks(stored.nanos, 1000000000);
    int64_t seconds = ((int64_t)stored.julian_day - LP_PQ_JULIAN_EPOCH) * LP_DAY_SECONDS + time.i;
    lp_value value = lp_ticks((int64_t)((uint64_t)seconds * 1000000 + time.nanos / 1000), 1000000);
    value.nanos += time.nanos % 1000;
    return value;
}

static bool convert_arrays(const lp_pq_leaf *leaf, const uint8_t *bytes, size_t count, lp_value *out) {
    for (size_t i = 0; i < count; i++) {
        lp_view stored = {bytes + i * leaf->width, leaf->width};
        if (leaf->type.kind != LP_DECIMAL)
            out[i] = lp_bytes(stored);
        else if (!lp_value_from_big_endian(stored, &out[i]))
            return false;
    }
    return true;
}

bool lp_pq_convert_fixed(const lp_pq_leaf *leaf, const uint8_t *bytes, size_t count, lp_value *out) {
    if (leaf->type.kind == LP_NOTHING)
        memset(out, 0, count * sizeof *out);
    else if (leaf->physical == LP_PQ_INT32)
        convert_int32(&leaf->type, bytes, count, out);
    else if (leaf->physical == LP_PQ_INT64)
        convert_int64(&leaf->type, bytes, count, out);
    else if (leaf->physical == LP_PQ_INT96)
        CONVERT(int96, from_int96(stored))
    else if (leaf->physical == LP_PQ_FLOAT)
        CONVERT(float, lp_float(stored))
    else if (leaf->physical == LP_PQ_DOUBLE)
        CONVERT(double, lp_float(stored))
    else if (leaf->type.kind == LP_FLOAT)
        CONVERT(uint16_t, lp_float(lp_half_to_double(stored)))
    else
        return convert_arrays(leaf, bytes, count, out);
    return true;
}
