/* What one loop has learnt about a bucket: how long reads take, when to hedge, how many to send at once, and
 * whether it is down. No I/O and no clock; times are in nanoseconds. */
#pragma once

#include "common/base/view.h"

/* The transfers that one loop keeps in flight to one bucket; more wait in its queue. */
#define LP_MAX_TRANSFERS 1024

enum { LP_LATENCY_SAMPLES = 256 };

typedef struct {
    struct {
        float bytes, ns;
    } samples[LP_LATENCY_SAMPLES]; /* a ring */
    uint64_t sample_count, fitted_count, fitted_at;
    /* A read usually takes base_ns + bytes * ns_per_byte, and one in twenty is later than that by tail_ns. */
    double base_ns, ns_per_byte, tail_ns;
    double hedge_credit;

    double strained_share; /* of recent transfers: throttled, timed out, or long in a queue */
    uint64_t least_latency;
    unsigned window; /* the transfers allowed in flight */
    uint64_t narrowed_at;

    bool is_peer;
    uint64_t answered_at;
    unsigned failures; /* of transfers that began after that */
    uint64_t failing_since;
    bool is_down;
} lp_health;

void lp_health_init(lp_health *health, bool is_peer);

/* The store answered a transfer that began at `began`, even if with a refusal. */
void lp_health_note_reply(lp_health *health, uint64_t began, uint64_t now);
/* One timed out, broke, or got a 5xx. `is_strain` where that may come of asking too much. */
void lp_health_note_failure(lp_health *health, bool is_strain, uint64_t began, uint64_t now);
void lp_health_note_latency(lp_health *health, uint64_t bytes, uint64_t latency, uint64_t now);

/* The age at which a read of this size is worth a second request; 0 until enough is known. */
uint64_t lp_health_hedge_after(const lp_health *health, uint64_t bytes);
/* Each read earns a twentieth of a hedge, and a hedge is taken only if it can be paid for. */
void lp_health_earn_hedge(lp_health *health);
bool lp_health_take_hedge(lp_health *health);
