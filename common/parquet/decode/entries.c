#include "common/parquet/decode/entries.h"

void lp_pq_entries_clear(lp_pq_entries *entries) {
    entries->repetitions.len = entries->definitions.len = entries->values.count = 0;
}

void lp_pq_entries_free(lp_pq_entries *entries) {
    lp_buf_free(&entries->repetitions);
    lp_buf_free(&entries->definitions);
    LP_VEC_FREE(&entries->values);
}

lp_value *lp_pq_entries_add(lp_pq_entries *entries, const lp_pq_levels *levels, uint32_t from, uint32_t to,
                            uint32_t value_count, lp_error *err) {
    size_t count = to - from;
    if (entries->definitions.len + count > LP_MAX_READ_VALUES) {
        lp_error_set(err, LP_E_LIMIT, "the rows that are read together hold more than %u values",
                     LP_MAX_READ_VALUES);
        return NULL;
    }
    if (levels->repetitions)
        lp_put(&entries->repetitions, levels->repetitions + from, count);
    uint8_t *definitions = lp_buf_reserve(&entries->definitions, count);
    if (levels->definitions)
        memcpy(definitions, levels->definitions + from, count);
    else
        memset(definitions, levels->max_definition, count);
    entries->definitions.len += count;
    /* Room to spread into, and never a NULL array. */
    LP_RESERVE(&entries->values, entries->definitions.len - entries->values.count + 1);
    entries->values.count += value_count;
    return entries->values.items + entries->values.count - value_count;
}

void lp_pq_entries_spread(lp_pq_entries *entries, const lp_pq_leaf *leaf) {
    lp_value *values = entries->values.items;
    const uint8_t *definitions = entries->definitions.data;
    size_t from = entries->values.count, to = entries->definitions.len;
    for (uint8_t max_definition = leaf->max_definition; to > from; to--) {
        bool is_present = definitions[to - 1] == max_definition;
        from -= is_present;
        values[to - 1] = lp_pq_value_if(is_present, values[from]);
    }
    entries->values.count = entries->definitions.len;
}
