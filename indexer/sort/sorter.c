/* Each producer gathers records until its share of the memory is full, then sorts and spills them as a run.
 * Readers merge the runs, or the producers' sorted records where nothing was spilled. In memory and on disk
 * a record is its sized key, then its sized payload. */
#include "indexer/sort/sorter.h"

#include "common/base/memory.h"
#include "common/base/system.h"
#include "indexer/sort/heap.h"
#include "indexer/sort/radix.h"
#include "indexer/sort/spill.h"

enum {
    CHUNK_BYTES = 256 << 10,
    BLOCK_BYTES = 64 << 10,
    LEAST_FAN_IN = 4,
    PREFETCH_AHEAD = 16,
    PREFETCHED_TIES = 1024
};

/* Where ties go this deep, comparing whole keys beats ranking them eight bytes at a time. */
enum { DEEPEST_RANK = 128 };

typedef struct {
    lp_spilled place;
    uint64_t last_prefix;
} block;

typedef LP_VEC(block) run;

typedef struct {
    LP_VEC(lp_buf) chunks; /* those past `chunks_used` are left from before a reset */
    size_t chunks_used, chunk_bytes;
    LP_VEC(lp_ranked) slots; /* a key's prefix, and its record */
    LP_VEC(run) runs;
    uint64_t records, bytes;
    char apart[64]; /* keeps producers off each other's cache lines */
} producer;

struct lp_sorter {
    uint64_t share; /* of the memory, for each thread */
    unsigned threads;
    producer *producers;
    LP_VEC(run) runs; /* every producer's, once finished */
    lp_spill spill;
};

/* One sorted sequence under a reader: slots in memory, or a run's blocks. */
typedef struct {
    lp_record record;
    uint64_t prefix;
    const lp_ranked *slot, *slots_end;
    const block *next_block, *blocks_end;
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

static void put_record(lp_buf *out, lp_record record) {
    lp_put_sized(out, record.key);
    lp_put_sized(out, record.payload);
}

static inline lp_record take_record(lp_view *cursor) {
    lp_record record = {0};
    lp_take_sized(cursor, &record.key);
    lp_take_sized(cursor, &record.payload);
    return record;
}

static inline lp_record record_of(const lp_ranked *slot) {
    return take_record(&(lp_view){slot->pointer, SIZE_MAX});
}

static int compare_slots(const void *a, const void *b) {
    return lp_view_compare(record_of(a).key, record_of(b).key);
}

/* Moves `depth` past the further words that all of the keys share. */
static size_t skip_shared(const lp_ranked *slots, size_t count, size_t depth) {
    for (size_t i = 0; i < count && i < PREFETCHED_TIES; i++) {
        __builtin_prefetch(slots[i].pointer);
        __builtin_prefetch(slots[i].pointer + 56);
    }
    lp_view first = record_of(&slots[0]).key;
    size_t shared = first.len;
    for (size_t i = 1; i < count && shared > depth; i++) {
        lp_view key = record_of(&slots[i]).key;
        size_t at = depth, end = LP_MIN(shared, key.len);
        while (at + 8 <= end && lp_load_u64(key.data + at) == lp_load_u64(first.data + at))
            at += 8;
        shared = at;
    }
    return LP_MAX(shared, depth);
}

/* False if every key ends before `depth`. */
static bool rank_at(lp_ranked *slots, size_t count, size_t depth) {
    bool any = false;
    for (size_t i = 0; i < count; i++) {
        lp_view key = record_of(&slots[i]).key;
        any |= key.len > depth;
        slots[i].rank = lp_key_prefix(lp_view_from(key, LP_MIN(depth, key.len)));
    }
    return any;
}

/* Sorts keys that agree before `depth`, and are ranked by the eight bytes there. Ranks are kept. */
static void sort_slots(lp_ranked *slots, lp_ranked *scratch, size_t count, size_t depth) {
    lp_radix_sort(slots, scratch, count);
    for (size_t start = 0, end = 0; start < count; start = end) {
        uint64_t rank = slots[start].rank;
        while (end < count && slots[end].rank == rank)
            end++;
        if (end - start == 1)
            continue;
        size_t next = skip_shared(slots + start, end - start, depth + 8);
        if (depth < DEEPEST_RANK && rank_at(slots + start, end - start, next))
            sort_slots(slots + start, scratch, end - start, next);
        else
            lp_sort(slots + start, end - start, sizeof *slots, compare_slots);
        for (size_t i = start; i < end; i++)
            slots[i].rank = rank;
    }
}

static bool is_sorted(const producer *from) {
    for (size_t i = 1; i < from->slots.count; i++)
        if (compare_slots(&from->slots.items[i - 1], &from->slots.items[i]) > 0)
            return false;
    return true;
}

static void sort_producer(producer *from) {
    if (is_sorted(from))
        return;
    lp_ranked *scratch = lp_resize(NULL, from->slots.count + 1, sizeof *scratch);
    sort_slots(from->slots.items, scratch, from->slots.count, 0);
    free(scratch);
}

static void empty_producer(producer *from) {
    LP_EACH (chunk, &from->chunks)
        lp_buf_free(chunk);
    LP_VEC_FREE(&from->chunks);
    LP_VEC_FREE(&from->slots);
    from->chunks_used = from->chunk_bytes = 0;
}

static lp_sorter_reader *new_reader(const lp_sorter *sorter, uint64_t first, uint64_t last) {
    lp_sorter_reader *reader = LP_NEW(lp_sorter_reader);
    *reader = (lp_sorter_reader){.spill = &sorter->spill, .first = first, .last = last};
    return reader;
}

static void read_slots(lp_sorter_reader *reader, const producer *from) {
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

static void read_run(lp_sorter_reader *reader, const run *from) {
    source blocks = {.next_block = from->items, .blocks_end = from->items + from->count};
    while (blocks.next_block < blocks.blocks_end && blocks.next_block->last_prefix < reader->first)
        blocks.next_block++;
    LP_PUSH(&reader->sources, blocks);
}

lp_sorter_reader *lp_sorter_read(const lp_sorter *sorter, uint64_t first, uint64_t last) {
    lp_sorter_reader *reader = new_reader(sorter, first, last);
    for (unsigned i = 0; i < sorter->threads; i++)
        read_slots(reader, &sorter->producers[i]);
    for (size_t i = 0; i < sorter->runs.count; i++)
        read_run(reader, &sorter->runs.items[i]);
    return reader;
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
            from->record = record_of(from->slot++);
        } else {
            if (!from->unread.len) {
                if (from->next_block == from->blocks_end)
                    return true;
                if (!lp_spill_read(reader->spill, from->next_block++->place, &reader->scratch, &from->loaded,
                                   err))
                    return false;
                from->unread = lp_buf_view(&from->loaded);
            }
            from->record = take_record(&from->unread);
        }
        from->prefix = lp_key_prefix(from->record.key);
    } while (from->prefix < reader->first);
    *found = from->prefix <= reader->last;
    return true;
}

static bool comes_first(const void *a, const void *b) {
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
    lp_heap_build(reader->heap.items, reader->heap.count, comes_first);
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
        lp_heap_sink(reader->heap.items, reader->heap.count, 0, comes_first);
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

/* Spills all that the reader gives as one of the producer's runs, and frees the reader. */
static bool write_run(lp_sorter *sorter, lp_sorter_reader *reader, producer *owner, lp_error *err) {
    run written = {0};
    lp_buf pending = {0}, scratch = {0};
    block next = {0};
    const lp_record *record;
    bool ok;
    do {
        ok = lp_sorter_next(reader, &record, err);
        if (ok && record) {
            put_record(&pending, *record);
            next.last_prefix = lp_key_prefix(record->key);
        }
        if (ok && pending.len >= (record ? BLOCK_BYTES : 1)) {
            ok = lp_spill_write(&sorter->spill, lp_buf_view(&pending), &scratch, &next.place, err);
            LP_PUSH(&written, next);
            pending.len = 0;
        }
    } while (ok && record);
    LP_PUSH(&owner->runs, written);
    lp_buf_free(&pending);
    lp_buf_free(&scratch);
    lp_sorter_reader_free(reader);
    return ok;
}

static bool spill_producer(lp_sorter *sorter, producer *from, lp_error *err) {
    if (!from->slots.count)
        return true;
    sort_producer(from);
    lp_sorter_reader *reader = new_reader(sorter, 0, UINT64_MAX);
    read_slots(reader, from);
    bool ok = write_run(sorter, reader, from, err);
    empty_producer(from);
    return ok;
}

lp_sorter *lp_sorter_new(uint64_t memory, unsigned threads) {
    lp_sorter *sorter = LP_NEW(lp_sorter);
    sorter->share = LP_MAX(memory / threads, 2 * (uint64_t)CHUNK_BYTES);
    sorter->threads = threads;
    sorter->producers = LP_NEW_ARRAY(producer, threads);
    lp_spill_init(&sorter->spill);
    return sorter;
}

/* A chunk that has room, and so will not move. */
static lp_buf *chunk_with_room(producer *to, size_t len) {
    lp_buf *chunk = to->chunks_used ? &to->chunks.items[to->chunks_used - 1] : NULL;
    if (chunk && len < chunk->capacity - chunk->len)
        return chunk;
    if (to->chunks_used == to->chunks.count)
        LP_PUSH(&to->chunks, (lp_buf){0});
    chunk = &to->chunks.items[to->chunks_used++];
    if (len >= chunk->capacity) {
        size_t capacity = LP_MAX(len + 1, CHUNK_BYTES);
        to->chunk_bytes += capacity - chunk->capacity;
        free(chunk->data);
        *chunk = (lp_buf){.data = lp_alloc(capacity), .capacity = capacity};
    }
    chunk->len = 0;
    return chunk;
}

/* Frees an unused chunk, if there is one, or else spills. */
static bool make_room(lp_sorter *sorter, producer *from, lp_error *err) {
    if (from->chunks_used == from->chunks.count)
        return spill_producer(sorter, from, err);
    lp_buf *unused = &from->chunks.items[--from->chunks.count];
    from->chunk_bytes -= unused->capacity;
    lp_buf_free(unused);
    return true;
}

bool lp_sorter_add(lp_sorter *sorter, unsigned producer_number, lp_record record, lp_error *err) {
    enum { TWO_VARINTS = 20 };
    producer *to = &sorter->producers[producer_number];
    size_t len = record.key.len + record.payload.len;
    lp_buf *chunk = chunk_with_room(to, len + TWO_VARINTS);
    LP_PUSH(&to->slots, (lp_ranked){.rank = lp_key_prefix(record.key), .pointer = chunk->data + chunk->len});
    put_record(chunk, record);
    to->records++;
    to->bytes += len;
    size_t used_to_sort = to->chunk_bytes + (to->slots.capacity + to->slots.count) * sizeof(lp_ranked);
    return used_to_sort < sorter->share || make_room(sorter, to, err);
}

static bool sort_task(void *context, size_t number, unsigned worker, lp_error *err) {
    (void)worker, (void)err;
    sort_producer(&((lp_sorter *)context)->producers[number]);
    return true;
}

static bool spill_task(void *context, size_t number, unsigned worker, lp_error *err) {
    (void)worker;
    lp_sorter *sorter = context;
    bool ok = spill_producer(sorter, &sorter->producers[number], err);
    empty_producer(&sorter->producers[number]);
    return ok;
}

/* How many runs one reader has the memory for. */
static size_t fan_in(const lp_sorter *sorter) {
    return LP_MAX(sorter->share / (2 * (uint64_t)BLOCK_BYTES), LEAST_FAN_IN);
}

static bool merge_task(void *context, size_t number, unsigned worker, lp_error *err) {
    lp_sorter *sorter = context;
    lp_sorter_reader *reader = new_reader(sorter, 0, UINT64_MAX);
    size_t start = number * fan_in(sorter), end = LP_MIN(start + fan_in(sorter), sorter->runs.count);
    for (size_t i = start; i < end; i++)
        read_run(reader, &sorter->runs.items[i]);
    return write_run(sorter, reader, &sorter->producers[worker], err);
}

/* Replaces the sorter's runs with those that the producers hold. */
static void collect_runs(lp_sorter *sorter) {
    LP_EACH (each, &sorter->runs)
        free(each->items);
    sorter->runs.count = 0;
    for (unsigned i = 0; i < sorter->threads; i++) {
        LP_EACH (each, &sorter->producers[i].runs)
            LP_PUSH(&sorter->runs, *each);
        LP_VEC_FREE(&sorter->producers[i].runs);
    }
}

bool lp_sorter_finish(lp_sorter *sorter, lp_error *err) {
    lp_task *last_records = sorter->spill.size ? spill_task : sort_task;
    bool ok = lp_parallel(sorter->threads, sorter->threads, last_records, sorter, err);
    for (collect_runs(sorter); ok && sorter->runs.count > fan_in(sorter); collect_runs(sorter)) {
        size_t merges = (sorter->runs.count + fan_in(sorter) - 1) / fan_in(sorter);
        ok = lp_parallel(merges, sorter->threads, merge_task, sorter, err);
    }
    return ok;
}

lp_sorter_totals lp_sorter_count(const lp_sorter *sorter) {
    lp_sorter_totals totals = {.spilled_bytes = sorter->spill.size};
    for (unsigned i = 0; i < sorter->threads; i++) {
        totals.records += sorter->producers[i].records;
        totals.bytes += sorter->producers[i].bytes;
    }
    return totals;
}

void lp_sorter_reset(lp_sorter *sorter) {
    collect_runs(sorter);
    LP_EACH (each, &sorter->runs)
        free(each->items);
    LP_VEC_FREE(&sorter->runs);
    for (producer *each = sorter->producers; each < sorter->producers + sorter->threads; each++)
        each->chunks_used = each->slots.count = each->records = each->bytes = 0;
    lp_spill_close(&sorter->spill);
    lp_spill_init(&sorter->spill);
}

void lp_sorter_free(lp_sorter *sorter) {
    if (!sorter)
        return;
    lp_sorter_reset(sorter);
    for (unsigned i = 0; i < sorter->threads; i++)
        empty_producer(&sorter->producers[i]);
    free(sorter->producers);
    free(sorter);
}
