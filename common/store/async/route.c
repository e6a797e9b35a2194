/* One loop's reads from one bucket: the queue, retries, hedges, outages and warm connections.
 *
 * Both transfers of a hedged read write into the caller's buffer. Each has had its range and ETag checked by
 * then, so they write the same bytes, and the first to write the last one wins.
 *
 * While the store is down, one transfer at a time goes to it as a probe, and other reads wait briefly for its
 * outcome. So an outage costs the store almost nothing, fails reads quickly, and is over at the first good
 * reply. */
#include "common/base/system.h"
#include "common/store/async/flight.h"

#define MILLISECOND UINT64_C(1000000)
#define PROBE_WAIT_NS (250 * MILLISECOND)
/* A probe may hang on a dead connection long after the store is back. */
#define PROBE_REPLACED_NS (1000 * MILLISECOND)
#define CREDENTIALS_POLL_MS 2
/* S3 closes a connection that has been idle for about 20 s. */
#define LONGEST_IDLE_NS (14000 * MILLISECOND)
#define WARM_CHECK_MS 3000
/* So few reads in flight are not a burst that is queueing somewhere. */
#define FEW_FLIGHTS 4

static const lp_patience store_patience = {
    .attempts = 8, .first_pause_ms = 4, .longest_pause_ms = 400, .connect_ms = 2500, .silence_ms = 8000};
static const lp_patience peer_patience = {
    .attempts = 2, .first_pause_ms = 2, .longest_pause_ms = 10, .connect_ms = 250, .silence_ms = 1000};

struct lp_route {
    uv_timer_t warm_timer;
    lp_pool pool;
    lp_health health;
    lp_link queue;
    unsigned carried_count;      /* flights that have a transfer */
    uint64_t newest_answered_ns; /* the latest start of a read that has been answered */

    const lp_transfer *probe;
    char outage_cause[64];

    lp_store *warm_object;
    unsigned warm_count;
    uint64_t cold_at_ns; /* when some of that many connections will have been idle for too long */
};

static bool is_carried(const lp_flight *flight) {
    return flight->transfers[0] || flight->transfers[1];
}

static bool awaits_credentials(const lp_route *route) {
    return route->pool.bucket->keyring && !lp_keyring_is_settled(route->pool.bucket->keyring);
}

/* Sending */

static lp_transfer *attach(lp_flight *flight, lp_error *err) {
    lp_route *route = flight->route;
    lp_transfer *transfer = lp_pool_start(&route->pool, &flight->call, err);
    if (!transfer)
        return NULL;
    route->carried_count += !is_carried(flight);
    if (route->pool.active_count >= route->warm_count)
        route->cold_at_ns = transfer->exchange.began_ns + LONGEST_IDLE_NS;
    flight->transfers[flight->transfers[0] != NULL] = transfer;
    transfer->owner = flight;
    lp_transfer_send(transfer);
    return transfer;
}

static void detach(lp_flight *flight, lp_transfer *transfer) {
    flight->read->requests += transfer->exchange.requests;
    flight->read->bytes += transfer->exchange.received;
    flight->transfers[flight->transfers[1] == transfer] = NULL;
    flight->route->carried_count -= !is_carried(flight);
    transfer->owner = NULL;
}

static void send_flight(lp_flight *flight) {
    lp_route *route = flight->route;
    lp_link_remove(&flight->link);
    lp_error err;
    lp_transfer *transfer = attach(flight, &err);
    if (!transfer) {
        lp_flight_finish_later(flight, &err);
        return;
    }
    if (route->health.is_down)
        route->probe = transfer;
    uint64_t hedge_after = lp_health_hedge_after(&route->health, flight->call.range.length);
    lp_flight_wake_at(flight, hedge_after ? transfer->exchange.began_ns + hedge_after : 0);
}

static bool has_room(const lp_route *route) {
    if (route->health.is_down)
        return !route->probe || lp_now_ns() - route->probe->exchange.began_ns > PROBE_REPLACED_NS;
    return route->pool.active_count < route->health.window;
}

static void fail_for_outage(lp_flight *flight) {
    lp_error err;
    lp_fail_at(&err, LP_E_STORE, flight->store, flight->call.range.name, "the store is down (%s)",
               flight->route->outage_cause);
    lp_flight_finish_later(flight, &err);
}

static void send_or_queue(lp_flight *flight) {
    lp_route *route = flight->route;
    if (awaits_credentials(route)) {
        lp_flight_wake_at(flight, lp_now_ns() + CREDENTIALS_POLL_MS * MILLISECOND);
    } else if (has_room(route) && lp_list_is_empty(&route->queue)) {
        send_flight(flight);
    } else {
        lp_list_append(&route->queue, &flight->link);
        lp_flight_wake_at(flight, route->probe ? route->probe->exchange.began_ns + PROBE_WAIT_NS : 0);
    }
}

void lp_route_start(lp_route *route, lp_flight *flight) {
    flight->route = route;
    flight->attempts = 0;
    lp_health_earn_hedge(&route->health);
    send_or_queue(flight);
}

static void serve_queue(lp_route *route) {
    while (!lp_list_is_empty(&route->queue) && (route->health.is_down || has_room(route))) {
        lp_flight *flight = LP_CONTAINER(route->queue.next, lp_flight, link);
        if (route->health.is_down)
            fail_for_outage(flight);
        else
            send_flight(flight);
    }
}

/* Hedging */

/* A read is a straggler if it is silent while the store answers others that were asked after it. A whole
 * burst that is late is waiting on something that a second request would wait on too: our own loop, the link
 * or the store's CPU. */
static bool is_straggler(const lp_route *route, const lp_transfer *transfer, uint64_t quiet_ns,
                         uint64_t now_ns) {
    const lp_exchange *exchange = &transfer->exchange;
    bool is_overtaken = route->newest_answered_ns > exchange->began_ns || route->carried_count <= FEW_FLIGHTS;
    return is_overtaken && now_ns - exchange->moved_ns >= quiet_ns && !lp_transfer_has_input(transfer);
}

static void consider_hedge(lp_flight *flight) {
    lp_route *route = flight->route;
    const lp_transfer *transfer = flight->transfers[0] ? flight->transfers[0] : flight->transfers[1];
    uint64_t now_ns = lp_now_ns(),
             hedge_after = lp_health_hedge_after(&route->health, flight->call.range.length);
    lp_error ignored;
    if (is_straggler(route, transfer, hedge_after / 2, now_ns) && has_room(route) &&
        lp_health_take_hedge(&route->health) && attach(flight, &ignored)) {
        lp_count(&lp_meters.hedges, 1);
        lp_flight_wake_at(flight, 0);
    } else {
        lp_flight_wake_at(flight, now_ns + (now_ns - transfer->exchange.began_ns) / 8);
    }
}

void lp_route_wake(lp_flight *flight) {
    if (is_carried(flight))
        consider_hedge(flight);
    else if (lp_list_is_empty(&flight->link))
        send_or_queue(flight);
    else if (flight->route->health.is_down)
        fail_for_outage(flight);
    else
        lp_flight_wake_at(flight, 0);
}

/* Ending */

void lp_route_leave(lp_flight *flight) {
    for (size_t i = 0; i < LP_COUNT(flight->transfers); i++) {
        if (flight->transfers[i]) {
            lp_exchange_abandon(&flight->transfers[i]->exchange);
            detach(flight, flight->transfers[i]);
        }
    }
    flight->route = NULL;
}

static void learn_from(lp_route *route, const lp_exchange *exchange) {
    uint64_t now_ns = lp_now_ns();
    if (lp_exchange_is_failure(exchange)) {
        bool is_strain = lp_exchange_is_throttled(exchange) || exchange->result == CURLE_OPERATION_TIMEDOUT;
        lp_health_note_failure(&route->health, is_strain, exchange->began_ns, now_ns);
        if (exchange->result != CURLE_OK)
            snprintf(route->outage_cause, sizeof route->outage_cause, "%s",
                     curl_easy_strerror(exchange->result));
        else
            snprintf(route->outage_cause, sizeof route->outage_cause, "HTTP %d", exchange->status);
        return;
    }
    lp_health_note_reply(&route->health, exchange->began_ns, now_ns);
    route->probe = NULL;
    if (exchange->status / 100 == 2 && exchange->received) {
        lp_health_note_latency(&route->health, exchange->received, now_ns - exchange->sent_ns, now_ns);
        route->newest_answered_ns = LP_MAX(route->newest_answered_ns, exchange->began_ns);
    }
}

/* Says whether the flight is over; `*failure` is then NULL or `err`. */
static bool judge_attempt(lp_flight *flight, lp_transfer *transfer, lp_error *err, const lp_error **failure) {
    detach(flight, transfer);
    lp_verdict verdict = lp_exchange_judge(&transfer->exchange, &flight->call, ++flight->attempts, err);
    *failure = verdict.kind == LP_VERDICT_DONE ? NULL : err;
    if (!*failure || is_carried(flight)) /* Its twin may yet succeed. */
        return !*failure;
    if (verdict.kind == LP_VERDICT_FAILED || flight->route->health.is_down)
        return true;
    lp_flight_wake_at(flight, lp_now_ns() + verdict.pause_ms * MILLISECOND);
    return false;
}

static void on_transfer_ended(lp_pool *pool, lp_transfer *transfer) {
    lp_route *route = LP_CONTAINER(pool, lp_route, pool);
    lp_flight *flight = transfer->owner;
    bool others_await_probe = route->probe && route->probe != transfer;
    if (!others_await_probe)
        route->probe = NULL;
    learn_from(route, &transfer->exchange);
    lp_error err;
    const lp_error *failure = NULL;
    bool is_over = flight && judge_attempt(flight, transfer, &err, &failure);
    if (!route->probe)
        serve_queue(route);
    if (is_over)
        lp_flight_finish(flight, failure);
}

/* Warm connections */

/* The HEADs all go out together, so that each takes a connection of its own. */
static void on_warm_timer(uv_timer_t *timer) {
    lp_route *route = (lp_route *)timer;
    if (lp_now_ns() < route->cold_at_ns)
        return;
    if (awaits_credentials(route)) {
        uv_timer_start(timer, on_warm_timer, CREDENTIALS_POLL_MS, WARM_CHECK_MS);
        return;
    }
    lp_store_call call = lp_call_for(route->warm_object, "HEAD", "");
    unsigned wanted = route->health.is_down ? 1 : LP_MIN(route->warm_count, route->health.window);
    lp_error ignored;
    while (route->pool.active_count < wanted && lp_pool_start(&route->pool, &call, &ignored))
        continue;
    route->cold_at_ns = lp_now_ns() + LONGEST_IDLE_NS;
}

void lp_route_warm(lp_route *route, lp_store *store, const char *name, unsigned connections) {
    if (connections <= route->warm_count)
        return;
    if (!route->warm_object)
        route->warm_object = lp_store_at(store, name);
    route->warm_count = connections;
    route->cold_at_ns = 0;
    uv_timer_start(&route->warm_timer, on_warm_timer, 0, WARM_CHECK_MS);
}

lp_route *lp_route_new(uv_loop_t *loop, lp_bucket *bucket) {
    lp_route *route = LP_NEW(lp_route);
    bool is_peer = bucket->cloud->is_near;
    uv_timer_init(loop, &route->warm_timer);
    uv_unref((uv_handle_t *)&route->warm_timer);
    lp_pool_init(&route->pool, loop, bucket, is_peer ? &peer_patience : &store_patience, on_transfer_ended);
    lp_health_init(&route->health, is_peer);
    lp_link_init(&route->queue);
    return route;
}

void lp_route_free(lp_route *route) {
    lp_pool_free(&route->pool);
    lp_store_close(route->warm_object);
    uv_close((uv_handle_t *)route, lp_free_handle);
}

lp_bucket *lp_route_bucket(const lp_route *route) {
    return route->pool.bucket;
}
