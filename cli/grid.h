/* An answer as a table, for a terminal. */
#pragma once

#include "common/query/answer.h"

/* Puts as many of the first columns as fit in lines of `room` characters, at least one, and returns how many.
 */
size_t lp_put_grid(lp_buf *out, const lp_answer *answer, size_t room);
