#include "indexer/rewrite/digest.h"

#include "common/parquet/write/identity.h"

static uint64_t stir_items(uint64_t hash, const lp_value *nested);

static inline uint64_t stir_cell(uint64_t hash, const lp_value *cell) {
    return cell->tag == LP_V_ITEMS ? stir_items(hash, cell) : lp_stir_value(hash, cell);
}

static uint64_t stir_items(uint64_t hash, const lp_value *nested) {
    hash = lp_stir(hash, (uint64_t)LP_V_ITEMS << 32 | nested->len);
    for (uint32_t i = 0; i < nested->len; i++)
        hash = stir_cell(hash, &nested->items[i]);
    return hash;
}

/* The last stir keeps two rows that swap their last cells from adding up as before. */
void lp_hash_rows(const lp_value *const *columns, size_t column_count, size_t first, size_t count,
                  uint64_t *hashes) {
    memset(hashes, 0, count * sizeof *hashes);
    for (size_t c = 0; c < column_count; c++) {
        const lp_value *cells = columns[c] + first;
        for (size_t i = 0; i < count; i++)
            hashes[i] = stir_cell(hashes[i], &cells[i]);
    }
    for (size_t i = 0; i < count; i++)
        hashes[i] = lp_stir(hashes[i], column_count);
}
