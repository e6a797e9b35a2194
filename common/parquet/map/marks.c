#include "common/parquet/map/marks.h"

/* The levels of a v2 page are a block, and the cuts part the rest. */
static void cut_blocks(const lp_pq_stored_page *stored, const lp_pq_cuts *cuts, lp_pq_blocks *out) {
    uint32_t levels = lp_pq_compressed_from(&stored->format);
    lp_pq_cut from = {0}, end = {(uint32_t)stored->body.len - levels, stored->format.raw_size - levels};
    out->count = 0;
    if (levels || end.raw == 0)
        LP_PUSH(out, (lp_pq_block){.length = levels, .raw_end = levels});
    for (size_t i = 0; end.raw && i <= cuts->found.count; i++) {
        lp_pq_cut to = i < cuts->found.count ? cuts->found.items[i] : end;
        LP_PUSH(out, (lp_pq_block){.offset = levels + from.stored,
                                   .length = to.stored - from.stored,
                                   .raw_start = levels + from.raw,
                                   .raw_end = levels + to.raw,
                                   .literal = LP_MIN(from.literal, to.raw - from.raw)});
        from = to;
    }
}

typedef struct {
    const lp_pq_page *page;
    lp_pq_values values;
    uint32_t passed;      /* values, as far as the decoder has gone */
    lp_pq_mark last;      /* the mark before */
    uint32_t entry, rows; /* at that mark: the next entry, and the starts of rows behind it */
} marker;

static size_t reach(const marker *m, const lp_pq_values *values) {
    return (size_t)(lp_pq_values_reach(values) - m->page->raw.data);
}

/* Goes just past the first value that needs the byte at `boundary` or a later one, or else to the end. It
 * leaps by the mean size of a value, and takes back a leap that goes too far. */
static bool pass_boundary(marker *m, size_t boundary) {
    size_t least = 1, most = SIZE_MAX;
    for (size_t at; m->passed < m->page->value_count && (at = reach(m, &m->values)) <= boundary;) {
        size_t left = m->page->value_count - m->passed;
        size_t guess = (boundary - at) * left / (m->page->raw.len - at);
        size_t leap = LP_MIN(LP_MAX(guess - guess / 16, least), LP_MIN(most, left));
        lp_pq_values trial = m->values;
        if (!lp_pq_values_skip(&trial, leap))
            return false;
        if (leap > 1 && reach(m, &trial) > boundary) {
            most = leap / 2;
            continue;
        }
        least = reach(m, &trial) == at ? 2 * leap : 1;
        m->values = trial;
        m->passed += (uint32_t)leap;
    }
    return true;
}

static lp_pq_mark mark_here(marker *m) {
    const lp_pq_levels *levels = &m->page->levels;
    uint32_t entry = lp_pq_pass_values(levels, m->entry, m->passed - m->last.value);
    m->rows += lp_pq_count_row_starts(levels, m->entry, entry);
    m->entry = entry;
    return m->last = (lp_pq_mark){.value = m->passed,
                                  .row = m->passed ? m->rows + m->page->continues : 0,
                                  .at = (uint32_t)(m->values.runs.rest.data - m->page->raw.data),
                                  .run = m->values.runs.run};
}

bool lp_pq_mark_blocks(const lp_pq_stored_page *stored, const lp_pq_page *page, const lp_pq_cuts *cuts,
                       lp_pq_blocks *out) {
    cut_blocks(stored, cuts, out);
    marker m = {page, page->values};
    size_t start = reach(&m, &m.values);
    for (size_t i = 0; i < out->count; i++) {
        uint32_t boundary = out->items[i].raw_start;
        if (boundary > start && !pass_boundary(&m, boundary))
            return false;
        if (boundary > start && reach(&m, &m.values) <= boundary)
            out->count = i;
        else
            out->items[i].mark = mark_here(&m);
    }
    return m.values.encoding == LP_PQ_RLE_DICTIONARY ||
           lp_pq_values_skip(&m.values, page->value_count - m.passed);
}
