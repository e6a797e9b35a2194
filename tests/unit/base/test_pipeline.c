#include "common/base/pipeline.h"
#include "tests/unit/testing.h"

#include <sched.h>

enum { ITEMS = 200, MOST_THREADS = 5 };

typedef enum { TAKE, WORK, DELIVER, NOWHERE } stage;

typedef struct {
    stage fails_in; /* for every item from `fails_from` on */
    unsigned fails_from;
    unsigned taken, delivered;
    unsigned slots[MOST_THREADS];
    bool out_of_order;
} stream;

static bool passes(const stream *s, stage at, unsigned slot, lp_error *err) {
    return at != s->fails_in || s->slots[slot] < s->fails_from ||
           lp_fail(err, LP_E_LIMIT, "item %u", s->slots[slot]);
}

static bool take(void *context, unsigned slot, bool *found, lp_error *err) {
    stream *s = context;
    s->slots[slot] = s->taken++;
    *found = s->slots[slot] < ITEMS;
    return passes(s, TAKE, slot, err);
}

static bool work(void *context, unsigned slot, lp_error *err) {
    sched_yield();
    return passes(context, WORK, slot, err);
}

static bool deliver(void *context, unsigned slot, lp_error *err) {
    stream *s = context;
    if (!passes(s, DELIVER, slot, err))
        return false;
    s->out_of_order |= s->slots[slot] != s->delivered++;
    return true;
}

static void items_come_in_order_up_to_the_first_that_fails(void **state) {
    (void)state;
    for (unsigned threads = 1; threads <= MOST_THREADS; threads += 2) {
        for (stage fails_in = TAKE; fails_in <= NOWHERE; fails_in++) {
            stream s = {fails_in, 37};
            lp_error err;
            bool ok = lp_pipeline(&(lp_stages){take, work, deliver}, &s, threads, &err);
            assert_int_equal(ok, fails_in == NOWHERE);
            assert_int_equal(s.delivered, ok ? ITEMS : s.fails_from);
            assert_false(s.out_of_order);
            if (!ok)
                assert_string_equal(err.message, "item 37");
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(items_come_in_order_up_to_the_first_that_fails)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
