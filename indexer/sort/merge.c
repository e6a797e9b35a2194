#include "indexer/sort/merge.h"

#include "common/base/heap.h"

enum { PREFETCH_AHEAD = 16 };

/* One sorted sequence under a reader: slots in memory, or a run's blocks. */
typedef struct {
    lp_record record;
    uint64_t prefix;
    const lp_ranked *slot, *slots_end;
    const lp_run_block *next_block, *blocks_end;
    lp_buf loaded;
    lp_view unread;
} source;

struct lp_sorter_reader {
    const lp_spill *spill;
    uint64_t first, last;
    LP_VEC(source) sources;
    LP_VEC(void *) heap;
    lp_buf scratch;
    bool started;
};

lp_sorter_reader *lp_sorter_reader_new(const lp_spill *spill, uint64_t first, uint64_t last) {
    lp_sorter_reader *reader = LP_NEW(lp_sorter_reader);
    *reader = (lp_sorter_reader){.spill = spill, .first = first, .last = last};
    return reader;
}

void lp_sorter_reader_add_pile(lp_sorter_reader *reader, const lp_pile *from) {
    size_t low = 0;
    for (size_t high = from->slots.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (from->slots.items[middle].rank < reader->first)
            low = middle + 1;
        else
            high = middle;
    }
    if (low < from->slots.count)
        LP_PUSH(&reader->sources, (source){.slot = from->slots.items + low,
                                           .slots_end = from->slots.items + from->slots.count});
}

void lp_sorter_reader_add_run(lp_sorter_reader *reader, const lp_sorted_run *from) {
    source blocks = {.next_block = from->items, .blocks_end = from->items + from->count};
    while (blocks.next_block < blocks.blocks_end && blocks.next_block->last_prefix < reader->first)
        blocks.next_block++;
    LP_PUSH(&reader->sources, blocks);
}

/* Moves to the source's next record in the reader's range; `*found` says if there is one. */
static bool advance(lp_sorter_reader *reader, source *from, bool *found, lp_error *err) {
    *found = false;
    do {
        if (from->slot != from->slots_end) {
            if (from->slots_end - from->slot > PREFETCH_AHEAD) {
                for (size_t at = 0; at < 256; at += 64)
                    __builtin_prefetch(from->slot[PREFETCH_AHEAD].pointer + at);
            }
            from->record = lp_record_in(from->slot++);
        } else {
            if (!from->unread.len) {
                if (from->next_block == from->blocks_end)
                    return true;
                if (!lp_spill_read(reader->spill, from->next_block++->place, &reader->scratch, &from->loaded,
                                   err))
                    return false;
                from->unread = lp_buf_view(&from->loaded);
            }
            from->record = lp_take_record(&from->unread);
        }
        from->prefix = lp_key_prefix(from->record.key);
    } while (from->prefix < reader->first);
    *found = from->prefix <= reader->last;
    return true;
}

static bool comes_first(const void *a, const void *b, const void *context) {
    (void)context;
    const source *x = a, *y = b;
    return x->prefix != y->prefix ? x->prefix < y->prefix : lp_view_compare(x->record.key, y->record.key) < 0;
}

static bool start_merge(lp_sorter_reader *reader, lp_error *err) {
    reader->started = true;
    LP_EACH (from, &reader->sources) {
        bool found;
        if (!advance(reader, from, &found, err))
            return false;
        if (found)
            LP_PUSH(&reader->heap, from);
    }
    lp_heap_build(reader->heap.items, reader->heap.count, comes_first, NULL);
    return true;
}

bool lp_sorter_next(lp_sorter_reader *reader, const lp_record **out, lp_error *err) {
    if (!reader->started) {
        if (!start_merge(reader, err))
            return false;
    } else if (reader->heap.count) {
        bool found;
        if (!advance(reader, reader->heap.items[0], &found, err))
            return false;
        if (!found)
            reader->heap.items[0] = reader->heap.items[--reader->heap.count];
        lp_heap_sink(reader->heap.items, reader->heap.count, 0, comes_first, NULL);
    }
    *out = reader->heap.count ? &((source *)reader->heap.items[0])->record : NULL;
    return true;
}

void lp_sorter_reader_free(lp_sorter_reader *reader) {
    if (!reader)
        return;
    LP_EACH (from, &reader->sources)
        lp_buf_free(&from->loaded);
    free(reader->sources.items);
    free(reader->heap.items);
    lp_buf_free(&reader->scratch);
    free(reader);
}
