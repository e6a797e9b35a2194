/* An unlinked temporary file of compressed blocks, written and read from any thread. */
#pragma once

#include "common/base/buf.h"
#include "common/base/error.h"

#include <pthread.h>

typedef struct {
    pthread_mutex_t lock;
    int fd; /* -1 until the first write */
    uint64_t size;
} lp_spill;

typedef struct {
    uint64_t offset;
    uint32_t stored_len, len;
} lp_spilled;

void lp_spill_init(lp_spill *spill);
void lp_spill_close(lp_spill *spill);

bool lp_spill_write(lp_spill *spill, lp_view bytes, lp_buf *scratch, lp_spilled *out, lp_error *err);
/* Replaces the contents of `out`. */
bool lp_spill_read(const lp_spill *spill, lp_spilled block, lp_buf *scratch, lp_buf *out, lp_error *err);
