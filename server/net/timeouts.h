/* How long a client may keep the server waiting. 0 is for ever. */
#pragma once

#include <stdint.h>

typedef struct {
    uint64_t read_ms;  /* for a handshake, and for a request from its first byte to its last */
    uint64_t write_ms; /* to take a piece of a reply */
    uint64_t idle_ms;  /* between requests */
} lp_client_timeouts;
