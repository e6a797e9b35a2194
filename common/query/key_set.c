#include "common/query/key_set.h"

#include "common/value/key.h"
#include "common/value/parse.h"

typedef struct {
    const lp_params *params;
    lp_bound_table *table;
    const lp_zone *zone;
    lp_arena *arena;
    lp_buf bytes;
} parser;

static const lp_access_path *access_path(const parser *p, uint32_t path) {
    return &p->table->snapshot->table.paths[path];
}

static const char *list_columns(parser *p, uint32_t first_path, uint32_t end_path) {
    p->bytes.len = 0;
    for (uint32_t path = first_path; path < end_path; path++)
        for (uint32_t i = 0; i < access_path(p, path)->columns.count; i++)
            lp_put_format(&p->bytes, "%s%s", p->bytes.len ? ", " : "", p->table->keys[path][i]->name);
    return p->bytes.len ? lp_buf_text(&p->bytes) : "none";
}

/* Where a column has both kinds of index, a range takes the sorted one and a key the other. */
static bool choose_path(parser *p, lp_key_set *out, lp_error *err) {
    const lp_param *by = p->params->first[LP_P_BY];
    if (!by)
        return true;
    const lp_column *column = lp_bound_table_column(p->table, lp_view_trim(by->value), err);
    if (!column)
        return lp_param_failed(LP_P_BY, err);
    uint32_t path_count = p->table->snapshot->table.path_count;
    out->path = LP_NONE;
    for (uint32_t path = 0; path < path_count; path++)
        if (access_path(p, path)->columns.count == 1 && p->table->keys[path][0] == column &&
            (out->path == LP_NONE || access_path(p, out->path)->sorted != out->is_range))
            out->path = path;
    return out->path != LP_NONE ||
           lp_fail(err, LP_E_BAD_REQUEST,
                   "by: %s has no secondary index on '%s' (it has: %s); filter with where, or "
                   "add one with 'lakepoint index --secondary'",
                   p->table->title, column->name, list_columns(p, 1, path_count));
}

static bool is_raw(const lp_param *param, const lp_type *type) {
    return param->raw && type->kind == LP_BINARY;
}

static bool finish_key(parser *p, lp_view *out, lp_error *err) {
    *out = lp_arena_copy(p->arena, lp_buf_view(&p->bytes));
    p->bytes.len = 0;
    return out->len <= LP_MAX_KEY_BYTES ||
           lp_fail(err, LP_E_LIMIT, "a key has at most %d bytes", LP_MAX_KEY_BYTES);
}

static bool encode_key(parser *p, uint32_t path, const lp_param *parts, size_t count, lp_view *out,
                       lp_error *err) {
    uint32_t wanted = access_path(p, path)->columns.count;
    if (count != wanted)
        return lp_fail(err, LP_E_BAD_REQUEST, "%s; a lookup takes one value %s %s",
                       count > wanted ? "too many values"
                       : count        ? "too few values"
                                      : "missing",
                       wanted > 1 ? "for each of these columns, in order:" : "of",
                       list_columns(p, path, path + 1));
    for (size_t i = 0; i < count; i++) {
        const lp_column *column = p->table->keys[path][i];
        lp_value value = lp_bytes(parts[i].value);
        if (!is_raw(&parts[i], &column->field->type) &&
            !lp_value_parse(&column->field->type, parts[i].value, p->zone, p->arena, &value, err))
            return lp_fail_in(err, "column '%s'", column->name);
        lp_put_key_part(&p->bytes, &column->field->type, value, i + 1 == count);
    }
    return finish_key(p, out, err);
}

static bool parse_key(parser *p, lp_key_set *out, lp_error *err) {
    lp_param parts[LP_MAX_KEY_COLUMNS + 1];
    size_t count = 0;
    for (const lp_param *param = p->params->first[LP_P_KEY]; param && count < LP_COUNT(parts);
         param = lp_params_next(p->params, LP_P_KEY, param))
        parts[count++] = *param;
    return encode_key(p, out->path, parts, count, &out->start, err) || lp_param_failed(LP_P_KEY, err);
}

static bool parse_granted_key(parser *p, const lp_grant *grant, lp_key_set *out, lp_error *err) {
    if (out->is_range || p->params->first[LP_P_BY])
        return lp_fail(err, LP_E_FORBIDDEN,
                       "access is limited to one key, which rules out by, start, end and prefix");
    if (p->params->first[LP_P_KEY] && !parse_key(p, out, err))
        return false;
    lp_param *parts = LP_ARENA_NEW(p->arena, lp_param, grant->key_count);
    for (size_t i = 0; i < grant->key_count; i++)
        parts[i].value = grant->key[i];
    lp_view asked = out->start;
    p->zone = NULL; /* The caller's tz must not move a key that is a time. */
    if (!encode_key(p, LP_PRIMARY_PATH, parts, grant->key_count, &out->start, err))
        return lp_fail(err, LP_E_FORBIDDEN, "access is limited to a key that %s cannot have",
                       p->table->title);
    return !asked.data || lp_view_equal(asked, out->start) ||
           lp_fail(err, LP_E_FORBIDDEN, "access is limited to another key");
}

static bool encode_bound(parser *p, lp_param_name name, const lp_type *type, lp_view *out, lp_error *err) {
    const lp_param *param = p->params->first[name];
    if (!param)
        return true;
    lp_bound bound = {lp_bytes(param->value)};
    if (!is_raw(param, type) && !lp_value_parse_bound(type, param->value, p->zone, p->arena, &bound, err))
        return lp_param_failed(name, err);
    lp_put_key_part(&p->bytes, type, bound.value, true);
    if (bound.just_above)
        lp_put_u8(&p->bytes, 0);
    return finish_key(p, out, err) || lp_param_failed(name, err);
}

/* The least key that is past all those with this prefix, if there is one. */
static lp_view past_prefix(lp_view prefix, lp_arena *arena) {
    while (prefix.len && prefix.data[prefix.len - 1] == UINT8_MAX)
        prefix.len--;
    if (!prefix.len)
        return (lp_view){0};
    char *end = lp_arena_text(arena, prefix);
    end[prefix.len - 1] = (char)(prefix.data[prefix.len - 1] + 1);
    return (lp_view){(const uint8_t *)end, prefix.len};
}

static bool parse_range(parser *p, lp_key_set *out, lp_error *err) {
    const lp_param *const *given = p->params->first;
    const lp_type *type = &p->table->keys[out->path][0]->field->type;
    if (!access_path(p, out->path)->sorted)
        return lp_fail(err, LP_E_BAD_REQUEST,
                       "start, end and prefix need by to name a column that is indexed with "
                       "--sorted; for a window of time, use from and to");
    if (given[LP_P_KEY] || (given[LP_P_PREFIX] && (given[LP_P_START] || given[LP_P_END])))
        return lp_fail(err, LP_E_BAD_REQUEST, "give only one of: key, prefix, or start and end");
    if (!given[LP_P_PREFIX])
        return encode_bound(p, LP_P_START, type, &out->start, err) &&
               encode_bound(p, LP_P_END, type, &out->end, err);
    if (type->kind != LP_STRING && type->kind != LP_BINARY)
        return lp_fail(err, LP_E_BAD_REQUEST,
                       "prefix needs a column of text or bytes, not %s; use start and end",
                       lp_type_name(type, p->arena));
    if (!encode_bound(p, LP_P_PREFIX, type, &out->start, err))
        return false;
    out->end = past_prefix(out->start, p->arena);
    return true;
}

bool lp_key_set_parse(const lp_params *params, lp_bound_table *table, const lp_grant *grant,
                      const lp_zone *zone, lp_arena *arena, lp_key_set *out, lp_error *err) {
    parser p = {params, table, zone, arena};
    *out = (lp_key_set){.is_range = params->first[LP_P_START] || params->first[LP_P_END] ||
                                    params->first[LP_P_PREFIX]};
    bool parsed;
    if (grant && grant->key_count)
        parsed = parse_granted_key(&p, grant, out, err);
    else if (out->is_range)
        parsed = choose_path(&p, out, err) && parse_range(&p, out, err);
    else
        parsed = choose_path(&p, out, err) && parse_key(&p, out, err);
    lp_buf_free(&p.bytes);
    return parsed;
}
