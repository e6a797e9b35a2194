#include "indexer/rewrite/names.h"

#include "common/base/hash.h"
#include "common/base/system.h"
#include "common/base/text.h"

#include <inttypes.h>
#include <stdio.h>

#define PREFIX LP_REWRITE_FILE_PREFIX
#define SUFFIX ".parquet"
#define FENCE_SUFFIX ".incomplete" SUFFIX

enum { HASH_DIGITS = 8 };

const char *lp_data_name(const lp_rewrite_settings *settings, const lp_staged *partition, uint32_t bucket,
                         size_t number, lp_arena *arena) {
    const char *folder = partition->folder;
    const char *end =
        number ? lp_arena_format(arena, ".%0*" PRIx32 SUFFIX, HASH_DIGITS, (uint32_t)partition->fingerprint)
               : SUFFIX;
    if (!settings->buckets)
        return lp_arena_format(arena, "%s" PREFIX "%05zu%s", folder, number, end);
    const char *value = bucket < settings->buckets ? lp_arena_format(arena, "%04" PRIu32, bucket)
                                                   : "__HIVE_DEFAULT_PARTITION__";
    uint32_t hash = (uint32_t)lp_hash_seeded(lp_view_of(settings->key), settings->buckets);
    return lp_arena_format(arena, "%s%s=%s/" PREFIX "%05zu-%0*" PRIx32 "%s", folder, settings->bucket_column,
                           value, number, HASH_DIGITS, hash, end);
}

const char *lp_fence_name(const char *first, lp_arena *arena) {
    return lp_arena_format(arena, "%.*s" FENCE_SUFFIX, (int)(strlen(first) - strlen(SUFFIX)), first);
}

/* Up to and with the last slash before `end`. */
static lp_view folder_before(const char *name, size_t end) {
    const char *slash = memrchr(name, '/', end);
    return (lp_view){(const uint8_t *)name, slash ? (size_t)(slash + 1 - name) : 0};
}

static bool take_hash(const char **at, char before) {
    bool found = **at == before && strspn(*at + 1, "0123456789abcdef") == HASH_DIGITS;
    *at += found ? 1 + HASH_DIGITS : 0;
    return found;
}

bool lp_parse_data_name(const char *name, lp_data_name_parts *out) {
    out->folder = folder_before(name, strlen(name));
    const char *at = name + out->folder.len;
    if (strncmp(at, PREFIX, strlen(PREFIX)) != 0)
        return false;
    at += strlen(PREFIX);
    size_t digits = strspn(at, "0123456789");
    out->is_first = strspn(at, "0") == digits;
    at += digits;
    if (out->folder.len && take_hash(&at, '-'))
        out->folder = folder_before(name, out->folder.len - 1);
    take_hash(&at, '.');
    return digits >= 5 && (strcmp(at, SUFFIX) == 0 || strcmp(at, FENCE_SUFFIX) == 0);
}

void lp_random_id(char out[static 17]) {
    uint64_t number;
    lp_random_bytes(&number, sizeof number);
    snprintf(out, 17, "%016" PRIx64, number);
}
