/* A slice is one column of one piece, decoded: a cache item with the values and all that they borrow.
 * Texts that came from one dictionary entry are mostly stored once. */
#pragma once

#include "common/value/value.h"

size_t lp_slice_size(const lp_value *values, uint32_t count);
/* `size` is lp_slice_size of the same values. lp_item_release it. */
const lp_value *lp_slice_new(const lp_value *values, uint32_t count, size_t size);
