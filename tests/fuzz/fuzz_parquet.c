/* Parquet files, and the codecs by themselves. */
#include "common/parquet/decode/codec.h"
#include "tests/fuzz/harness.h"
#include "tests/tools/parquet_checker.h"

#include <snappy-c.h>

/* A few bytes can rightly stand for millions of values or a page of gigabytes, which would only take time. */
enum { MOST_VALUES = 50000, MOST_RAW_BYTES = 1 << 20, SPELT_ROWS = 4 };

// NOLINTBEGIN(bugprone-reserved-identifier): the linker gives the names
FUZZ_REPLACES(lp_pq_could_expand);

bool __wrap_lp_pq_could_expand(lp_pq_codec codec, size_t stored, size_t raw) {
    return __real_lp_pq_could_expand(codec, stored, raw) && raw <= MOST_RAW_BYTES;
}
// NOLINTEND(bugprone-reserved-identifier)

static bool is_small(const lp_pq_file *file) {
    uint64_t values = file->rows;
    for (uint32_t group = 0; group < file->group_count; group++)
        for (uint32_t leaf = 0; file->groups[group].rows && leaf < file->schema->leaf_count; leaf++)
            values += LP_MIN(file->groups[group].chunks[leaf].value_count, MOST_VALUES);
    return values < MOST_VALUES;
}

static void spell_first_rows(fuzz_input *in, const lp_pq_file *file) {
    const lp_type *type = &file->schema->type;
    lp_pq_reader *reader = lp_pq_reader_new(file, lp_pq_select_all(file, &in->arena));
    lp_pq_batch batch;
    if (lp_pq_reader_next(reader, &batch, &in->err))
        for (size_t row = 0; row < LP_MIN(batch.rows, SPELT_ROWS); row++)
            for (uint32_t i = 0; i < type->field_count; i++)
                fuzz_spell(in, &type->fields[i].type, batch.columns[i][row]);
    lp_pq_reader_free(reader);
}

static void whole_file(fuzz_input *in) {
    lp_view bytes = fuzz_piece(in);
    lp_pq_file *file = lp_pq_open(lp_pq_source_of(&bytes), &in->err);
    if (file && is_small(file)) {
        spell_first_rows(in, file);
        checker c = new_checker(bytes.len);
        c.rounds = 2;
        c.damaged_maps = 1;
        check_bytes(&c, bytes);
        free_checker(&c);
    }
    lp_pq_close(file);
}

/* A codec's number, the raw size, and the compressed bytes. */
static void codec(fuzz_input *in) {
    lp_pq_codec kind = fuzz_number(in) % (LP_PQ_LZ4_RAW + 1);
    size_t size = fuzz_number(in) % MOST_RAW_BYTES, their_size = size;
    lp_view stored = fuzz_piece(in);
    if (kind == LP_PQ_LZO || !lp_pq_could_expand(kind, stored.len, size))
        return;
    uint8_t *ours = lp_arena_alloc(&in->arena, size + LP_PQ_SLACK);
    lp_pq_codecs codecs = {0};
    lp_pq_cuts cuts = {.step = 256};
    if (lp_pq_decompress(&codecs, kind, stored, ours, size, &cuts) && kind == LP_PQ_SNAPPY && size) {
        char *theirs = lp_arena_alloc(&in->arena, size);
        if (snappy_uncompress((const char *)stored.data, stored.len, theirs, &their_size) == SNAPPY_OK)
            fuzz_insist(their_size == size && memcmp(ours, theirs, size) == 0,
                        "snappy decodes as in libsnappy");
    }
    LP_EACH (cut, &cuts.found)
        fuzz_insist(cut->stored <= stored.len && cut->raw < size, "a cut is inside its page");
    LP_VEC_FREE(&cuts.found);
    lp_pq_codecs_free(&codecs);
}

const fuzz_form fuzz_forms[] = {{'f', whole_file}, {'c', codec}, {0}};
