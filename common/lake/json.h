/* Table metadata in JSON. Getters accept NULL and values of the wrong type, and give their fallback. */
#pragma once

#include "common/value/type.h"

#include <jansson.h>

/* An integer too large for 64 bits becomes a string of its digits. Release with json_decref. */
json_t *lp_json_parse(lp_view text, lp_error *err);

/* `line` is released after the call, unless the visitor retains it. */
typedef bool lp_json_visitor(void *context, json_t *line, lp_error *err);
bool lp_json_each_line(lp_view lines, lp_json_visitor *visit, void *context, lp_error *err);

const char *lp_json_text(const json_t *object, const char *key); /* or NULL */
int64_t lp_json_int(const json_t *object, const char *key, int64_t fallback);
bool lp_json_is(const json_t *object, const char *key, const char *text);
lp_view lp_json_view(const json_t *string);
/* The first object in the array whose `key` has this value, or NULL. */
json_t *lp_json_find(const json_t *array, const char *key, const json_t *value);

/* Integers, strings, and structs, lists and maps of them; anything else is null. */
json_t *lp_json_of_value(const lp_type *type, lp_value value);
