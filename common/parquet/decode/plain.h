/* From a value's physical form to the lp_value that its leaf's type makes of it. Values borrow the bytes. */
#pragma once

#include "common/parquet/schema.h"

/* `count` values of the leaf's width, end to end. False for a decimal that is too long. */
bool lp_pq_convert_fixed(const lp_pq_leaf *leaf, const uint8_t *bytes, size_t count, lp_value *out);

/* A BYTE_ARRAY without its length, or a FIXED_LEN_BYTE_ARRAY. */
static inline bool lp_pq_convert_bytes(const lp_pq_leaf *leaf, lp_view bytes, lp_value *out) {
    if (leaf->width)
        return bytes.len == leaf->width && lp_pq_convert_fixed(leaf, bytes.data, 1, out);
    if (leaf->type.kind == LP_DECIMAL)
        return lp_value_from_big_endian(bytes, out);
    *out = leaf->type.kind == LP_NOTHING ? (lp_value){0} : lp_bytes(bytes);
    return true;
}

static inline bool lp_pq_leaf_borrows(const lp_pq_leaf *leaf) {
    return leaf->physical == LP_PQ_BYTE_ARRAY || leaf->physical == LP_PQ_FIXED_LEN_BYTE_ARRAY;
}
