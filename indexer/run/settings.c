#include "indexer/run/settings.h"

#include "common/store/store.h"

static void put_texts(lp_buf *out, lp_texts texts) {
    lp_put_varint(out, texts.count);
    for (size_t i = 0; i < texts.count; i++)
        lp_put_sized(out, lp_view_of(texts.items[i]));
}

void lp_settings_store(const lp_settings *settings, lp_arena *arena, lp_table *table) {
    lp_buf out = {0};
    lp_put_sized(&out, lp_view_of(settings->location));
    put_texts(&out, settings->include);
    put_texts(&out, settings->exclude);
    put_texts(&out, settings->allowed);
    lp_put_varint(&out, settings->buckets);
    lp_put_varint(&out, settings->last_path_id);
    put_texts(&out, settings->renames);
    /* The rest is left out where it is not set. */
    if (settings->writer_zone || settings->covering.count)
        lp_put_sized(&out, lp_view_of(settings->writer_zone ? settings->writer_zone : ""));
    LP_EACH (id, &settings->covering)
        lp_put_varint(&out, *id);
    table->builder_state = lp_arena_copy(arena, lp_buf_view(&out));
    lp_buf_free(&out);
}

static bool take_text(lp_view *cursor, lp_arena *arena, const char **out) {
    lp_view text;
    if (!lp_take_sized(cursor, &text))
        return false;
    *out = lp_arena_text(arena, text);
    return true;
}

static bool take_texts(lp_view *cursor, lp_arena *arena, lp_texts *out) {
    uint64_t count;
    if (!lp_take_varint(cursor, &count) || count > cursor->len)
        return false;
    const char **items = LP_ARENA_NEW(arena, const char *, count);
    for (size_t i = 0; i < count; i++)
        if (!take_text(cursor, arena, &items[i]))
            return false;
    *out = (lp_texts){items, count};
    return true;
}

static bool take_optional(lp_view *cursor, lp_arena *arena, lp_settings *out) {
    const char *zone = "";
    if (cursor->len && !take_text(cursor, arena, &zone))
        return false;
    out->writer_zone = *zone ? zone : NULL;
    for (uint32_t id; cursor->len;) {
        if (!lp_take_varint32(cursor, &id))
            return false;
        LP_ARENA_PUSH(arena, &out->covering, id);
    }
    return true;
}

bool lp_settings_load(const lp_table *table, lp_arena *arena, lp_settings *out, lp_error *err) {
    lp_view cursor = table->builder_state;
    *out = (lp_settings){0};
    bool ok = take_text(&cursor, arena, &out->location) && take_texts(&cursor, arena, &out->include) &&
              take_texts(&cursor, arena, &out->exclude) && take_texts(&cursor, arena, &out->allowed) &&
              lp_take_varint32(&cursor, &out->buckets) && lp_take_varint32(&cursor, &out->last_path_id) &&
              take_texts(&cursor, arena, &out->renames) && out->renames.count % 2 == 0 &&
              take_optional(&cursor, arena, out);
    return ok || lp_fail(err, LP_E_UNSUPPORTED,
                         "the index has settings that this lakepoint does not understand; upgrade it");
}

bool lp_settings_covers(const lp_settings *settings, const lp_access_path *path) {
    LP_EACH (id, &settings->covering)
        if (*id == path->id)
            return true;
    return path->id == LP_PRIMARY_PATH;
}

lp_lake *lp_settings_open_lake(const lp_settings *settings, const char *location, const lp_store *index,
                               lp_error *err) {
    lp_lake_options options = {settings->include, settings->exclude, settings->allowed, lp_store_url(index),
                               settings->writer_zone};
    return lp_lake_open(location, &options, err);
}
