#include "common/parquet/map/hint.h"

#include "common/parquet/decode/codec.h"

enum {
    /* More rows than a few, this far apart on average, need most of every dictionary. */
    FEW_ROWS = 4,
    SCATTERED_STRIDE = 16,
    /* A hint that spares a lookup fewer bytes is not worth its place in the index. */
    LEAST_SAVING = 32 << 10,
};

typedef unsigned __int128 bit_string;
_Static_assert(sizeof(bit_string) * 8 == LP_MAX_HINT_BITS, "a hint is one integer");

/* How one leaf is written in a hint. All ones always means every candidate. */
typedef struct {
    uint32_t candidates;
    unsigned width;
    bool by_rank;   /* the rank of one candidate, rather than a bit for each */
    bool is_prefix; /* the dictionary is read from its start, so the rank is that of the last zone needed */
} coding;

static unsigned count_zones(uint32_t zones) {
    zones -= zones >> 1 & 0x55555555;
    zones = (zones & 0x33333333) + (zones >> 2 & 0x33333333);
    return ((zones + (zones >> 4)) & 0x0f0f0f0f) * 0x01010101 >> 24;
}

static uint32_t all_ones(unsigned width) {
    return (uint32_t)((UINT64_C(1) << width) - 1);
}

static uint32_t zones_between(const lp_pq_chunk_map *chunk, uint32_t first_row, uint32_t last_row) {
    uint32_t zones = 0;
    const lp_pq_piece *end = chunk->pieces + chunk->piece_count;
    for (const lp_pq_piece *piece = lp_pq_piece_at(chunk, first_row);
         piece < end && piece->first_row <= last_row; piece++) {
        uint32_t i = lp_pq_block_at_row(piece, LP_MAX(first_row, piece->first_row) - piece->first_row);
        for (; i < piece->block_count && piece->first_row + piece->blocks[i].mark.row <= last_row; i++)
            zones |= piece->blocks[i].zones;
    }
    return zones;
}

/* From this row to the next block. */
static lp_pq_zone_run run_from(const lp_pq_chunk_map *chunk, uint32_t row) {
    const lp_pq_piece *piece = lp_pq_piece_at(chunk, row);
    uint32_t next = lp_pq_block_at_row(piece, row - piece->first_row) + 1;
    uint32_t end =
        next < piece->block_count ? piece->first_row + piece->blocks[next].mark.row : piece->end_row;
    return (lp_pq_zone_run){row, LP_MIN(end, piece->end_row), zones_between(chunk, row, row)};
}

/* Hints are mostly made in order of their first rows, so that one search serves many. */
static uint32_t candidates_near(const lp_pq_chunk_map *chunk, const lp_pq_hint *hint, lp_pq_zone_run *last) {
    if (hint->first_row < last->first || hint->first_row >= last->end)
        *last = run_from(chunk, hint->first_row);
    return hint->last_row < last->end ? last->zones : zones_between(chunk, hint->first_row, hint->last_row);
}

static inline coding coding_of(const lp_pq_chunk_map *chunk, const lp_pq_hint *hint, uint32_t candidates) {
    coding c = {.candidates = candidates,
                .is_prefix = !lp_pq_codec_restarts(chunk->dictionary->format.codec)};
    c.by_rank = c.is_prefix || hint->first_row == hint->last_row;
    unsigned count = count_zones(c.candidates);
    if (count > 1)
        c.width = c.by_rank ? 32u - (unsigned)__builtin_clz(count) : count;
    return c;
}

static uint32_t encode(coding c, uint32_t needed) {
    if (c.by_rank && needed == 0)
        return 0;
    if (c.by_rank && !c.is_prefix && needed & (needed - 1))
        return all_ones(c.width);
    if (c.by_rank)
        return count_zones(c.candidates & all_ones(31u - (unsigned)__builtin_clz(needed)));
    uint32_t bits = 0;
    for (uint32_t rest = c.candidates, bit = 1; rest; rest &= rest - 1, bit <<= 1)
        bits |= needed & rest & -rest ? bit : 0;
    return bits;
}

static uint32_t decode(coding c, uint32_t bits) {
    if (bits == all_ones(c.width))
        return c.candidates;
    uint32_t zones = 0;
    for (uint32_t rest = c.candidates, rank = 0; rest; rest &= rest - 1, rank++) {
        bool is_picked = !c.by_rank ? bits >> rank & 1 : c.is_prefix ? rank <= bits : rank == bits;
        zones |= is_picked ? rest & -rest : 0;
    }
    return zones;
}

static uint32_t zones_needed(const lp_pq_row_zones *recorded, lp_pq_rows rows) {
    uint32_t zones = 0;
    for (size_t i = 0; i < rows.count; i++)
        zones |= recorded->legend.zones[recorded->codes.data[rows.items[i]]];
    return zones;
}

/* About how many stored bytes are in the candidates that need no fetching. */
static uint64_t saving(const lp_pq_piece *dictionary, coding c, uint32_t needed) {
    uint32_t fetched = c.is_prefix && needed ? all_ones(32u - (unsigned)__builtin_clz(needed)) : needed;
    uint32_t blocks_in_zone = (dictionary->block_count + LP_PQ_ZONES - 1) / LP_PQ_ZONES;
    return (uint64_t)count_zones(c.candidates & ~fetched) * blocks_in_zone * dictionary->blocks[0].length;
}

/* Bits past the end read as ones, so the ones at the end are left off. */
static void store_bits(lp_pq_hint *hint, bit_string zeros) {
    uint64_t high = (uint64_t)(zeros >> 64), low = (uint64_t)zeros;
    if (!zeros)
        return;
    hint->bit_count = high ? 128u - (unsigned)__builtin_clzll(high) : 64u - (unsigned)__builtin_clzll(low);
    bit_string bits = ~zeros & ~(bit_string)0 >> (LP_MAX_HINT_BITS - hint->bit_count);
    memcpy(hint->bits, &bits, sizeof bits);
}

lp_pq_hint lp_pq_hint_make(const lp_pq_group_map *map, lp_pq_row_zones *recorded, lp_pq_rows rows) {
    lp_pq_hint hint = {rows.items[0], rows.items[rows.count - 1]};
    if (rows.count > FEW_ROWS && hint.last_row - hint.first_row > rows.count * SCATTERED_STRIDE)
        return hint;
    bit_string zeros = 0;
    uint64_t saved = 0;
    for (uint32_t i = 0, at = 0; i < map->hinted_count; i++) {
        const lp_pq_chunk_map *chunk = &map->chunks[map->hinted[i]];
        coding c = coding_of(chunk, &hint, candidates_near(chunk, &hint, &recorded[i].last_run));
        if (at + c.width > LP_MAX_HINT_BITS)
            break;
        if (c.width == 0)
            continue;
        uint32_t needed = zones_needed(&recorded[i], rows);
        zeros |= (bit_string)(~encode(c, needed) & all_ones(c.width)) << at;
        saved += saving(chunk->dictionary, c, needed);
        at += c.width;
    }
    if (saved >= LEAST_SAVING)
        store_bits(&hint, zeros);
    return hint;
}

uint32_t lp_pq_hint_zones(const lp_pq_group_map *map, uint32_t leaf, const lp_pq_hint *hint) {
    bit_string bits;
    memcpy(&bits, hint->bits, sizeof bits);
    if (hint->bit_count < LP_MAX_HINT_BITS)
        bits |= ~(bit_string)0 << hint->bit_count;
    for (uint32_t i = 0, at = 0; i < map->hinted_count && map->hinted[i] <= leaf && at < hint->bit_count;
         i++) {
        const lp_pq_chunk_map *chunk = &map->chunks[map->hinted[i]];
        coding c = coding_of(chunk, hint, zones_between(chunk, hint->first_row, hint->last_row));
        if (map->hinted[i] == leaf && at + c.width <= LP_MAX_HINT_BITS)
            return decode(c, (uint32_t)(bits >> at) & all_ones(c.width));
        at += c.width;
    }
    return UINT32_MAX;
}
