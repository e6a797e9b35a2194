/* A blob that no manifest names may belong to a run that has yet to commit. So gc first commits a fence,
 * which bars every run that started before the grace period, and then deletes only those runs' blobs. */
#include "indexer/upkeep/gc.h"

#include "common/base/system.h"
#include "indexer/run/edit.h"
#include "indexer/run/inventory.h"

enum { DELETERS = 8 };

typedef struct {
    lp_target target;
    int64_t cutoff_ms;
    lp_inventory inventory;
    lp_intern needed;    /* names; the newest version's come first */
    size_t newest_count; /* how many those are */
    LP_VEC(const lp_stored_object *) garbage;
} collector;

static void need_blobs(collector *gc, const lp_manifest *manifest) {
    lp_blob_refs blobs = {0};
    lp_manifest_blobs(manifest, &blobs);
    LP_EACH (blob, &blobs)
        lp_intern_add(&gc->needed, lp_view_of(lp_blob_name_of(blob).text));
    free(blobs.items);
}

/* From `last` back to `first`, or to the version that was the newest at the cutoff. */
static bool need_versions(collector *gc, uint64_t first, uint64_t last, int64_t cutoff_ms, lp_error *err) {
    lp_arena arena = {0};
    lp_manifest manifest = {.committed_ms = INT64_MAX};
    bool ok = true;
    for (uint64_t version = last; ok && version >= first && manifest.committed_ms > cutoff_ms; version--) {
        lp_arena_reset(&arena);
        if ((ok = lp_index_read_manifest(gc->target.index, version, &arena, &manifest, err)))
            need_blobs(gc, &manifest);
    }
    lp_arena_free(&arena);
    return ok;
}

static void find_garbage(collector *gc, lp_gc_report *report) {
    *report = (lp_gc_report){0};
    gc->garbage.count = 0;
    LP_EACH (object, &gc->inventory.objects) {
        uint32_t number;
        bool needed = lp_intern_find(&gc->needed, lp_view_of(object->name), &number);
        if (object->ref.kind == LP_BLOB_MANIFEST || (needed && number < gc->newest_count))
            continue;
        int64_t born_ms = object->ref.kind == LP_BLOB_NONE ? object->modified_ms : object->ref.run.started_ms;
        if (needed || born_ms >= gc->cutoff_ms) {
            report->spared_objects++;
            report->spared_bytes += object->size;
        } else {
            report->deleted_objects++;
            report->deleted_bytes += object->size;
            LP_PUSH(&gc->garbage, object);
        }
    }
}

static bool raise_fence(void *context, lp_edit *edit, lp_error *err) {
    (void)err;
    const collector *gc = context;
    edit->unchanged = edit->manifest.fence_ms >= gc->cutoff_ms;
    edit->manifest.fence_ms = gc->cutoff_ms;
    return true;
}

static bool delete_object(void *context, size_t number, unsigned worker, lp_error *err) {
    (void)worker;
    const collector *gc = context;
    return lp_store_delete(lp_index_store(gc->target.index), gc->garbage.items[number]->name, err);
}

static bool fence_and_delete(collector *gc, const lp_snapshot *base, lp_gc_report *report, lp_error *err) {
    const lp_snapshot *fenced = lp_publish(gc->target, base, raise_fence, gc, err);
    bool ok =
        fenced && need_versions(gc, base->manifest.version + 1, fenced->manifest.version, INT64_MIN, err);
    lp_snapshot_release(fenced);
    find_garbage(gc, report);
    return ok && lp_parallel(gc->garbage.count, DELETERS, delete_object, gc, err);
}

static bool collect(collector *gc, const lp_snapshot *base, const lp_gc_options *options,
                    lp_gc_report *report, lp_error *err) {
    uint64_t version = base->manifest.version;
    if (gc->inventory.last_version > version)
        return lp_fail(err, LP_E_CORRUPT_INDEX,
                       "manifest %ju is missing though later ones exist, so nothing was deleted; restore it",
                       (uintmax_t)version + 1);
    need_blobs(gc, &base->manifest);
    gc->newest_count = gc->needed.keys.count;
    if (!need_versions(gc, 1, version, gc->cutoff_ms, err))
        return false;
    find_garbage(gc, report);
    return options->dry_run || !gc->garbage.count || fence_and_delete(gc, base, report, err);
}

bool lp_gc(lp_index *index, const lp_gc_options *options, lp_gc_report *report, lp_error *err) {
    int64_t now_ms = lp_wall_ms();
    collector gc = {.target.index = index,
                    .cutoff_ms = now_ms - (int64_t)LP_MIN(options->grace_ms, (uint64_t)now_ms)};
    const lp_snapshot *base = NULL;
    bool ok = lp_inventory_take(index, &gc.inventory, err) &&
              lp_begin_run(&gc.target, NULL, false, &base, err) && collect(&gc, base, options, report, err);
    lp_snapshot_release(base);
    lp_inventory_free(&gc.inventory);
    lp_intern_free(&gc.needed);
    free(gc.garbage.items);
    return ok;
}
