/* An amount that threads take shares of, each waiting until there is enough left. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t total, left;
    pthread_mutex_t lock;
    pthread_cond_t given;
} lp_gate;

lp_gate lp_gate_of(uint64_t total);
/* An amount above the total counts as the total, so its taker goes alone. */
void lp_gate_take(lp_gate *gate, uint64_t amount);
bool lp_gate_take_at_once(lp_gate *gate, uint64_t amount);
void lp_gate_give(lp_gate *gate, uint64_t amount);
