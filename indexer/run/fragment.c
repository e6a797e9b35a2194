#include "indexer/run/fragment.h"

/* A smaller part is not worth its object; a larger one is slow to write again after a failure. */
enum { LEAST_PART_BYTES = 8 << 20, MOST_PART_BYTES = 1 << 30 };

bool lp_put_packed(lp_target target, lp_blob_kind kind, lp_buf *tail, lp_blob_ref *out, lp_error *err) {
    bool ok = lp_index_put_blob(target.index, target.run, kind, lp_buf_view(tail), out, err);
    lp_buf_free(tail);
    return ok;
}

bool lp_put_file_list(lp_target target, const lp_file *files, size_t count, lp_blob_ref *out, lp_error *err) {
    lp_buf packed = {0};
    lp_files_pack(&packed, files, count);
    return lp_put_packed(target, LP_BLOB_FILES, &packed, out, err);
}

bool lp_put_marks(lp_target target, const lp_mark *marks, uint32_t count, lp_blob_ref *out, lp_error *err) {
    lp_buf packed = {0};
    lp_marks_pack(&packed, marks, count);
    return lp_put_packed(target, LP_BLOB_MARKS, &packed, out, err);
}

uint64_t lp_segment_bytes(const lp_segment_ref *segment) {
    uint64_t bytes = 0;
    LP_EACH (part, &segment->parts)
        bytes += lp_stored_size(part->blob.size);
    return bytes;
}

uint32_t lp_live_file_count(const lp_segment *segment) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < segment->file_count; i++)
        count += lp_segment_is_live(segment, i);
    return count;
}

uint32_t lp_fragment_part_count(const lp_access_path *path, uint64_t bytes, uint32_t writers) {
    if (path->sorted)
        return 1;
    return (uint32_t)LP_MAX(LP_MIN(bytes / LEAST_PART_BYTES, writers), bytes / MOST_PART_BYTES + 1);
}

bool lp_fragment_write_part(lp_target target, const lp_fragment_spec *fragment, uint32_t number,
                            lp_part_feed *feed, void *context, lp_part_ref *out, lp_error *err) {
    lp_blob_writer *blob = lp_index_begin_blob(target.index, target.run, LP_BLOB_KEYS, err);
    if (!blob)
        return false;
    lp_part_options options = {fragment->path->sorted, fragment->buckets, fragment->files,
                               fragment->file_count};
    lp_part_writer *writer = lp_part_writer_new(blob, &options);
    *out = (lp_part_ref){.path = fragment->path->id, .hashes = lp_hash_slice(number, fragment->part_count)};
    bool fed = feed(context, out->hashes, writer, err);
    out->counts = lp_part_writer_end(writer);
    if (fed)
        return lp_index_finish_blob(blob, &out->blob, err);
    lp_index_abandon_blob(blob);
    return false;
}
