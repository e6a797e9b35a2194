#include "common/query/params.h"

#include "common/base/buf.h"
#include "common/base/text.h"
#include "common/value/names.h"
#include "common/value/type.h"

enum { ROWS = 1, GROUPS = 2, BOTH = ROWS | GROUPS, REPEATS = 4, MAY_BE_EMPTY = 8 };

static const struct {
    const char *name;
    unsigned traits;
} known[LP_PARAM_NAMES] = {
    [LP_P_KEY] = {"key", BOTH | REPEATS | MAY_BE_EMPTY},
    [LP_P_TABLE] = {"table", BOTH},
    [LP_P_FROM] = {"from", BOTH},
    [LP_P_TO] = {"to", BOTH},
    [LP_P_TZ] = {"tz", BOTH},
    [LP_P_WHERE] = {"where", BOTH | REPEATS},
    [LP_P_BY] = {"by", BOTH},
    [LP_P_START] = {"start", BOTH | MAY_BE_EMPTY},
    [LP_P_END] = {"end", BOTH | MAY_BE_EMPTY},
    [LP_P_PREFIX] = {"prefix", BOTH | MAY_BE_EMPTY},
    [LP_P_COLUMNS] = {"columns", ROWS | REPEATS},
    [LP_P_ORDER] = {"order", ROWS},
    [LP_P_LIMIT] = {"limit", ROWS},
    [LP_P_CURSOR] = {"cursor", ROWS},
    [LP_P_METRICS] = {"metrics", GROUPS | REPEATS},
    [LP_P_GROUP_BY] = {"group_by", GROUPS | REPEATS},
    [LP_P_PERIOD] = {"period", GROUPS},
    [LP_P_TOP] = {"top", GROUPS},
};

static bool refuse_unknown(lp_view name, unsigned use, lp_error *err) {
    lp_buf names = {0};
    for (size_t i = 0; i < LP_PARAM_NAMES; i++)
        if (known[i].traits & use)
            lp_put_format(&names, "%s%s", names.len ? ", " : "", known[i].name);
    name.len = LP_MIN(name.len, 100);
    lp_error_set(err, LP_E_BAD_REQUEST, "no parameter '%.*s'; %s takes: %s", LP_SHOW(name),
                 use == ROWS ? "a lookup" : "an aggregate", lp_buf_text(&names));
    lp_buf_free(&names);
    return false;
}

static bool counts(const lp_param *param, lp_param_name name) {
    return param->value.len || known[name].traits & MAY_BE_EMPTY;
}

bool lp_params_read(const lp_request *request, lp_params *out, lp_error *err) {
    unsigned use = request->kind == LP_AGGREGATE ? GROUPS : ROWS;
    *out = (lp_params){.kind = request->kind, .end = request->params + request->param_count};
    if (request->param_count > LP_MAX_PARAMS)
        return lp_fail(err, LP_E_LIMIT, "a request has at most %d parameters", LP_MAX_PARAMS);
    for (const lp_param *param = request->params; param < out->end; param++) {
        lp_param_name name = 0;
        while (name < LP_PARAM_NAMES && !lp_view_is(param->name, known[name].name))
            name++;
        if (name == LP_PARAM_NAMES || !(known[name].traits & use))
            return refuse_unknown(param->name, use, err);
        if (!counts(param, name))
            continue;
        if (!out->first[name])
            out->first[name] = param;
        else if (!(known[name].traits & REPEATS))
            return lp_fail(err, LP_E_BAD_REQUEST, "%s is given twice", known[name].name);
    }
    return true;
}

const lp_param *lp_params_next(const lp_params *params, lp_param_name name, const lp_param *param) {
    while (++param < params->end)
        if (lp_view_is(param->name, known[name].name) && counts(param, name))
            return param;
    return NULL;
}

bool lp_param_failed(lp_param_name name, lp_error *err) {
    return lp_fail_in(err, "%s", known[name].name);
}

lp_param_items lp_params_items(const lp_params *params, lp_param_name name) {
    const lp_param *first = params->first[name];
    return (lp_param_items){params, name, first, first ? first->value : (lp_view){0}};
}

bool lp_param_items_next(lp_param_items *items, lp_view *item) {
    while (items->param) {
        while (lp_names_split(&items->rest, item))
            if ((*item = lp_view_trim(*item)).len)
                return true;
        if ((items->param = lp_params_next(items->params, items->name, items->param)))
            items->rest = items->param->value;
    }
    return false;
}

bool lp_parse_count(lp_view text, uint64_t *out) {
    text = lp_view_trim(text);
    *out = UINT64_MAX;
    for (size_t i = 0; i < text.len; i++)
        if (text.data[i] < '0' || text.data[i] > '9')
            return false;
    lp_parse_uint(text, out);
    return text.len && *out > 0;
}
