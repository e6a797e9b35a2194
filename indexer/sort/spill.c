#include "indexer/sort/spill.h"

#include "common/base/temp.h"

#include <lz4.h>
#include <unistd.h>

void lp_spill_init(lp_spill *spill) {
    *spill = (lp_spill){.lock = PTHREAD_MUTEX_INITIALIZER, .fd = -1};
}

void lp_spill_close(lp_spill *spill) {
    if (spill->fd >= 0)
        close(spill->fd);
}

static bool reserve(lp_spill *spill, lp_spilled *block, lp_error *err) {
    pthread_mutex_lock(&spill->lock);
    bool ok = spill->fd >= 0 || (spill->fd = lp_temp_open(err)) >= 0;
    block->offset = spill->size;
    spill->size += block->stored_len;
    pthread_mutex_unlock(&spill->lock);
    return ok;
}

bool lp_spill_write(lp_spill *spill, lp_view bytes, lp_buf *scratch, lp_spilled *out, lp_error *err) {
    if (bytes.len > LZ4_MAX_INPUT_SIZE)
        return lp_fail(err, LP_E_LIMIT, "a record of %zu bytes is too large to sort", bytes.len);
    int room = LZ4_compressBound((int)bytes.len);
    char *stored = (char *)lp_buf_reserve(scratch, (size_t)room);
    out->len = (uint32_t)bytes.len;
    out->stored_len = (uint32_t)LZ4_compress_fast((const char *)bytes.data, stored, (int)bytes.len, room, 4);
    return reserve(spill, out, err) &&
           lp_temp_write(spill->fd, (lp_view){(const uint8_t *)stored, out->stored_len}, out->offset, err);
}

bool lp_spill_read(const lp_spill *spill, lp_spilled block, lp_buf *scratch, lp_buf *out, lp_error *err) {
    char *stored = (char *)lp_buf_reserve(scratch, block.stored_len);
    out->len = 0;
    char *bytes = (char *)lp_buf_reserve(out, block.len);
    if (!lp_temp_read(spill->fd, stored, block.stored_len, block.offset, err))
        return false;
    if (LZ4_decompress_safe(stored, bytes, (int)block.stored_len, (int)block.len) != (int)block.len)
        return lp_fail(err, LP_E_STORE, "a temporary file was damaged; point TMPDIR at another disk");
    out->len = block.len;
    return true;
}
