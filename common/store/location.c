#include "common/store/location.h"

#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/store/cloud/cloud.h"
#include "common/store/path.h"

#include <ctype.h>
#include <strings.h>
#include <unistd.h>

static const struct {
    const char *scheme;
    const lp_cloud *cloud;
} schemes[] = {
    {"s3", &lp_s3},       {"s3a", &lp_s3},     {"s3n", &lp_s3},      {"gs", &lp_gcs},
    {"gcs", &lp_gcs},     {"az", &lp_azure},   {"azure", &lp_azure}, {"abfs", &lp_azure},
    {"abfss", &lp_azure}, {"wasb", &lp_azure}, {"wasbs", &lp_azure}, {"http", &lp_web},
    {"https", &lp_web},
};

static bool keys_are_encoded(const lp_store *store) {
    return lp_store_kind_of(store) == LP_STORE_HTTP;
}

static lp_view last_part(lp_view key) {
    const uint8_t *slash = key.len ? memrchr(key.data, '/', key.len) : NULL;
    return slash ? lp_view_from(key, (size_t)(slash - key.data) + 1) : key;
}

static void put_root(lp_buf *out, const lp_bucket *bucket) {
    lp_put_text(out, bucket ? bucket->root : "");
    lp_put_u8(out, '/');
}

static lp_store *store_new(lp_bucket *bucket, lp_view key) {
    while (lp_view_ends_with(key, LP_LITERAL("/")))
        key.len--;
    lp_buf url = {0}, base_name = {0};
    put_root(&url, bucket);
    url.len -= bucket && !key.len;
    lp_put_view(&url, key);

    lp_store *store = LP_NEW(lp_store);
    *store = (lp_store){.references = 1, .bucket = bucket, .url = lp_buf_text(&url)};
    store->key = store->url + url.len - key.len;
    if (keys_are_encoded(store))
        lp_put_percent_decoded(&base_name, last_part(key), false);
    else
        lp_put_view(&base_name, last_part(key));
    store->base_name = lp_buf_text(&base_name);
    return store;
}

static lp_store *open_path(const char *path, lp_error *err) {
    char *absolute = lp_path_absolute(path, err);
    lp_store *store = absolute ? store_new(NULL, lp_view_of(absolute + 1)) : NULL;
    free(absolute);
    return store;
}

/* Browsers and Python encode the path of a file URL, while Spark and Iceberg write it as it is on disk. */
static lp_store *open_file_url(const char *after_scheme, lp_error *err) {
    lp_view path = lp_view_of(after_scheme);
    (void)(lp_take_prefix(&path, "//localhost") || lp_take_prefix(&path, "//"));
    if (!lp_view_starts_with(path, LP_LITERAL("/"))) {
        lp_error_set(err, LP_E_BAD_REQUEST, "file:%s is not absolute; write file:///PATH, or just the path",
                     after_scheme);
        return NULL;
    }
    const char *literal = (const char *)path.data;
    lp_buf decoded = {0};
    lp_put_percent_decoded(&decoded, path, false);
    bool is_encoded = decoded.len != path.len && access(literal, F_OK) != 0;
    lp_store *store = open_path(is_encoded ? lp_buf_text(&decoded) : literal, err);
    lp_buf_free(&decoded);
    return store;
}

static lp_store *open_url(const lp_cloud *cloud, const char *scheme, lp_view rest, const char *token,
                          lp_error *err) {
    if (!lp_take_prefix(&rest, "//")) {
        lp_error_set(err, LP_E_BAD_REQUEST, "a URL starts with %s://, with two slashes", scheme);
        return NULL;
    }
    lp_address address = {.scheme = scheme, .token = token};
    bool has_query = cloud->kind == LP_STORE_HTTP || cloud->kind == LP_STORE_AZURE;
    const uint8_t *mark = has_query ? memchr(rest.data, '?', rest.len) : NULL;
    if (mark) {
        address.query = lp_view_from(rest, (size_t)(mark - rest.data) + 1);
        rest.len -= address.query.len + 1;
    }
    lp_view_split(&rest, '/', &address.authority);
    address.path = rest;
    lp_buf key = {0}, lower_case = {0};
    for (size_t i = 0; i < address.authority.len; i++)
        lp_put_u8(&lower_case, (uint8_t)tolower(address.authority.data[i]));
    if (cloud == &lp_web && lp_is_azure_host(lp_buf_view(&lower_case))) {
        cloud = &lp_azure;
        address.authority = lp_buf_view(&lower_case);
    }

    lp_bucket *bucket = lp_bucket_find(cloud, &address, &key, err);
    lp_store *store = bucket ? store_new(bucket, lp_buf_view(&key)) : NULL;
    lp_buf_free(&key);
    lp_buf_free(&lower_case);
    return store;
}

static size_t scheme_length(const char *location) {
    size_t length = 0;
    while (isalnum((unsigned char)location[length]))
        length++;
    return location[length] == ':' && location[length + 1] == '/' ? length : 0;
}

static bool scheme_is(const char *location, const char *scheme) {
    return scheme_length(location) == strlen(scheme) && strncasecmp(location, scheme, strlen(scheme)) == 0;
}

lp_store *lp_store_open(const char *location, lp_error *err) {
    size_t length = scheme_length(location);
    if (scheme_is(location, "file"))
        return open_file_url(location + length + 1, err);
    for (size_t i = 0; i < LP_COUNT(schemes); i++)
        if (scheme_is(location, schemes[i].scheme))
            return open_url(schemes[i].cloud, schemes[i].scheme, lp_view_of(location + length + 1), NULL,
                            err);
    if (length && location[length + 2] == '/')
        lp_error_set(err, LP_E_BAD_REQUEST,
                     "%.*s:// is not a known kind of location; use a path, s3://, gs://, az:// or https://",
                     (int)length, location);
    else if (!*location)
        lp_error_set(err, LP_E_BAD_REQUEST, "the location is empty; give a path or a URL");
    else if (strcmp(location, "~") == 0 || strncmp(location, "~/", 2) == 0)
        lp_error_set(err, LP_E_BAD_REQUEST, "no shell has expanded the ~ of %s; write the path in full",
                     location);
    else
        return open_path(location, err);
    return NULL;
}

lp_store *lp_store_open_peer(const char *url, const char *token, lp_error *err) {
    const char *scheme = scheme_is(url, "https") ? "https" : "http";
    if (scheme_is(url, scheme))
        return open_url(&lp_peer, scheme, lp_view_of(url + strlen(scheme) + 1), token, err);
    lp_error_set(err, LP_E_BAD_REQUEST, "a peer's URL starts with http:// or https://");
    return NULL;
}

/* A foreign name is "//" and a URL. */
char *lp_store_foreign_name(const lp_store *target) {
    return lp_format("//%s%s", target->bucket ? "" : "file://", target->url);
}

bool lp_store_is_foreign(const char *name) {
    return name[0] == '/' && name[1] == '/' && scheme_length(name + 2);
}

static const char *foreign_location(const char *name) {
    lp_view location = lp_view_of(name + 2);
    lp_take_prefix(&location, "file://");
    return (const char *)location.data;
}

lp_store *lp_store_resolve(lp_store *store, const char **name, lp_error *err) {
    if (!lp_store_is_foreign(*name))
        return lp_store_retain(store);
    const char *location = foreign_location(*name);
    *name = "";
    return lp_store_open(location, err);
}

lp_store *lp_store_at(const lp_store *store, const char *name) {
    lp_error ignored;
    if (lp_store_is_foreign(name))
        return lp_store_open(foreign_location(name), &ignored);
    lp_buf key = {0};
    lp_put_key(&key, store, name);
    lp_store *found = store_new(store->bucket, lp_buf_view(&key));
    lp_buf_free(&key);
    return found;
}

lp_store *lp_store_parent(const lp_store *store) {
    lp_view key = lp_view_of(store->key);
    key.len -= last_part(key).len;
    return store_new(store->bucket, key);
}

lp_store *lp_store_retain(lp_store *store) {
    store->references++;
    return store;
}

void lp_store_close(lp_store *store) {
    if (!store || --store->references)
        return;
    free(store->url);
    free(store->base_name);
    free(store);
}

lp_store_kind lp_store_kind_of(const lp_store *store) {
    return store->bucket ? store->bucket->cloud->kind : LP_STORE_LOCAL;
}

const char *lp_store_url(const lp_store *store) {
    return store->url;
}

const char *lp_store_base_name(const lp_store *store) {
    return store->base_name;
}

lp_store_costs lp_store_costs_of(const lp_store *store) {
    /* A read from the page cache costs as much as copying 16 KiB. */
    return store->bucket ? store->bucket->costs : (lp_store_costs){.gap = 16 << 10, .split = 4 << 20};
}

static void put_part(lp_buf *out, const char *text, bool encode) {
    if (encode)
        lp_put_percent_encoded(out, lp_view_of(text), "/");
    else
        lp_put_text(out, text);
}

static void put_key(lp_buf *out, const lp_store *store, const char *name, bool encode) {
    if (*name == '/') {
        name++;
    } else {
        put_part(out, store->key, encode && !keys_are_encoded(store));
        if (*store->key && *name)
            lp_put_u8(out, '/');
    }
    put_part(out, name, encode);
}

void lp_put_key(lp_buf *out, const lp_store *store, const char *name) {
    put_key(out, store, name, keys_are_encoded(store));
}

void lp_put_encoded_key(lp_buf *out, const lp_store *store, const char *name) {
    put_key(out, store, name, true);
}

void lp_put_name(lp_buf *out, const lp_store *store, lp_view key) {
    lp_view name = key;
    bool inside =
        lp_take_prefix(&name, store->key) && (!*store->key || !name.len || lp_take_prefix(&name, "/"));
    if (!inside || lp_view_starts_with(name, LP_LITERAL("/"))) {
        lp_put_u8(out, '/');
        name = key;
    }
    if (keys_are_encoded(store))
        lp_put_percent_decoded(out, name, false);
    else
        lp_put_view(out, name);
}

char *lp_store_url_of(const lp_store *store, const char *name) {
    if (!*name || lp_store_is_foreign(name))
        return lp_strdup(*name ? foreign_location(name) : store->url);
    lp_buf url = {0};
    put_root(&url, store->bucket);
    lp_put_key(&url, store, name);
    return lp_buf_text(&url);
}

char *lp_store_local_path(const lp_store *store, const char *name) {
    bool is_local = lp_store_is_foreign(name) ? *foreign_location(name) == '/' : !store->bucket;
    return is_local ? lp_store_url_of(store, name) : NULL;
}

static bool same_root(const lp_store *a, const lp_store *b) {
    return a->bucket == b->bucket ||
           (a->bucket && b->bucket && strcmp(a->bucket->root, b->bucket->root) == 0);
}

char *lp_store_name_for(const lp_store *store, const char *location) {
    lp_error ignored;
    lp_store *other = lp_store_open(location, &ignored);
    lp_buf name = {0};
    bool reachable = other && same_root(store, other);
    if (reachable)
        lp_put_name(&name, store, lp_view_of(other->key));
    lp_store_close(other);
    if (reachable && !lp_store_is_foreign(lp_buf_text(&name)))
        return lp_buf_text(&name);
    lp_buf_free(&name);
    return NULL;
}

bool lp_store_contains(const lp_store *outer, const lp_store *inner) {
    if (!same_root(outer, inner))
        return false;
    if (lp_path_contains(outer->url, inner->url))
        return true;
    if (outer->bucket)
        return false;
    char *real_outer = lp_path_resolve(outer->url), *real_inner = lp_path_resolve(inner->url);
    bool inside = lp_path_contains(real_outer, real_inner);
    free(real_outer);
    free(real_inner);
    return inside;
}

bool lp_fail_at(lp_error *err, lp_code code, const lp_store *store, const char *name, const char *format,
                ...) {
    char *url = lp_store_url_of(store, name);
    lp_buf what = {0};
    va_list arguments;
    va_start(arguments, format);
    lp_put_vformat(&what, format, arguments);
    va_end(arguments);
    lp_error_set(err, code, "%s: %s", url, lp_buf_text(&what));
    lp_buf_free(&what);
    free(url);
    return false;
}

bool lp_fail_range(lp_error *err, lp_miss miss, const lp_store *store, const lp_range *range) {
    if (lp_is_set(range->etag))
        return lp_fail_at(err, LP_E_STALE_INDEX, store, range->name, "%s since it was listed or indexed",
                          miss == LP_MISS_GONE ? "deleted" : "changed or deleted");
    if (miss == LP_MISS_GONE)
        return lp_fail_at(err, LP_E_NOT_FOUND, store, range->name, "no such %s",
                          store->bucket ? "object" : "file");
    return lp_fail_at(err, LP_E_CORRUPT_DATA, store, range->name, "truncated: it ends before byte %s",
                      lp_count_text(range->offset + range->length).text);
}

bool lp_fail_too_large(lp_error *err, const lp_store *store, const char *name, uint64_t max_bytes) {
    return lp_fail_at(err, LP_E_LIMIT, store, name, "larger than the limit of %s",
                      lp_size_text(max_bytes).text);
}
