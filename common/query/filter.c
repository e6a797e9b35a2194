#include "common/query/filter.h"

#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/value/names.h"

/* Longer ones first, where one starts another. */
static const struct {
    const char *text;
    unsigned accepts;
    bool is_list;
} operators[] = {
    {"!=", LP_BELOW | LP_ABOVE},
    {"<>", LP_BELOW | LP_ABOVE},
    {"<=", LP_BELOW | LP_EQUAL},
    {">=", LP_ABOVE | LP_EQUAL},
    {"==", LP_EQUAL},
    {"=", LP_EQUAL},
    {"<", LP_BELOW},
    {">", LP_ABOVE},
    {" in ", LP_EQUAL, true},
};

/* True if an operator starts at `at`. */
static bool split_at(lp_view text, size_t at, lp_condition *out) {
    for (size_t i = 0; i < LP_COUNT(operators); i++) {
        size_t len = strlen(operators[i].text);
        if (len > text.len - at || strncasecmp((const char *)text.data + at, operators[i].text, len) != 0)
            continue;
        lp_view operand = lp_view_from(text, at + len);
        /* "a = b" compares with "b", and "a= b" with " b". */
        bool spaced = operators[i].is_list || text.data[at - 1] == ' ';
        *out =
            (lp_condition){lp_view_trim((lp_view){text.data, at}), spaced ? lp_view_trim(operand) : operand,
                           operators[i].accepts, operators[i].is_list};
        return true;
    }
    return false;
}

bool lp_condition_split(lp_view text, lp_condition *out, lp_error *err) {
    for (size_t at = 0; at < text.len; at++) {
        at += lp_find_outside_names(lp_view_from(text, at), "!<>= ");
        if (at > 0 && split_at(text, at, out))
            return true;
    }
    return lp_fail(err, LP_E_BAD_REQUEST,
                   "a condition is a column, one of = != < <= > >= and a value, as in "
                   "ms_played>=30000, or a list, as in platform in ios,web");
}

/* Takes text in single or double quotes, inside which a doubled quote is one. */
static bool take_quoted(lp_view *cursor, lp_arena *arena, lp_view *out) {
    if (!cursor->len || (cursor->data[0] != '\'' && cursor->data[0] != '"'))
        return false;
    uint8_t quote = cursor->data[0];
    lp_buf text = {0};
    lp_view rest = lp_view_from(*cursor, 1), part;
    while (lp_view_split(&rest, (char)quote, &part) && rest.data) {
        lp_put_view(&text, part);
        if (!rest.len || rest.data[0] != quote)
            break;
        lp_put_u8(&text, quote);
        rest = lp_view_from(rest, 1);
    }
    *out = lp_arena_copy(arena, lp_buf_view(&text));
    lp_buf_free(&text);
    *cursor = lp_view_trim(rest);
    return rest.data != NULL; /* else the closing quote is missing */
}

/* Quotes count only around a whole value. As with lp_view_split, `rest->data` is NULL after the last. */
static lp_view take_operand(lp_view *rest, bool is_list, lp_arena *arena) {
    lp_view after = lp_view_trim(*rest), operand;
    if (take_quoted(&after, arena, &operand) && (!after.len || (is_list && after.data[0] == ','))) {
        *rest = lp_take_prefix(&after, ",") ? after : (lp_view){0};
        return operand;
    }
    if (is_list && lp_view_split(rest, ',', &operand))
        return lp_view_trim(operand);
    operand = *rest;
    *rest = (lp_view){0};
    return operand;
}

static int compare_with_bound(lp_value value, const lp_bound *bound) {
    int order = value.tag == LP_V_INT && bound->value.tag == LP_V_INT ? LP_COMPARE(value.i, bound->value.i)
                                                                      : lp_value_compare(value, bound->value);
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
    if (!lp_check_comparable(field->name, &field->type, arena, err))
        return false;
    lp_view rest = condition->operand;
    if (condition->is_list && lp_view_ends_with(rest, LP_LITERAL(")")) && lp_take_prefix(&rest, "("))
        rest.len--;
    LP_VEC(lp_bound) bounds = {0};
    while (rest.data) {
        lp_bound bound;
        if (bounds.count == LP_MAX_FILTER_VALUES)
            return lp_fail(err, LP_E_LIMIT, "a list has at most %d values", LP_MAX_FILTER_VALUES);
        if (!lp_value_parse_bound(field->whole_numbers ? &number : &field->type,
                                  take_operand(&rest, condition->is_list, arena), zone, arena, &bound, err))
            return lp_fail_in(err, "column '%s'", field->name);
        LP_ARENA_PUSH(arena, &bounds, bound);
    }
    lp_sort(bounds.items, bounds.count, sizeof *bounds.items, compare_bounds);
    *out = (lp_filter){.accepts = condition->accepts,
                       .as_numbers = field->whole_numbers,
                       .bounds = bounds.items,
                       .bound_count = bounds.count};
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
        return false;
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
