#include "common/lake/delta/partition.h"

#include "common/base/hash.h"
#include "common/base/text.h"
#include "common/value/parse.h"

static lp_view text_of(json_t *texts, const char *name) {
    const char *column;
    json_t *text;
    json_object_foreach(texts, column, text) {
        if (strcasecmp(column, name) == 0)
            return lp_json_view(text);
    }
    return (lp_view){0};
}

/* Spark writes the bytes as they are, while delta-rs spells each as the six characters "\u00XX". */
static lp_view binary_value(lp_view text, lp_arena *arena) {
    lp_buf bytes = {0};
    lp_view rest = text, digits;
    bool escaped = true;
    while (escaped && rest.len)
        escaped =
            lp_take_prefix(&rest, "\\u00") && lp_take(&rest, 2, &digits) && lp_parse_hex(digits, &bytes);
    lp_view value = escaped ? lp_arena_copy(arena, lp_buf_view(&bytes)) : text;
    lp_buf_free(&bytes);
    return value;
}

static bool parse_value(const lp_type *type, lp_view text, lp_arena *arena, lp_value *out, lp_error *err) {
    if (!text.len || lp_view_is(text, "__HIVE_DEFAULT_PARTITION__"))
        return true;
    if (type->kind == LP_BINARY) {
        *out = lp_bytes(binary_value(text, arena));
    } else if (!lp_value_parse(type, text, NULL, arena, out, err)) {
        err->code = LP_E_CORRUPT_DATA;
        return false;
    }
    return true;
}

static bool lacks_offset(const lp_type *type, lp_view text) {
    lp_moment moment;
    return type->kind == LP_TIMESTAMP && type->utc && lp_parse_moment(text, &moment) && !moment.absolute;
}

bool lp_delta_needs_zone(json_t *texts, const lp_type *columns) {
    for (uint32_t i = 0; i < columns->field_count; i++)
        if (lacks_offset(&columns->fields[i].type, text_of(texts, columns->fields[i].name)))
            return true;
    return false;
}

static bool place_in_zone(const char *writer_zone, lp_value *time, uint64_t *tag, lp_error *err) {
    const lp_zone *zone;
    if (!writer_zone || !lp_zone_find(lp_view_of(writer_zone), &zone))
        return lp_fail(
            err, LP_E_BAD_REQUEST,
            "its timestamp has no offset, and the log does not show its writer's time zone; give that with --writer-zone, which for Spark is the writing session's spark.sql.session.timeZone");
    int64_t instant = lp_zone_to_epoch(zone, time->i);
    if (instant != time->i)
        *tag = lp_hash_seeded((lp_view){(const uint8_t *)&instant, sizeof instant}, *tag);
    time->i = instant;
    return true;
}

bool lp_delta_partition_of(json_t *texts, const lp_type *columns, const char *writer_zone, lp_arena *arena,
                           lp_delta_partition *out, lp_error *err) {
    lp_value *values = LP_ARENA_NEW(arena, lp_value, columns->field_count);
    *out = (lp_delta_partition){lp_items(values, columns->field_count)};
    for (uint32_t i = 0; i < columns->field_count; i++) {
        const lp_field *column = &columns->fields[i];
        lp_view text = lp_arena_copy(arena, text_of(texts, column->name));
        if (!parse_value(&column->type, text, arena, &values[i], err) ||
            (lacks_offset(&column->type, text) && !place_in_zone(writer_zone, &values[i], &out->tag, err)))
            return lp_fail_in(err, "partition column '%s'", column->name);
    }
    return true;
}
