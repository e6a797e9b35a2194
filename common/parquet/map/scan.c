#include "common/parquet/map/scan.h"

#include "common/base/hash.h"
#include "common/parquet/footer.h"
#include "common/parquet/map/mapper.h"
#include "common/parquet/read/gather.h"

#include <assert.h>

enum {
    /* A row group is one span where that costs about as little as a read for each column would. */
    SPAN_BYTES = 128 << 10,
    SPAN_BYTES_A_LEAF = 12 << 10,
    MOST_SPAN_BYTES = 1 << 20,
    /* A lookup decompresses whole the pages that it needs of such a group. */
    MOST_SPAN_RAW_BYTES_A_LEAF = 1 << 20,
    /* With more leaves, walking past the others' pages would cost too much. */
    MOST_WALKED_LEAVES = 24,
};

/* More than any machine has, and still safe to add to. */
#define TOO_MUCH_MEMORY (UINT64_C(1) << 50)

struct lp_pq_scanner {
    lp_pq_gatherer gatherer;
    size_t key_count;
    lp_pq_column unchosen; /* serves each leaf that is only mapped */
    lp_pq_mapper mapper;
    LP_VEC(lp_pq_chunk_range) bounds; /* of each chunk, in a group that is one span */
    bool has_long_chunk;              /* of more than one data page */
    uint64_t largest_page;
    lp_buf packed;
    lp_pq_group_map *map; /* NULL where no leaf is hinted */
};

lp_pq_scanner *lp_pq_scanner_new(void) {
    return LP_NEW(lp_pq_scanner);
}

void lp_pq_scanner_free(lp_pq_scanner *scanner) {
    if (!scanner)
        return;
    lp_pq_gatherer_free(&scanner->gatherer);
    lp_pq_column_free(&scanner->unchosen);
    lp_pq_mapper_free(&scanner->mapper);
    LP_VEC_FREE(&scanner->bounds);
    lp_buf_free(&scanner->packed);
    free(scanner->map);
    free(scanner);
}

void lp_pq_scan_start(lp_pq_scanner *scanner, const lp_pq_file *file, lp_pq_selection selection,
                      size_t key_count) {
    lp_pq_gatherer_start(&scanner->gatherer, file, selection, true);
    scanner->key_count = key_count;
}

static bool is_key(const lp_pq_scanner *s, uint32_t leaf) {
    const lp_pq_gatherer *g = &s->gatherer;
    for (size_t i = 0; i < s->key_count; i++)
        if (lp_pq_node_at(g->file->schema, &g->selection.columns[i])->first_leaf == leaf)
            return true;
    return false;
}

/* The length of a group that is fit to be one span, or 0. */
static uint64_t span_length(const lp_pq_group *group, uint32_t leaf_count) {
    const lp_pq_chunk *chunks = group->chunks;
    uint64_t end = 0,
             most = LP_MIN(LP_MAX(SPAN_BYTES, (uint64_t)leaf_count * SPAN_BYTES_A_LEAF), MOST_SPAN_BYTES);
    for (const lp_pq_chunk *chunk = chunks; chunk < chunks + leaf_count; chunk++) {
        if (chunk->offset < end || chunk->codec != chunks->codec ||
            chunk->raw_length > MOST_SPAN_RAW_BYTES_A_LEAF)
            return 0;
        end = chunk->offset + chunk->length;
    }
    return leaf_count && end - chunks->offset <= most ? end - chunks->offset : 0;
}

static bool scan_pages(lp_pq_scanner *s, lp_pq_column *column, lp_pq_entries *entries, lp_error *err) {
    for (size_t data_pages = 0; lp_pq_column_has_page(column);) {
        if (!lp_pq_mapper_step(&s->mapper, column, err))
            return false;
        s->largest_page = LP_MAX(s->largest_page, column->stored.whole.len + column->stored.format.raw_size);
        data_pages += !column->stored.format.is_dictionary;
        s->has_long_chunk |= data_pages > 1;
        if (entries &&
            !lp_pq_column_take(column, column->page.levels.count, entries, &s->gatherer.arena, err))
            return false;
    }
    return true;
}

static bool scan_chunk(lp_pq_scanner *s, uint32_t group, uint32_t leaf, lp_error *err) {
    lp_pq_gatherer *g = &s->gatherer;
    const lp_pq_chunk *chunks = g->file->groups[group].chunks;
    bool is_chosen = g->chosen.items[leaf];
    uint32_t slot = g->slot_of.items[leaf];
    lp_pq_column *column = is_chosen ? &g->columns.items[slot] : &s->unchosen;
    lp_pq_fetcher_release(&g->fetcher);
    if (!lp_pq_gatherer_open(g, group, leaf, column, err))
        return false;
    lp_pq_mapper_begin_chunk(&s->mapper, column, !is_key(s, leaf));
    if (!scan_pages(s, column, is_chosen ? &g->entries.items[slot] : NULL, err))
        return lp_pq_fail_in_chunk(g->file, group, leaf, err);
    lp_pq_mapper_end_chunk(&s->mapper, column);
    LP_PUSH(&s->bounds, (lp_pq_chunk_range){(uint32_t)(chunks[leaf].offset - chunks->offset),
                                            (uint32_t)(chunks[leaf].length - column->rest.len)});
    return true;
}

static void pack_span(lp_pq_scanner *s, const lp_pq_chunk *first, lp_view bytes) {
    uint32_t end = 0;
    bool walkable = !s->has_long_chunk && s->bounds.count <= MOST_WALKED_LEAVES;
    LP_EACH (chunk, &s->bounds) {
        walkable &= chunk->start == end;
        end = chunk->start + chunk->length;
    }
    lp_put_u8(&s->packed, (uint8_t)((walkable ? LP_PQ_FORM_WALKED : LP_PQ_FORM_BOUNDED) | first->codec << 2));
    lp_put_varint(&s->packed, first->offset);
    lp_put_varint(&s->packed, end);
    lp_put_u32(&s->packed, lp_checksum((lp_view){bytes.data, end}));
    if (walkable)
        return;
    end = 0;
    LP_EACH (chunk, &s->bounds) {
        lp_put_varint(&s->packed, chunk->start - end);
        lp_put_varint(&s->packed, chunk->length);
        end = chunk->start + chunk->length;
    }
}

static bool scan_group(lp_pq_scanner *s, uint32_t number, lp_error *err) {
    lp_pq_gatherer *g = &s->gatherer;
    const lp_pq_schema *schema = g->file->schema;
    const lp_pq_group *group = &g->file->groups[number];
    /* Fetched first, a small group is all in the window, which then stays for each of its chunks. */
    lp_view span = {.len = span_length(group, schema->leaf_count)};
    lp_pq_fetcher_release(&g->fetcher);
    if (span.len && !lp_pq_fetch(&g->fetcher, number, 0, span.len, &span, err))
        return false;
    lp_pq_mapper_start(&s->mapper, group->rows);
    s->bounds.count = 0;
    s->has_long_chunk = false;
    for (uint32_t leaf = 0; leaf < schema->leaf_count; leaf++)
        if (!scan_chunk(s, number, leaf, err))
            return false;
    if (span.len) {
        pack_span(s, group->chunks, span);
        return true;
    }
    lp_pq_mapper_finish(&s->mapper, &s->packed);
    if (s->mapper.hinted_count)
        s->map = lp_pq_group_map_unpack(lp_buf_view(&s->packed), schema, group->rows, err);
    return s->map || !s->mapper.hinted_count;
}

bool lp_pq_scan_next(lp_pq_scanner *scanner, lp_pq_scanned *out, lp_error *err) {
    lp_pq_gatherer *g = &scanner->gatherer;
    assert(g->next_group < g->selection.first_group + g->selection.group_count);
    uint32_t number = g->next_group++;
    const lp_pq_group *group = &g->file->groups[number];
    lp_pq_gatherer_clear(g);
    scanner->packed.len = scanner->largest_page = 0;
    free(scanner->map);
    scanner->map = NULL;
    if (group->rows &&
        !(scan_group(scanner, number, err) && lp_pq_gatherer_assemble(g, number, group->rows, err)))
        return false;
    *out = (lp_pq_scanned){group->rows, g->assembled.items, lp_buf_view(&scanner->packed),
                           scanner->largest_page};
    return true;
}

uint64_t lp_pq_scan_memory(const lp_pq_file *file, uint32_t group, const lp_path *columns,
                           size_t column_count) {
    const lp_pq_group *g = &file->groups[group];
    uint64_t passing = 0, kept = LP_MIN((uint64_t)g->rows * LP_MAX_HINTED_LEAVES, LP_MAX_RECORDED_BYTES);
    /* A chunk and a page, which with some writers is the whole chunk. */
    for (uint32_t leaf = 0; leaf < file->schema->leaf_count; leaf++)
        passing = LP_MAX(passing, g->chunks[leaf].length + g->chunks[leaf].raw_length);
    for (size_t i = 0; i < column_count; i++) {
        const lp_pq_node *node = lp_pq_node_at(file->schema, &columns[i]);
        size_t per_entry = (node->children ? 2 : 1) * (sizeof(lp_value) + 1);
        for (uint32_t leaf = node->first_leaf; leaf < node->first_leaf + node->leaf_count; leaf++) {
            uint64_t entries = LP_MAX(g->chunks[leaf].value_count, g->rows);
            if (entries > LP_MAX_READ_VALUES)
                return TOO_MUCH_MEMORY;
            kept += g->chunks[leaf].raw_length + entries * per_entry;
            kept += g->chunks[leaf].length > LP_PQ_READ_AHEAD ? 2 * LP_PQ_STRETCH_BYTES : 0;
        }
    }
    return LP_MIN(LP_PQ_READ_AHEAD, file->source.size) + passing + kept;
}

lp_pq_hint lp_pq_scan_hint(lp_pq_scanner *scanner, const uint32_t *rows, size_t count) {
    assert(count > 0);
    if (!scanner->map)
        return (lp_pq_hint){rows[0], rows[count - 1]};
    return lp_pq_hint_make(scanner->map, scanner->mapper.recorded, (lp_pq_rows){rows, count});
}
