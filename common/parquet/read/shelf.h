/* Buffers that are filled in turn, where the earlier ones may still be borrowed from. All zeros is empty. */
#pragma once

#include "common/base/buf.h"
#include "common/base/memory.h"

typedef struct {
    LP_VEC(lp_buf) buffers;
    size_t used; /* the first so many; the rest are spare */
} lp_pq_shelf;

/* An empty buffer. The pointer is good until the next call, and the bytes until they are recycled. */
static inline lp_buf *lp_pq_shelf_take(lp_pq_shelf *shelf) {
    if (shelf->used == shelf->buffers.count)
        LP_PUSH(&shelf->buffers, (lp_buf){0});
    lp_buf *buffer = &shelf->buffers.items[shelf->used++];
    buffer->len = 0;
    return buffer;
}

/* Takes in a buffer, and leaves an empty one in its place. */
static inline void lp_pq_shelf_trade(lp_pq_shelf *shelf, lp_buf *buffer) {
    lp_buf *place = lp_pq_shelf_take(shelf), spare = *place;
    *place = *buffer;
    *buffer = spare;
}

/* Makes all but the newest spare. */
static inline void lp_pq_shelf_recycle(lp_pq_shelf *shelf) {
    if (shelf->used < 2)
        return;
    lp_buf newest = shelf->buffers.items[shelf->used - 1];
    shelf->buffers.items[shelf->used - 1] = shelf->buffers.items[0];
    shelf->buffers.items[0] = newest;
    shelf->used = 1;
}

static inline void lp_pq_shelf_free(lp_pq_shelf *shelf) {
    LP_EACH (buffer, &shelf->buffers)
        lp_buf_free(buffer);
    LP_VEC_FREE(&shelf->buffers);
}
