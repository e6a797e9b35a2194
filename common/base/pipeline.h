/* Work on a stream of items that must be taken and delivered in order, with the costly middle step on several
 * threads at once. */
#pragma once

#include "common/base/error.h"

/* Item N lives in slot N modulo the thread count, which no other item has until it is delivered. */
typedef struct {
    /* One at a time. `*found` arrives true, and false ends the stream. */
    bool (*take)(void *context, unsigned slot, bool *found, lp_error *err);
    bool (*work)(void *context, unsigned slot, lp_error *err);
    /* One at a time, in the order of taking, while later items are taken and worked on. */
    bool (*deliver)(void *context, unsigned slot, lp_error *err);
} lp_stages;

/* Uses up to `threads` threads, the caller's among them. Where an item fails, all those before it have been
 * delivered, and none after it is. */
bool lp_pipeline(const lp_stages *stages, void *context, unsigned threads, lp_error *err);
