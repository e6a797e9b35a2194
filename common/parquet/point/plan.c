#include "common/parquet/point/point.h"

#include "common/parquet/decode/codec.h"
#include "common/parquet/decode/values.h"
#include "common/parquet/map/hint.h"

/* Adds blocks of one piece, in order and each once. */
typedef struct {
    const lp_pq_piece *piece;
    uint32_t next;
    lp_pq_spans *out;
} picker;

static void pick(picker *p, uint32_t first, uint32_t last) {
    const lp_pq_page_format *format = &p->piece->format;
    if (!lp_pq_codec_restarts(format->codec) || !lp_pq_encoding_resumes(format->encoding))
        first = 0;
    for (p->next = LP_MAX(p->next, first); p->next <= last; p->next++) {
        const lp_pq_block *block = &p->piece->blocks[p->next];
        LP_PUSH(p->out, (lp_pq_span){block->offset, block->length, block->checksum, format->is_dictionary});
    }
}

/* Returns the zones that the rows may need. */
static uint32_t plan_piece(const lp_pq_piece *piece, const lp_pq_leaf *leaf, lp_pq_rows rows,
                           lp_pq_spans *out) {
    picker p = {piece, 0, out};
    if (piece->is_mapped && piece->values_at && !lp_pq_is_full(&piece->format, piece->value_count, leaf))
        pick(&p, 0, lp_pq_block_at_byte(piece, piece->values_at - 1));
    uint32_t zones = 0;
    while (rows.count) {
        uint32_t row = rows.items[0] - piece->first_row;
        uint32_t first = lp_pq_block_at_row(piece, row), last = lp_pq_block_at_row(piece, row + 1);
        pick(&p, first, last);
        for (uint32_t i = first; i <= last; i++)
            zones |= piece->blocks[i].zones;
        if (last + 1 == piece->block_count)
            break;
        /* On to the first row that needs the block after. */
        lp_pq_rows_within(&rows, piece->first_row + piece->blocks[last + 1].mark.row - 1, 0);
    }
    return zones;
}

static void plan_dictionary(const lp_pq_piece *dictionary, uint32_t zones, lp_pq_spans *out) {
    picker p = {dictionary, 0, out};
    for (uint32_t i = 0; i < dictionary->block_count; i++)
        if (zones >> lp_pq_zone_of(i, dictionary->block_count) & 1)
            pick(&p, i, i);
}

static void plan_leaf(const lp_pq_point *point, uint32_t leaf, const lp_pq_hint *hints, size_t hint_count,
                      lp_pq_spans *out) {
    const lp_pq_chunk_map *chunk = &point->map->chunks[leaf];
    lp_pq_rows rest = {point->rows, point->row_count}, within;
    uint32_t zones = 0;
    for (const lp_pq_piece *piece = NULL; lp_pq_next_piece(chunk, &rest, &piece, &within);)
        zones |= plan_piece(piece, &point->schema->leaves[leaf], within, out);
    if (!zones || !chunk->dictionary)
        return;
    uint32_t hinted = hint_count ? 0 : UINT32_MAX;
    for (size_t i = 0; i < hint_count && (zones & ~hinted); i++)
        hinted |= lp_pq_hint_zones(point->map, leaf, &hints[i]);
    plan_dictionary(chunk->dictionary, zones & hinted, out);
}

static int by_offset(const void *a, const void *b) {
    return LP_COMPARE(((const lp_pq_span *)a)->offset, ((const lp_pq_span *)b)->offset);
}

void lp_pq_plan(const lp_pq_point *point, const lp_pq_hint *hints, size_t hint_count, lp_pq_spans *out) {
    const lp_pq_group_map *map = point->map;
    if (point->row_count == 0)
        return;
    if (map->form != LP_PQ_FORM_PIECES) {
        LP_PUSH(out, (lp_pq_span){map->offset, map->length, map->checksum});
        return;
    }
    size_t start = out->count;
    const lp_pq_node *node = lp_pq_node_at(point->schema, point->column);
    for (uint32_t i = 0; i < node->leaf_count; i++)
        plan_leaf(point, node->first_leaf + i, hints, hint_count, out);
    if (out->count > start)
        lp_sort(out->items + start, out->count - start, sizeof *out->items, by_offset);
}
