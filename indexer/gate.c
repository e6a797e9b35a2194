#include "indexer/gate.h"

#include "common/base/view.h"

lp_gate lp_gate_of(uint64_t total) {
    return (lp_gate){total, total, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
}

static bool take(lp_gate *gate, uint64_t amount, bool waits) {
    amount = LP_MIN(amount, gate->total);
    pthread_mutex_lock(&gate->lock);
    while (waits && gate->left < amount)
        pthread_cond_wait(&gate->given, &gate->lock);
    bool taken = gate->left >= amount;
    gate->left -= taken ? amount : 0;
    pthread_mutex_unlock(&gate->lock);
    return taken;
}

void lp_gate_take(lp_gate *gate, uint64_t amount) {
    take(gate, amount, true);
}

bool lp_gate_take_at_once(lp_gate *gate, uint64_t amount) {
    return take(gate, amount, false);
}

void lp_gate_give(lp_gate *gate, uint64_t amount) {
    pthread_mutex_lock(&gate->lock);
    gate->left += LP_MIN(amount, gate->total);
    pthread_cond_broadcast(&gate->given);
    pthread_mutex_unlock(&gate->lock);
}
