/* Whether two values of one type would be stored alike. Zeros of either sign differ; a NaN equals itself.
 * Inline, hashing too, because every cell that is written passes through here several times. */
#pragma once

#include "common/base/hash.h"
#include "common/value/value.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* Two loads that overlap cover a short string sooner than memcmp can be called. */
static inline bool lp_same_bytes(const uint8_t *a, const uint8_t *b, size_t len) {
    if (len > 16)
        return memcmp(a, b, len) == 0;
    if (len >= 8)
        return !((lp_load_u64(a) ^ lp_load_u64(b)) | (lp_load_u64(a + len - 8) ^ lp_load_u64(b + len - 8)));
    if (len >= 4)
        return !((lp_load_u32(a) ^ lp_load_u32(b)) | (lp_load_u32(a + len - 4) ^ lp_load_u32(b + len - 4)));
    return !len || !((a[0] ^ b[0]) | (a[len / 2] ^ b[len / 2]) | (a[len - 1] ^ b[len - 1]));
}

/* Neither is null or nested. */
static inline bool lp_identical(const lp_value *a, const lp_value *b) {
    if (a->tag != b->tag)
        return false;
    if (lp_tag_has_bytes(a->tag))
        return a->len == b->len && lp_same_bytes(a->bytes, b->bytes, a->len);
    return a->u == b->u && (a->tag != LP_V_SECONDS || a->nanos == b->nanos);
}

static inline uint64_t lp_stir(uint64_t hash, uint64_t number) {
    hash = (hash ^ number) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 32;
}

/* The library hashes long strings with the widest vectors that the processor has. */
static inline uint64_t lp_hash_bytes_of(const lp_value *value) {
    return value->len > XXH3_MIDSIZE_MAX ? lp_hash(lp_value_view(*value))
                                         : XXH3_64bits(value->bytes, value->len);
}

/* Adds a value that is not nested to a hash. The result is never stored. */
static inline uint64_t lp_stir_value(uint64_t hash, const lp_value *value) {
    uint64_t number = lp_tag_has_bytes(value->tag) ? lp_hash_bytes_of(value)
                                                   : value->u & -(uint64_t)(value->tag != LP_V_NULL);
    uint64_t rest = (uint64_t)value->tag << 32 | (value->tag == LP_V_SECONDS ? value->nanos : 0);
    return lp_stir(hash + rest * 0xc2b2ae3d27d4eb4f, number);
}
