#include "common/base/memory.h"

#include "common/base/buf.h"

#include <stdio.h>

static void *present(void *block) {
    if (!block) {
        fputs("lakepoint: out of memory\n", stderr);
        abort();
    }
    return block;
}

void *lp_alloc(size_t size) {
    return present(malloc(LP_MAX(size, 1)));
}

void *lp_alloc_zeroed(size_t count, size_t size) {
    return present(calloc(LP_MAX(count, 1), LP_MAX(size, 1)));
}

void *lp_resize(void *block, size_t count, size_t size) {
    return present(reallocarray(block, LP_MAX(count, 1), LP_MAX(size, 1)));
}

char *lp_strdup(const char *text) {
    return present(strdup(text));
}

char *lp_format(const char *format, ...) {
    lp_buf text = {0};
    va_list arguments;
    va_start(arguments, format);
    lp_put_vformat(&text, format, arguments);
    va_end(arguments);
    return lp_buf_text(&text);
}

void *lp_grow(void *items, size_t *capacity, size_t needed, size_t size) {
    *capacity = LP_MAX(LP_MAX(needed, 8), *capacity * 2);
    return lp_resize(items, *capacity, size);
}

void lp_sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *)) {
    if (count > 1)
        qsort(items, count, size, compare);
}
