#include "common/value/figures.h"

#include "common/value/pack.h"

#include <math.h>

/* Neumaier's summation: `real_error` gathers what each addition rounds away. */
static void add_real(lp_tally *tally, double number) {
    double sum = tally->real + number;
    if (isfinite(sum))
        tally->real_error +=
            fabs(tally->real) >= fabs(number) ? tally->real - sum + number : number - sum + tally->real;
    tally->real = sum;
}

static void add_to_sum(lp_tally *tally, lp_value value) {
    int64_t sum;
    if (value.tag == LP_V_INT && !__builtin_add_overflow(tally->small, value.i, &sum)) {
        tally->small = sum;
        tally->sum_tag = LP_V_INT;
    } else if (lp_value_is_integer(value)) {
        lp_wide addend = lp_wide_of(value);
        lp_wide_add(&tally->large, &addend);
        tally->sum_tag = LP_V_INT;
    } else if (value.tag == LP_V_FLOAT) {
        add_real(tally, value.f);
        tally->sum_tag = LP_V_FLOAT;
    }
}

void lp_tally_merge(lp_tally *tally, const lp_figures *figures) {
    if (!figures->count)
        return;
    if (!tally->count || lp_value_compare(figures->min, tally->min) < 0)
        tally->min = figures->min;
    if (!tally->count || lp_value_compare(figures->max, tally->max) > 0)
        tally->max = figures->max;
    tally->count += figures->count;
    add_to_sum(tally, figures->sum);
}

/* Takes values for as long as they are integers whose sum fits in 64 bits, and returns how many. */
static size_t add_small_integers(lp_tally *tally, const lp_value *values, size_t count) {
    int64_t sum = 0, next, min = INT64_MAX, max = INT64_MIN;
    size_t taken = 0;
    for (; taken < count && values[taken].tag == LP_V_INT &&
           !__builtin_add_overflow(sum, values[taken].i, &next);
         taken++) {
        sum = next;
        min = LP_MIN(min, values[taken].i);
        max = LP_MAX(max, values[taken].i);
    }
    if (taken)
        lp_tally_merge(tally, &(lp_figures){taken, lp_int(sum), lp_int(min), lp_int(max)});
    return taken;
}

void lp_tally_add_all(lp_tally *tally, const lp_value *values, size_t count) {
    for (size_t at = add_small_integers(tally, values, count); at < count; at++)
        lp_tally_add(tally, values[at]);
}

lp_figures lp_tally_figures(const lp_tally *tally, lp_arena *arena) {
    lp_figures figures = {.count = tally->count, .min = tally->min, .max = tally->max};
    if (tally->sum_tag == LP_V_FLOAT) {
        figures.sum = lp_float(tally->real + tally->real_error);
    } else if (tally->sum_tag == LP_V_INT && lp_wide_is_zero(&tally->large)) {
        figures.sum = lp_int(tally->small);
    } else if (tally->sum_tag == LP_V_INT) {
        lp_wide sum = lp_wide_of(lp_int(tally->small));
        lp_wide_add(&sum, &tally->large);
        figures.sum = lp_wide_value(sum, arena);
    }
    return figures;
}

void lp_figures_pack(lp_buf *out, const lp_figures *figures) {
    lp_put_varint(out, figures->count);
    if (!figures->count)
        return;
    lp_value_pack(out, figures->sum);
    lp_value_pack(out, figures->min);
    lp_value_pack(out, figures->max);
}

bool lp_figures_unpack(lp_view *cursor, lp_arena *arena, lp_figures *out) {
    *out = (lp_figures){0};
    return lp_take_varint(cursor, &out->count) &&
           (!out->count ||
            (lp_value_unpack(cursor, arena, &out->sum) && lp_value_unpack(cursor, arena, &out->min) &&
             lp_value_unpack(cursor, arena, &out->max)));
}
