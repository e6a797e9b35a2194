/* The snappy decoder against libsnappy, and the cuts that it claims to have proved. */
#include "common/base/buf.h"
#include "common/parquet/decode/codec.h"

#include <setjmp.h>
#include <snappy-c.h>

#include <cmocka.h>

enum { STEP = 4096 };

static unsigned seed = 1;

static size_t below(size_t bound) {
    return (size_t)rand_r(&seed) % bound;
}

static void put_literal(lp_buf *out, size_t len) {
    if (len <= 60) {
        lp_put_u8(out, (uint8_t)((len - 1) << 2));
    } else {
        lp_put_u8(out, 63 << 2);
        lp_put_u32(out, (uint32_t)len - 1);
    }
    while (len--)
        lp_put_u8(out, (uint8_t)below(256));
}

static void put_copy(lp_buf *out, size_t len, uint32_t offset) {
    if (len >= 4 && len <= 11 && offset < 2048) {
        lp_put_u8(out, (uint8_t)(1 | (len - 4) << 2 | offset >> 8 << 5));
        lp_put_u8(out, (uint8_t)offset);
        return;
    }
    bool is_far = offset > UINT16_MAX || below(50) == 0;
    lp_put_u8(out, (uint8_t)((is_far ? 3 : 2) | (len - 1) << 2));
    lp_put(out, &offset, is_far ? 4 : 2);
}

/* Elements of every kind at random, which keep to no blocks. Returns the raw size. */
static size_t make_stream(lp_buf *out) {
    lp_buf elements = {0};
    size_t size = 0;
    for (size_t target = 1 + below(120000), len; size < target; size += len) {
        len = 1 + below(below(400) ? (below(3) ? 12 : 64) : 20000);
        if (size == 0 || len > 64 || below(2))
            put_literal(&elements, len);
        else
            put_copy(&elements, len, (uint32_t)(1 + below(below(3000) ? LP_MIN(size, 70) : size)));
    }
    lp_put_varint(out, size);
    lp_put_view(out, lp_buf_view(&elements));
    lp_buf_free(&elements);
    return size;
}

/* On a heap block of the exact size, so that a sanitizer sees a read past it. */
static lp_view exact_copy(const uint8_t *bytes, size_t len) {
    return (lp_view){memcpy(lp_alloc(len), bytes, len), len};
}

static void check_block(lp_view in, const uint8_t *raw, lp_pq_cut from, lp_pq_cut to) {
    size_t size = to.raw - from.raw, stop = below(2) ? size : 1 + below(size);
    lp_view alone = exact_copy(in.data + from.stored, to.stored - from.stored);
    lp_snappy stream = {alone, from.literal, lp_alloc(stop + LP_SNAPPY_SLACK)};
    assert_true(lp_snappy_decode(&stream, stop));
    assert_in_range(stream.produced, stop, stop + 63);
    assert_memory_equal(stream.out, raw + from.raw, stop);
    free(stream.out);
    free((void *)alone.data);
}

/* Returns the count of cuts. */
static size_t check_stream(lp_view in, size_t size) {
    uint8_t *ours = lp_alloc(size + LP_PQ_SLACK), *theirs = lp_alloc(size);
    size_t their_size = size;
    lp_pq_cuts cuts = {STEP};
    bool is_valid =
        snappy_uncompress((const char *)in.data, in.len, (char *)theirs, &their_size) == SNAPPY_OK &&
        their_size == size;
    assert_int_equal(lp_pq_decompress(NULL, LP_PQ_SNAPPY, in, ours, size, &cuts), is_valid);
    size_t count = is_valid ? cuts.found.count : 0;
    if (is_valid)
        assert_memory_equal(ours, theirs, size);
    LP_PUSH(&cuts.found, (lp_pq_cut){(uint32_t)in.len, (uint32_t)size});
    for (size_t i = 0; i < count; i++)
        check_block(in, theirs, cuts.found.items[i], cuts.found.items[i + 1]);
    LP_VEC_FREE(&cuts.found);
    free(ours);
    free(theirs);
    return count;
}

static size_t check_streams(unsigned count, bool damaged) {
    size_t cuts = 0;
    while (count--) {
        lp_buf made = {0};
        size_t size = make_stream(&made);
        if (damaged && below(4))
            made.data[below(made.len)] ^= (uint8_t)(1 << below(8));
        else if (damaged)
            made.len = 1 + below(made.len);
        lp_view in = exact_copy(made.data, made.len);
        cuts += check_stream(in, size);
        free((void *)in.data);
        lp_buf_free(&made);
    }
    return cuts;
}

static void each_block_decodes_alone(void **state) {
    (void)state;
    assert_true(check_streams(200, false) > 200);
}

static void damage_is_judged_as_libsnappy_judges_it(void **state) {
    (void)state;
    check_streams(600, true);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_block_decodes_alone),
        cmocka_unit_test(damage_is_judged_as_libsnappy_judges_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
