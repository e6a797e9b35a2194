#include "common/parquet/write/bounds.h"

#include "common/parquet/write/plain.h"

#include <math.h>

/* Bytes under an annotation, such as an interval's or a geometry's, do not order as bytes do. */
static bool has_order(const lp_pq_leaf *leaf) {
    if (leaf->type.kind == LP_BINARY)
        return leaf->element->converted == LP_PQ_CONVERTED_NONE && leaf->element->logical.len == 0;
    return leaf->physical != LP_PQ_INT96;
}

/* Most strings differ within a word or two, sooner than memcmp can be called. */
static inline bool bytes_are_less(lp_view a, lp_view b) {
    size_t at = 0;
    for (size_t shared = LP_MIN(LP_MIN(a.len, b.len), LP_MAX_BOUND_BYTES); at + 8 <= shared; at += 8)
        if (lp_load_u64(a.data + at) != lp_load_u64(b.data + at))
            return __builtin_bswap64(lp_load_u64(a.data + at)) < __builtin_bswap64(lp_load_u64(b.data + at));
    return lp_view_compare(lp_view_from(a, at), lp_view_from(b, at)) < 0;
}

static inline bool is_less(const lp_value *a, const lp_value *b) {
    if (a->tag == LP_V_BYTES)
        return bytes_are_less(lp_value_view(*a), lp_value_view(*b));
    if (a->tag == LP_V_SECONDS)
        return a->i < b->i || (a->i == b->i && a->nanos < b->nanos);
    return lp_value_compare(*a, *b) < 0;
}

typedef struct {
    lp_value min, max;
} extremes;

static extremes extremes_of(const lp_value *values, size_t count) {
    const lp_value *min = values, *max = values;
    for (const lp_value *value = values + 1; value < values + count; value++)
        if (is_less(value, min))
            min = value;
        else if (is_less(max, value))
            max = value;
    return (extremes){*min, *max};
}

/* Booleans too. */
static extremes extreme_integers(const lp_value *values, size_t count) {
    extremes found = {values[0], values[0]};
    for (size_t i = 1; i < count; i++) {
        found.min.i = LP_MIN(found.min.i, values[i].i);
        found.max.i = LP_MAX(found.max.i, values[i].i);
    }
    return found;
}

/* Both are null where there is a NaN. */
static extremes extreme_floats(const lp_value *values, size_t count) {
    double min = values[0].f, max = min;
    for (size_t i = 0; i < count; i++) {
        if (isnan(values[i].f))
            return (extremes){0};
        min = LP_MIN(min, values[i].f);
        max = LP_MAX(max, values[i].f);
    }
    return (extremes){lp_float(min), lp_float(max)};
}

/* PLAIN, but for the length before a byte array. */
static lp_pq_bound exact_bound(const lp_pq_leaf *leaf, lp_value value, lp_arena *arena) {
    lp_buf plain = {0};
    lp_pq_bound bound = {.exact = true};
    size_t skipped = leaf->physical == LP_PQ_BYTE_ARRAY ? sizeof(uint32_t) : 0;
    if (lp_put_plain(&plain, leaf, &value, 1) && plain.len - skipped <= LP_MAX_BOUND_BYTES)
        bound.bytes = lp_view_from(lp_arena_copy(arena, lp_buf_view(&plain)), skipped);
    lp_buf_free(&plain);
    return bound;
}

/* A prefix, cut between characters, is a lower bound. */
static lp_pq_bound bound_below(lp_view bytes, lp_arena *arena) {
    size_t len = LP_MAX_BOUND_BYTES;
    while (len > 1 && (bytes.data[len] & 0xc0) == 0x80)
        len--;
    return (lp_pq_bound){.bytes = lp_arena_copy(arena, (lp_view){bytes.data, len})};
}

/* A prefix whose last byte is raised is an upper bound. Raising only ASCII keeps text valid. */
static lp_pq_bound bound_above(lp_view bytes, bool is_text, lp_arena *arena) {
    size_t len = LP_MAX_BOUND_BYTES;
    while (len && bytes.data[len - 1] >= (is_text ? 0x7f : 0xff))
        len--;
    if (len == 0)
        return (lp_pq_bound){0};
    uint8_t *prefix = memcpy(lp_arena_alloc(arena, len), bytes.data, len);
    prefix[len - 1]++;
    return (lp_pq_bound){.bytes = {prefix, len}};
}

static lp_pq_bound bound_of(const lp_pq_leaf *leaf, lp_value value, bool upper, lp_arena *arena) {
    if (value.tag == LP_V_FLOAT && value.f == 0)
        value.f = upper ? 0.0 : -0.0;
    if (value.tag != LP_V_BYTES || value.len <= LP_MAX_BOUND_BYTES || leaf->physical != LP_PQ_BYTE_ARRAY)
        return exact_bound(leaf, value, arena);
    return upper ? bound_above(lp_value_view(value), leaf->type.kind == LP_STRING, arena)
                 : bound_below(lp_value_view(value), arena);
}

lp_pq_bounds lp_pq_bounds_of(const lp_pq_leaf *leaf, const lp_value *values, size_t count, lp_arena *arena) {
    if (count == 0 || !has_order(leaf))
        return (lp_pq_bounds){0};
    const lp_type *type = &leaf->type;
    bool is_small =
        type->kind == LP_BOOL || (type->kind == LP_INT && !(type->is_unsigned && type->bits == 64));
    extremes found = type->kind == LP_FLOAT ? extreme_floats(values, count)
                     : is_small             ? extreme_integers(values, count)
                                            : extremes_of(values, count);
    if (found.min.tag == LP_V_NULL)
        return (lp_pq_bounds){0};
    lp_pq_bounds bounds = {bound_of(leaf, found.min, false, arena), bound_of(leaf, found.max, true, arena)};
    return bounds.min.bytes.data && bounds.max.bytes.data ? bounds : (lp_pq_bounds){0};
}
