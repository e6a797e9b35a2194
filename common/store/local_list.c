/* Walks local folders. One that symbolic links give several names is listed once, under the best of them, so
 * that neither a `latest` link nor a loop doubles a lake's files. */
#include "common/base/intern.h"
#include "common/store/backend.h"
#include "common/store/path.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>

/* Best first. A hidden name is last because callers skip it. */
typedef enum { NAME_PLAIN, NAME_LINKED, NAME_HIDDEN, NAME_RANKS } name_rank;

typedef struct {
    lp_store *store;
    lp_listing listing;
    lp_list_visitor *visit;
    void *context;
    LP_VEC(char *) waiting[NAME_RANKS];
    lp_intern seen; /* folders, by device and inode */
    lp_buf name;
} folder_walk;

static bool is_first_visit(folder_walk *walk, const char *path) {
    struct stat status;
    if (stat(path, &status) != 0)
        return true; /* Opening it will say why. */
    uint64_t identity[] = {status.st_dev, status.st_ino};
    size_t known = walk->seen.keys.count;
    return lp_intern_add(&walk->seen, (lp_view){(const uint8_t *)identity, sizeof identity}) == known;
}

/* A link up to one of these would take in everything beside the listed folder. */
static void exclude_ancestors(folder_walk *walk) {
    char *start = lp_store_url_of(walk->store, walk->listing.folder), *path = lp_path_resolve(start);
    while (path[1]) {
        char *parent = lp_path_parent(path);
        free(path);
        path = parent;
        is_first_visit(walk, path);
    }
    free(path);
    free(start);
}

static bool is_hidden(const char *part) {
    return *part == '.' || (*part == '_' && !strchr(part, '=')) || strcmp(part, "lost+found") == 0;
}

/* A link to nothing is listed as empty, so that data which is not there is not passed over in silence. */
static bool take_vanished(folder_walk *walk, const struct dirent *entry, const char *name, lp_error *err) {
    return entry->d_type != DT_LNK || !lp_listing_wants(&walk->listing, name) ||
           walk->visit(walk->context, &(lp_listed){.name = name, .etag = ""}, err);
}

static bool take_entry(folder_walk *walk, int folder_fd, const struct dirent *entry, name_rank rank,
                       lp_error *err) {
    const char *name = lp_buf_text(&walk->name);
    struct stat status = {.st_mode = S_IFDIR};
    if (entry->d_type != DT_DIR && fstatat(folder_fd, entry->d_name, &status, 0) != 0)
        return errno == ENOENT ? take_vanished(walk, entry, name, err)
                               : errno == ELOOP || lp_fail_at(err, LP_E_STORE, walk->store, name,
                                                              "cannot look at it: %s", strerror(errno));
    if (S_ISDIR(status.st_mode) && !walk->listing.shallow) {
        name_rank own = is_hidden(entry->d_name)  ? NAME_HIDDEN
                        : entry->d_type == DT_LNK ? NAME_LINKED
                                                  : NAME_PLAIN;
        LP_PUSH(&walk->waiting[LP_MAX(rank, own)], lp_strdup(name));
        return true;
    }
    if (!lp_listing_wants(&walk->listing, name))
        return true;
    if (S_ISDIR(status.st_mode))
        return walk->visit(walk->context, &(lp_listed){.name = name, .etag = "", .is_folder = true}, err);
    lp_object object;
    lp_local_describe(&status, &object);
    lp_listed listed = {
        .name = name, .etag = object.etag, .size = object.size, .modified_ms = object.modified_ms};
    return !S_ISREG(status.st_mode) || walk->visit(walk->context, &listed, err);
}

static bool take_entries(folder_walk *walk, DIR *entries, const char *folder, name_rank rank, lp_error *err) {
    bool needs_slash = *folder && !lp_view_ends_with(lp_view_of(folder), LP_LITERAL("/"));
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(entries);
        if (!entry)
            return !errno ||
                   lp_fail_at(err, LP_E_STORE, walk->store, folder, "cannot list it: %s", strerror(errno));
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        walk->name.len = 0;
        lp_put_format(&walk->name, "%s%s%s", folder, needs_slash ? "/" : "", entry->d_name);
        if (!take_entry(walk, dirfd(entries), entry, rank, err))
            return false;
    }
}

static bool list_folder(folder_walk *walk, const char *folder, name_rank rank, lp_error *err) {
    char *path = lp_store_url_of(walk->store, folder);
    bool is_new = is_first_visit(walk, path);
    DIR *entries = is_new ? opendir(path) : NULL;
    free(path);
    if (!entries)
        return !is_new || errno == ENOENT || errno == ENOTDIR || (errno == EACCES && rank == NAME_HIDDEN) ||
               lp_fail_at(err, LP_E_STORE, walk->store, folder, "cannot list it: %s", strerror(errno));
    bool ok = take_entries(walk, entries, folder, rank, err);
    closedir(entries);
    return ok;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Level by level and in order of name, so that the choice between equally good names is the same each time.
 */
static bool list_rank(folder_walk *walk, name_rank rank, lp_error *err) {
    size_t level_end = 0;
    for (size_t next = 0; next < walk->waiting[rank].count; next++) {
        if (next == level_end) {
            level_end = walk->waiting[rank].count;
            lp_sort(walk->waiting[rank].items + next, level_end - next, sizeof(char *), compare_names);
        }
        if (!list_folder(walk, walk->waiting[rank].items[next], rank, err))
            return false;
    }
    return true;
}

bool lp_local_list(lp_store *store, lp_listing listing, lp_list_visitor *visit, void *context,
                   lp_error *err) {
    folder_walk walk = {.store = store, .listing = listing, .visit = visit, .context = context};
    exclude_ancestors(&walk);
    LP_PUSH(&walk.waiting[NAME_PLAIN], lp_strdup(listing.folder));
    bool ok = true;
    for (name_rank rank = 0; rank < NAME_RANKS; rank++) {
        ok = ok && list_rank(&walk, rank, err);
        LP_EACH (name, &walk.waiting[rank])
            free(*name);
        LP_VEC_FREE(&walk.waiting[rank]);
    }
    lp_intern_free(&walk.seen);
    lp_buf_free(&walk.name);
    return ok;
}
