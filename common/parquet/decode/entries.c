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
    for (; to > from; to--)
        values[to - 1] = definitions[to - 1] == leaf->max_definition ? values[--from] : (lp_value){0};
    entries->values.count = entries->definitions.len;
}

typedef struct {
    lp_pq_entries *leaves;
    uint32_t first_leaf;
    lp_arena *arena;
} assembly;

static lp_pq_entries *leaves_of(const assembly *a, const lp_pq_node *node) {
    return &a->leaves[node->first_leaf - a->first_leaf];
}

/* A null or an empty list has one entry in each leaf beneath it, and they must agree. */
static bool pass_absent(const assembly *a, const lp_pq_node *node, uint8_t definition) {
    lp_pq_entries *leaf = leaves_of(a, node);
    for (uint32_t i = 0; i < node->leaf_count; i++, leaf++)
        if (leaf->next == leaf->definitions.len || leaf->definitions.data[leaf->next++] != definition)
            return false;
    return true;
}

static size_t count_items(const lp_pq_entries *leaf, uint8_t repetition) {
    const lp_buf *levels = &leaf->repetitions;
    size_t count = 1;
    for (size_t i = leaf->next + 1; i < levels->len && levels->data[i] >= repetition; i++)
        count += levels->data[i] == repetition;
    return count;
}

static bool assemble(const assembly *a, const lp_pq_node *node, lp_value *out) {
    lp_pq_entries *first = leaves_of(a, node);
    if (first->next == first->definitions.len)
        return false;
    if (!node->children) {
        *out = first->values.items[first->next++];
        return true;
    }
    bool repeats = node->type->kind != LP_STRUCT;
    uint8_t definition = first->definitions.data[first->next];
    if (definition < node->definition + repeats) {
        *out = definition < node->definition ? (lp_value){0} : lp_items(out, 0);
        return pass_absent(a, node, definition);
    }
    size_t fields = node->type->field_count;
    size_t count = fields * (repeats ? count_items(first, node->repetition) : 1);
    lp_value *items = lp_arena_alloc(a->arena, count * sizeof *items);
    *out = lp_items(items, count);
    for (lp_value *item = items; item < items + count;)
        for (size_t i = 0; i < fields; i++)
            if (!assemble(a, &node->children[i], item++))
                return false;
    return true;
}

static bool at_row_start(const lp_pq_entries *leaves, uint32_t count) {
    for (const lp_pq_entries *leaf = leaves; leaf < leaves + count; leaf++)
        if (leaf->next < leaf->repetitions.len && leaf->repetitions.data[leaf->next])
            return false;
    return true;
}

const lp_value *lp_pq_assemble(const lp_pq_node *column, lp_pq_entries *leaves, size_t rows, lp_arena *arena,
                               lp_error *err) {
    if (!column->children && leaves->values.count == rows)
        return leaves->values.items;
    assembly a = {leaves, column->first_leaf, arena};
    lp_value *values = lp_arena_alloc(arena, rows * sizeof *values);
    bool sound = true;
    for (uint32_t i = 0; i < column->leaf_count; i++)
        leaves[i].next = 0;
    for (size_t row = 0; sound && row < rows; row++)
        sound = at_row_start(leaves, column->leaf_count) && assemble(&a, column, &values[row]);
    for (uint32_t i = 0; i < column->leaf_count; i++)
        sound = sound && leaves[i].next == leaves[i].definitions.len;
    if (!sound)
        lp_error_set(err, LP_E_CORRUPT_DATA,
                     "the file is damaged: the levels of column '%s' make no whole rows",
                     column->element->name);
    return sound ? values : NULL;
}
