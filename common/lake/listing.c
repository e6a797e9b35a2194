#include "common/lake/listing.h"

#include "common/base/text.h"
#include "common/lake/glob.h"

lp_lister *lp_lister_new(lp_store *store, const lp_lake_options *options) {
    lp_lister *lister = LP_NEW(lp_lister);
    *lister = (lp_lister){.public.snapshot = "", .store = store, .options = options};
    return lister;
}

void lp_listing_free(lp_lake_listing *listing) {
    if (!listing)
        return;
    lp_lister *lister = LP_CONTAINER(listing, lp_lister, public);
    lp_shared_deletes_free(&lister->deletes);
    LP_VEC_FREE(&lister->files);
    lp_arena_free(&lister->arena);
    free(lister);
}

static bool matches_any(lp_texts globs, const char *name) {
    for (size_t i = 0; i < globs.count; i++)
        if (lp_glob_matches(globs.items[i], name))
            return true;
    return false;
}

bool lp_lister_wants(lp_lister *lister, const char *name) {
    const lp_lake_options *options = lister->options;
    if (!matches_any(options->exclude, name) &&
        (!options->include.count || matches_any(options->include, name)))
        return true;
    lp_lister_skip(lister, LP_SKIP_EXCLUDED, name);
    return false;
}

/* Keeps the least names, so that the report does not depend on the store's order. */
void lp_lister_skip(lp_lister *lister, lp_skip_reason reason, const char *name) {
    lp_skipped *skipped = &lister->public.skipped[reason];
    size_t at = LP_MIN(skipped->count, LP_SKIP_EXAMPLES);
    skipped->count++;
    for (; at && strcmp(name, skipped->examples[at - 1]) < 0; at--)
        if (at < LP_SKIP_EXAMPLES)
            skipped->examples[at] = skipped->examples[at - 1];
    if (at < LP_SKIP_EXAMPLES)
        skipped->examples[at] = lp_arena_text(&lister->arena, lp_view_of(name));
}

void lp_lister_skip_where(lp_lister *lister, lp_skip_reason reason, lp_file_test *is_skipped, void *context) {
    size_t kept = 0;
    LP_EACH (file, &lister->files)
        if (is_skipped(context, file))
            lp_lister_skip(lister, reason, file->name);
        else
            lister->files.items[kept++] = *file;
    lister->files.count = kept;
}

void lp_put_skipped(lp_buf *out, const lp_lake_listing *listing) {
    static const char *const adjectives[LP_SKIP_REASONS] = {"hidden",   "temporary",   "empty", "non-Parquet",
                                                            "excluded", "uncommitted", "linked"};
    for (size_t reason = 0; reason < LP_SKIP_REASONS; reason++) {
        const lp_skipped *skipped = &listing->skipped[reason];
        if (!skipped->count)
            continue;
        lp_put_format(out, "skipped %s %s file%s: ", lp_count_text(skipped->count).text, adjectives[reason],
                      skipped->count == 1 ? "" : "s");
        for (size_t i = 0; i < LP_MIN(skipped->count, LP_SKIP_EXAMPLES); i++) {
            lp_put_text(out, i ? ", " : "");
            lp_put_printable(out, lp_view_of(skipped->examples[i]));
        }
        lp_put_text(out, skipped->count > LP_SKIP_EXAMPLES ? ", ...\n" : "\n");
    }
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const lp_lake_file *)a)->name, ((const lp_lake_file *)b)->name);
}

bool lp_lister_finish(lp_lister *lister, lp_error *err) {
    lp_lake_file *files = lister->public.files = lister->files.items;
    lister->public.file_count = lister->files.count;
    lp_sort(files, lister->files.count, sizeof *files, by_name);
    for (size_t i = 1; i < lister->files.count; i++)
        if (by_name(&files[i - 1], &files[i]) == 0)
            return lp_fail(err, LP_E_CORRUPT_DATA, "%s is listed twice", files[i].name);
    return true;
}

const lp_lake_file *lp_listing_find(const lp_lake_listing *listing, const char *name) {
    lp_lake_file wanted = {.name = name};
    return listing->file_count ? bsearch(&wanted, listing->files, listing->file_count, sizeof wanted, by_name)
                               : NULL;
}

bool lp_listing_deleted(lp_lake_listing *listing, const lp_lake_file *file, uint64_t rows, lp_row_set *out,
                        lp_error *err) {
    *out = (lp_row_set){.rows = rows};
    return !file->deletes ||
           lp_apply_deletes(LP_CONTAINER(listing, lp_lister, public)->store, file, out, err) ||
           lp_fail_in(err, "the deletes of %s", file->name);
}
