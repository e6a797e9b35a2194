#include "common/value/conform.h"

#include "common/value/parse.h"
#include "common/value/wide.h"

#define UUID_BYTES 16

typedef enum {
    RESCALE,  /* an integer or a decimal gains `digits` after the point */
    TO_FLOAT, /* from an integer that a double holds exactly */
    TRUNCATE, /* a time keeps whole `tick`s of nanoseconds */
    TO_UUID,  /* from bytes without a logical type */
    PARSE,    /* a folder's text becomes a `type` */
    GATHER,   /* a struct's fields move, widen and are filled in */
    REPEAT,   /* the items of a list or a map convert by the `members` in turn */
    FILL,     /* a struct gives the `initial` of a field that it lacks; a null one still gives null */
} conversion_kind;

typedef struct {
    uint32_t source; /* the field's number in the file, or LP_NO_FIELD */
    const lp_conversion *conversion;
    lp_value initial;
} member;

struct lp_conversion {
    conversion_kind kind;
    uint32_t digits, tick;
    const lp_type *type;
    const member *members;
    uint32_t member_count;
    lp_value initial;
};

static const lp_conversion *keep(lp_conversion conversion, lp_arena *arena) {
    lp_conversion *kept = LP_ARENA_NEW(arena, lp_conversion, 1);
    *kept = conversion;
    return kept;
}

static bool integer_fits(const lp_type *from, const lp_type *to) {
    if (from->is_unsigned != to->is_unsigned)
        return from->is_unsigned && from->bits < to->bits;
    return from->bits <= LP_MAX(to->bits, 32); /* Some writers leave bytes and shorts as plain int32. */
}

static bool plan_decimal(const lp_type *from, const lp_type *to, lp_arena *arena, const lp_conversion **out) {
    uint32_t scale = from->kind == LP_DECIMAL ? from->scale : 0;
    if ((from->kind != LP_INT && from->kind != LP_DECIMAL) || scale > to->scale)
        return false;
    if (scale < to->scale || from->is_unsigned)
        *out = keep((lp_conversion){RESCALE, .digits = to->scale - scale}, arena);
    return true;
}

/* A table that declares its types overrules a file's zone and unit: INT96 says UTC nanoseconds for all. */
static bool plan_time(const lp_type *from, const lp_type *to, lp_arena *arena, const lp_conversion **out) {
    if (from->kind != to->kind)
        return from->kind == LP_DATE && to->kind == LP_TIMESTAMP;
    if (from->scale > to->scale)
        *out = keep((lp_conversion){TRUNCATE, .tick = to->scale == 3 ? 1000000 : 1000}, arena);
    return true;
}

static bool plan_scalar(const lp_type *from, const lp_type *to, lp_arena *arena, const lp_conversion **out) {
    switch (to->kind) {
    case LP_INT:
        return from->kind == LP_INT && integer_fits(from, to);
    case LP_FLOAT:
        if (from->kind != LP_INT)
            return from->kind == LP_FLOAT && from->bits <= to->bits;
        *out = keep((lp_conversion){TO_FLOAT}, arena);
        return from->bits <= 32 && to->bits == 64;
    case LP_DECIMAL:
        return plan_decimal(from, to, arena, out);
    case LP_TIME:
    case LP_TIMESTAMP:
        return plan_time(from, to, arena, out);
    case LP_STRING:
    case LP_BINARY:
        return from->kind == LP_STRING || from->kind == LP_BINARY;
    case LP_UUID:
        if (from->kind == LP_BINARY)
            *out = keep((lp_conversion){TO_UUID}, arena);
        return from->kind == LP_UUID || from->kind == LP_BINARY;
    default:
        return from->kind == to->kind && !lp_type_is_nested(to);
    }
}

static bool mismatch(const lp_type *from, const lp_type *to, lp_arena *arena, lp_error *err) {
    return lp_fail(err, LP_E_CONFLICT, "the file's %s does not widen to the table's %s",
                   lp_type_name(from, arena), lp_type_name(to, arena));
}

static bool plan(const lp_type *from, const lp_type *to, lp_arena *arena, const lp_conversion **out,
                 lp_error *err);

static bool plan_nested(const lp_type *from, const lp_type *to, lp_arena *arena, const lp_conversion **out,
                        lp_error *err) {
    member *members = LP_ARENA_NEW(arena, member, to->field_count);
    lp_matcher matcher = {to, from, arena};
    bool is_struct = to->kind == LP_STRUCT, same = from->field_count == to->field_count;
    for (uint32_t i = 0; i < to->field_count; i++) {
        const lp_field *field = &to->fields[i];
        member *next = &members[i];
        *next = (member){.source = i, .initial = field->initial};
        if (is_struct && !lp_match_field(&matcher, i, &next->source, err))
            return false;
        if (next->source != LP_NO_FIELD &&
            !plan(&from->fields[next->source].type, &field->type, arena, &next->conversion, err))
            return lp_fail_in(err, "field '%s'", field->name);
        same = same && next->source == i && !next->conversion;
    }
    if (!same)
        *out = keep(
            (lp_conversion){is_struct ? GATHER : REPEAT, .members = members, .member_count = to->field_count},
            arena);
    return true;
}

static bool plan(const lp_type *from, const lp_type *to, lp_arena *arena, const lp_conversion **out,
                 lp_error *err) {
    *out = NULL;
    if (from->kind == LP_NOTHING)
        return true;
    if (lp_type_is_nested(to) && from->kind == to->kind)
        return plan_nested(from, to, arena, out, err);
    return plan_scalar(from, to, arena, out) || mismatch(from, to, arena, err);
}

static bool bind_constant(const lp_type *to, const lp_type *constants, uint32_t number, lp_arena *arena,
                          lp_binding *out, lp_error *err) {
    const lp_type *from = &constants->fields[number].type;
    *out = (lp_binding){.origin = LP_FROM_CONSTANT, .path = {1, {number}}, .type = from};
    if (from->kind != LP_STRING || to->kind == LP_STRING || to->kind == LP_BINARY || lp_type_is_nested(to))
        return plan(from, to, arena, &out->conversion, err);
    out->conversion = keep((lp_conversion){PARSE, .type = to}, arena);
    return true;
}

/* The file lacks step `depth` of the column's path, whose initial value therefore holds the column's. */
static lp_value initial_below(lp_value initial, const lp_path *column, uint32_t depth) {
    while (++depth < column->depth)
        initial = initial.tag == LP_V_ITEMS && column->steps[depth] < initial.len
                      ? initial.items[column->steps[depth]]
                      : (lp_value){0};
    return initial;
}

/* The struct that `path` leads to lacks the next step of `column`, which is `field`. */
static void bind_absent(const lp_field *field, const lp_path *column, const lp_path *path,
                        const lp_type *parent, lp_arena *arena, lp_binding *out) {
    out->initial = initial_below(field->initial, column, path->depth);
    if (path->depth && out->initial.tag != LP_V_NULL)
        *out = (lp_binding){LP_FROM_FILE, *path, parent,
                            keep((lp_conversion){FILL, .initial = out->initial}, arena)};
}

static bool bind_stored(lp_matcher *schemas, const lp_path *column, lp_binding *out, lp_error *err) {
    lp_arena *arena = schemas->arena;
    lp_matcher *level = schemas, inner;
    lp_path path = {0};
    *out = (lp_binding){.origin = LP_FROM_INITIAL, .type = &lp_type_at(schemas->table, column)->type};
    for (; path.depth < column->depth; path.depth++) {
        uint32_t number = column->steps[path.depth], found;
        const lp_field *field = &level->table->fields[number];
        if (level->file->kind != LP_STRUCT)
            return level->file->kind == LP_NOTHING || mismatch(level->file, level->table, arena, err);
        if (!lp_match_field(level, number, &found, err))
            return false;
        if (found == LP_NO_FIELD) {
            bind_absent(field, column, &path, level->file, arena, out);
            return true;
        }
        path.steps[path.depth] = found;
        const lp_type *stored = &level->file->fields[found].type;
        inner = (lp_matcher){&field->type, stored, arena};
        level = &inner;
    }
    *out = (lp_binding){.origin = LP_FROM_FILE, .path = path, .type = level->file};
    return plan(level->file, level->table, arena, &out->conversion, err);
}

/* Leaves the binding alone where no partition column has this column's name. */
static bool bind_partition(const lp_matcher *schemas, uint32_t number, const lp_type *constants,
                           lp_binding *out, lp_error *err) {
    lp_matcher folders = {schemas->table, constants, schemas->arena};
    uint32_t found;
    return lp_match_field(&folders, number, &found, err) &&
           (found == LP_NO_FIELD || bind_constant(out->type, constants, found, schemas->arena, out, err));
}

bool lp_bind(lp_matcher *schemas, const lp_path *column, const lp_type *constants, lp_binding *out,
             lp_error *err) {
    if (bind_stored(schemas, column, out, err) &&
        (out->origin == LP_FROM_FILE || column->depth > 1 ||
         bind_partition(schemas, column->steps[0], constants, out, err)))
        return true;
    lp_buf name = {0};
    lp_put_path(&name, schemas->table, column);
    lp_error_prefix(err, "column '%s'", lp_buf_text(&name));
    lp_buf_free(&name);
    return false;
}

static lp_value rescale(lp_value value, uint32_t digits, lp_arena *arena) {
    for (int64_t tenfold; digits && value.tag == LP_V_INT && !__builtin_mul_overflow(value.i, 10, &tenfold);
         digits--)
        value.i = tenfold;
    if (!digits && value.tag != LP_V_UINT)
        return value;
    lp_wide number = lp_wide_of(value);
    while (digits--)
        lp_wide_multiply_add(&number, 10, 0);
    return lp_wide_value(number, arena);
}

/* The unifier has seen that every folder's text parses. */
static lp_value parse(lp_value text, const lp_type *type, lp_arena *arena) {
    lp_value value;
    lp_error ignored;
    return lp_value_parse(type, lp_value_view(text), NULL, arena, &value, &ignored) ? value : (lp_value){0};
}

static lp_value gather(const lp_conversion *conversion, lp_value value, lp_arena *arena) {
    lp_value *items = lp_arena_alloc(arena, conversion->member_count * sizeof *items);
    for (uint32_t i = 0; i < conversion->member_count; i++) {
        const member *field = &conversion->members[i];
        items[i] = field->source < value.len ? value.items[field->source] : field->initial;
        if (field->source < value.len)
            lp_convert(field->conversion, &items[i], 1, arena);
    }
    return lp_items(items, conversion->member_count);
}

static lp_value repeat(const lp_conversion *conversion, lp_value value, lp_arena *arena) {
    lp_value *items = lp_arena_alloc(arena, value.len * sizeof *items);
    for (uint32_t i = 0; i < value.len; i++) {
        items[i] = value.items[i];
        lp_convert(conversion->members[i % conversion->member_count].conversion, &items[i], 1, arena);
    }
    return lp_items(items, value.len);
}

static lp_value convert(const lp_conversion *conversion, lp_value value, lp_arena *arena) {
    switch (conversion->kind) {
    case RESCALE:
        return rescale(value, conversion->digits, arena);
    case TO_FLOAT:
        return lp_float((double)value.i);
    case TRUNCATE:
        return lp_seconds(value.i, value.nanos - value.nanos % conversion->tick);
    case TO_UUID:
        return value.len == UUID_BYTES ? value : (lp_value){0};
    case PARSE:
        return parse(value, conversion->type, arena);
    case FILL:
        return conversion->initial;
    case GATHER:
        return gather(conversion, value, arena);
    default:
        return repeat(conversion, value, arena);
    }
}

void lp_convert(const lp_conversion *conversion, lp_value *values, size_t count, lp_arena *arena) {
    if (!conversion)
        return;
    for (size_t i = 0; i < count; i++)
        if (values[i].tag != LP_V_NULL)
            values[i] = convert(conversion, values[i], arena);
}
