#include "server/api/grpc/decode.h"

#include "common/base/calendar.h"
#include "server/api/grpc/wire.h"
#include "server/api/param_list.h"

#include <inttypes.h>

typedef struct {
    lp_param_list params;
    lp_arena *arena;
    lp_error *err;
} decoder;

static void add(decoder *d, const char *name, lp_view value) {
    LP_ARENA_PUSH(d->arena, &d->params, (lp_param){.name = lp_view_of(name), .value = value});
}

static void add_if_set(decoder *d, const char *name, ProtobufCBinaryData text) {
    if (text.len)
        add(d, name, lp_wire_view(text));
}

static void add_unsigned(decoder *d, const char *name, uint64_t number) {
    add(d, name, lp_view_of(lp_arena_format(d->arena, "%" PRIu64, number)));
}

static void add_and_free(decoder *d, const char *name, lp_buf *text) {
    add(d, name, lp_arena_copy(d->arena, lp_buf_view(text)));
    lp_buf_free(text);
}

static void add_joined(decoder *d, const char *name, const ProtobufCBinaryData *items, size_t count) {
    if (!count)
        return;
    lp_buf text = {0};
    for (size_t i = 0; i < count; i++) {
        lp_put_text(&text, i ? "," : "");
        lp_put_view(&text, lp_wire_view(items[i]));
    }
    add_and_free(d, name, &text);
}

static bool add_timestamp(decoder *d, const char *name, const Lakepoint__V1__Timestamp *time) {
    if (time->nanos < 0 || time->nanos >= LP_SECOND_NANOS)
        return lp_fail(d->err, LP_E_BAD_REQUEST, "%s: nanos must be from 0 to 999999999", name);
    lp_buf text = {0};
    lp_put_timestamp(&text, time->seconds, (uint32_t)time->nanos, time->nanos ? 9 : 0);
    lp_put_u8(&text, 'Z');
    add_and_free(d, name, &text);
    return true;
}

static bool add_literal(decoder *d, const char *name, const Lakepoint__V1__Literal *literal) {
    if (!literal)
        return true;
    switch (literal->kind_case) {
    case LAKEPOINT__V1__LITERAL__KIND_TEXT:
        add(d, name, lp_wire_view(literal->text));
        return true;
    case LAKEPOINT__V1__LITERAL__KIND_INT_VALUE:
        add(d, name, lp_view_of(lp_arena_format(d->arena, "%" PRId64, literal->int_value)));
        return true;
    case LAKEPOINT__V1__LITERAL__KIND_UINT_VALUE:
        add_unsigned(d, name, literal->uint_value);
        return true;
    case LAKEPOINT__V1__LITERAL__KIND_BYTES_VALUE:
        add(d, name, lp_wire_view(literal->bytes_value));
        d->params.items[d->params.count - 1].raw = true;
        return true;
    case LAKEPOINT__V1__LITERAL__KIND_TIMESTAMP_VALUE:
        return add_timestamp(d, name, literal->timestamp_value);
    default:
        return lp_fail(d->err, LP_E_BAD_REQUEST, "%s has no value; set its text or one of its other kinds",
                       name);
    }
}

static bool add_selection(decoder *d, const Lakepoint__V1__Selection *selection) {
    if (!selection)
        return true;
    add_if_set(d, "table", selection->table);
    add_if_set(d, "by", selection->by);
    add_if_set(d, "tz", selection->tz);
    for (size_t i = 0; i < selection->n_where; i++)
        add(d, "where", lp_wire_view(selection->where[i]));
    for (size_t i = 0; i < selection->n_key; i++)
        if (!add_literal(d, "key", selection->key[i]))
            return false;
    return add_literal(d, "start", selection->start) && add_literal(d, "end", selection->end) &&
           add_literal(d, "prefix", selection->prefix) && add_literal(d, "from", selection->from_time) &&
           add_literal(d, "to", selection->to_time);
}

bool lp_grpc_decode_lookup(const Lakepoint__V1__LookupRequest *message, bool streams, lp_arena *arena,
                           lp_request *out, lp_error *err) {
    decoder d = {.arena = arena, .err = err};
    if (!add_selection(&d, message->selection))
        return false;
    add_joined(&d, "columns", message->columns, message->n_columns);
    add_if_set(&d, "cursor", message->cursor);
    if (message->descending)
        add(&d, "order", LP_LITERAL("desc"));
    if (message->limit)
        add_unsigned(&d, "limit", message->limit);
    else if (streams)
        add(&d, "limit", LP_LITERAL("all"));
    *out = (lp_request){LP_LOOKUP, d.params.items, d.params.count};
    return true;
}

bool lp_grpc_decode_aggregate(const Lakepoint__V1__AggregateRequest *message, lp_arena *arena,
                              lp_request *out, lp_error *err) {
    static const char *const periods[] = {NULL, "minute", "hour", "day", "week", "month", "year"};
    decoder d = {.arena = arena, .err = err};
    if (!add_selection(&d, message->selection))
        return false;
    if ((size_t)message->period >= LP_COUNT(periods))
        return lp_fail(err, LP_E_BAD_REQUEST, "period %d is not a value of Period", (int)message->period);
    add_joined(&d, "metrics", message->metrics, message->n_metrics);
    add_joined(&d, "group_by", message->group_by, message->n_group_by);
    if (message->period)
        add(&d, "period", lp_view_of(periods[message->period]));
    if (message->top)
        add_unsigned(&d, "top", message->top);
    *out = (lp_request){LP_AGGREGATE, d.params.items, d.params.count};
    return true;
}

static bool decode_item(const Lakepoint__V1__BatchRequest__Item *item, lp_arena *arena, lp_request *out,
                        lp_error *err) {
    if (item->request_case == LAKEPOINT__V1__BATCH_REQUEST__ITEM__REQUEST_LOOKUP)
        return lp_grpc_decode_lookup(item->lookup, false, arena, out, err);
    if (item->request_case == LAKEPOINT__V1__BATCH_REQUEST__ITEM__REQUEST_AGGREGATE)
        return lp_grpc_decode_aggregate(item->aggregate, arena, out, err);
    return lp_fail(err, LP_E_BAD_REQUEST, "it is neither a lookup nor an aggregate");
}

bool lp_grpc_decode_batch(const Lakepoint__V1__BatchRequest *message, lp_arena *arena, lp_request **out,
                          lp_error *err) {
    if (message->n_requests > LP_MAX_BATCH_REQUESTS)
        return lp_fail(err, LP_E_BODY_TOO_LARGE, "a batch has at most %d requests, not %zu; split it",
                       LP_MAX_BATCH_REQUESTS, message->n_requests);
    *out = LP_ARENA_NEW(arena, lp_request, message->n_requests);
    for (size_t i = 0; i < message->n_requests; i++)
        if (!decode_item(message->requests[i], arena, &(*out)[i], err))
            return lp_fail_in(err, "requests[%zu]", i);
    return true;
}
