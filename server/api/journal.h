/* The log of requests. It has a line for each that failed on the server's side, or with --access-log for all.
 */
#pragma once

#include "server/api/service.h"

#define LP_MAX_REQUEST_ID_BYTES 128
#define LP_MAX_FAILURE_LINES 10 /* a second, for each loop, without --access-log */

/* The client's X-Request-Id if that is plain enough to repeat, else a new one. */
lp_view lp_request_id(lp_exchange *exchange);

void lp_journal_call(const lp_open_call *open, uint64_t elapsed_ns);
/* For an answer that no call carries: logs why it failed, if its caller was not told. */
void lp_journal_hidden_cause(const lp_answer *answer);
