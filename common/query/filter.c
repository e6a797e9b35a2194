#include "common/query/filter.h"

#include "common/base/text.h"
#include "common/query/memo.h"

static int compare_with_bound(lp_value value, const lp_bound *bound) {
    int order = lp_value_compare(value, bound->value);
    return order ? order : -bound->just_above;
}

static int compare_bounds(const void *first, const void *second) {
    const lp_bound *a = first, *b = second;
    int order = lp_value_compare(a->value, b->value);
    return order ? order : a->just_above - b->just_above;
}

bool lp_check_comparable(const char *name, const lp_type *type, lp_arena *arena, lp_error *err) {
    return !lp_type_is_nested(type) ||
           lp_fail(err, LP_E_BAD_REQUEST, "'%s' is a %s, which cannot be compared", name,
                   lp_type_name(type, arena));
}

bool lp_filter_compile(const lp_condition *condition, const lp_field *field, const lp_zone *zone,
                       lp_arena *arena, lp_filter *out, lp_error *err) {
    static const lp_type number = {.kind = LP_INT, .bits = 64};
    size_t count = condition->operands.count;
    if (count && !lp_check_comparable(field->name, &field->type, arena, err))
        return false;
    lp_bound *bounds = LP_ARENA_NEW(arena, lp_bound, count);
    for (size_t i = 0; i < count; i++)
        if (!lp_value_parse_bound(field->whole_numbers ? &number : &field->type,
                                  condition->operands.items[i].text, zone, arena, &bounds[i], err))
            return lp_fail_in(err, "column '%s'", field->name);
    lp_sort(bounds, count, sizeof *bounds, compare_bounds);
    *out = (lp_filter){.accepts = condition->accepts,
                       .as_numbers = field->whole_numbers,
                       .bounds = bounds,
                       .bound_count = count};
    return true;
}

lp_value lp_whole_number(lp_value text) {
    int64_t number;
    return text.tag == LP_V_BYTES && lp_parse_int(lp_value_view(text), &number) ? lp_int(number)
                                                                                : (lp_value){0};
}

bool lp_filter_accepts(const lp_filter *filter, lp_value value) {
    if (filter->as_numbers)
        value = lp_whole_number(value);
    if (value.tag == LP_V_NULL)
        return filter->accepts & LP_ABSENT;
    int order = 1;
    for (size_t low = 0, high = filter->bound_count; order && low < high;) {
        size_t middle = low + (high - low) / 2;
        order = compare_with_bound(value, &filter->bounds[middle]);
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return filter->accepts & (order < 0 ? LP_BELOW : order > 0 ? LP_ABOVE : LP_EQUAL);
}

/* For a filter with one bound, which is an integer. */
static inline bool accepts_integer(const lp_filter *filter, lp_bound bound, unsigned accepts,
                                   lp_value value) {
    if (value.tag != LP_V_INT)
        return lp_filter_accepts(filter, value);
    _Static_assert(LP_EQUAL == LP_BELOW << 1 && LP_ABOVE == LP_BELOW << 2, "the outcomes are in order");
    unsigned outcome = (value.i > bound.value.i) * 2 + (value.i == bound.value.i && !bound.just_above);
    return accepts >> outcome & LP_BELOW;
}

static inline bool accepts_repeat(const lp_filter *filter, lp_memo verdicts, const lp_value *value) {
    lp_value *verdict = lp_memo_note(verdicts, lp_memo_slot(verdicts, value), value);
    if (verdict->tag == LP_V_NULL)
        *verdict = lp_bool(lp_filter_accepts(filter, *value));
    return verdict->i;
}

void lp_filter_narrow(const lp_filter *filter, const lp_value *values, lp_selection *selection) {
    enum { VERDICTS = 128 };
    if (filter->bound_count == 1 && filter->bounds->value.tag == LP_V_INT) {
        lp_bound bound = *filter->bounds;
        unsigned accepts = filter->accepts;
        LP_SELECT_WHERE(selection, at, accepts_integer(filter, bound, accepts, values[at]));
    } else if (selection->count > VERDICTS) {
        lp_value slots[2 * VERDICTS] = {0};
        lp_memo verdicts = {slots, VERDICTS, 1};
        LP_SELECT_WHERE(selection, at, accepts_repeat(filter, verdicts, &values[at]));
    } else {
        LP_SELECT_WHERE(selection, at, lp_filter_accepts(filter, values[at]));
    }
}
