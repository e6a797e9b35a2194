/* A job takes its asks through these steps together, so that they share each round of reads:
 *
 *   begin -> consult the index -> plan -> read, wave by wave -> absorb -> settle -> conclude -> done
 *                ^   (fetch index bytes)                                     |          |
 *                +-------------------- some ask needs another round ---------+          |
 *     ^------------------------ once, where a newer index may cure a failure -----------+
 *
 * It may also start again where rivals have taken the memory that it needs.
 *
 * A step either names the next one, or starts something whose callback resumes the job. A job that is
 * released cancels what it can, and is freed when nothing that it started can still touch it. */
#include "common/base/system.h"
#include "common/catalog/catalog.h"
#include "common/catalog/fetch.h"
#include "common/engine/wave.h"

enum {
    /* Each request of a batch may plan on this much, however many there are. */
    LEAST_SHARE = 256 << 10,
    /* Less than this is not worth a trip to the shared budget: admission control bounds it. */
    UNCOUNTED_BYTES = 64 << 10,
    /* A job that starts again with the budget free can still meet rivals that arrive later. */
    MOST_RETRIES = 3,
    /* A stream that waits for memory tries again after a pause that grows by this, up to the longest. */
    PAUSE_MS = 10,
    LONGEST_PAUSE_MS = 250,
    /* A stream's pages double this many times, since each waits for the store. */
    MOST_DOUBLINGS = 3,
};

typedef void step(lp_job *job);

struct lp_job {
    lp_lane *lane;
    lp_job_options options;
    lp_grant grant;
    lp_request *requests;
    size_t count;
    lp_arena arena;
    LP_VEC(lp_open_table *) tables; /* the one version of each that it sees */
    char *cursor;                   /* for a page after the first */

    step *next;
    bool running, waiting, released, refreshed;
    unsigned retries;   /* of this page, for memory */
    unsigned doublings; /* of a stream's pages */
    uint64_t began_ns, deadline_ns;
    uint64_t held; /* of the budget */

    lp_arena page_arena, reads_arena;
    lp_reader reader;
    lp_group_reads reads;
    size_t next_read, next_refresh;
    lp_fetch *fetch;
    lp_wave *wave;
    lp_refresh *refresh;
    uv_timer_t *pause;
    lp_chore chore;

    lp_ask asks[];
};

#define EACH_ASK(ask, job) for (lp_ask *ask = (job)->asks; ask < (job)->asks + (job)->count; ask++)

static step begin, consult_index, plan, read_wave, absorb, settle, refresh_tables, conclude;

static void clear_page(lp_job *job) {
    EACH_ASK (ask, job)
        lp_ask_clear(ask);
    lp_reader_clear(&job->reader);
    lp_arena_free(&job->page_arena);
    lp_arena_free(&job->reads_arena);
    lp_quota_settle(&job->lane->engine->budget, &job->held, 0);
}

static void release_tables(lp_job *job) {
    while (job->tables.count)
        lp_open_table_release(job->tables.items[--job->tables.count]);
}

static void run(lp_job *job) {
    if (job->running)
        return;
    job->running = true;
    while (job->next && !job->waiting && !job->released) {
        step *now = job->next;
        job->next = NULL;
        now(job);
    }
    job->running = false;
    if (!job->released || job->waiting)
        return;
    clear_page(job);
    release_tables(job);
    lp_arena_free(&job->arena);
    free(job->cursor);
    free(job);
}

static void resume(void *user) {
    lp_job *job = user;
    job->fetch = NULL;
    job->wave = NULL;
    job->refresh = NULL;
    job->waiting = false;
    run(job);
}

static void chore_done(lp_chore *chore) {
    resume(LP_CONTAINER(chore, lp_job, chore));
}

static void wait_for_chore(lp_job *job, void (*work)(lp_chore *chore)) {
    job->chore = (lp_chore){.work = work, .done = chore_done, .is_long = true};
    job->waiting = true;
    lp_chore_send(&job->lane->mailbox, &job->chore);
}

static void free_pause(uv_handle_t *pause) {
    free(pause);
}

static void end_pause(uv_timer_t *pause) {
    lp_job *job = pause->data;
    job->pause = NULL;
    uv_close((uv_handle_t *)pause, free_pause);
    resume(job);
}

static void wait_for_ms(lp_job *job, uint64_t ms) {
    job->pause = LP_NEW(uv_timer_t);
    uv_timer_init(job->lane->loop, job->pause);
    job->pause->data = job;
    job->waiting = true;
    uv_timer_start(job->pause, end_pause, ms, 0);
}

static bool is_late(const lp_job *job) {
    return job->deadline_ns && lp_now_ns() > job->deadline_ns;
}

static bool is_answered(const lp_job *job) {
    for (size_t i = 0; i < job->count; i++)
        if (job->asks[i].state != LP_ASK_ANSWERED)
            return false;
    return true;
}

static void fail_unanswered(lp_job *job, const lp_error *err) {
    EACH_ASK (ask, job)
        if (ask->state != LP_ASK_ANSWERED)
            lp_ask_fail(ask, err);
}

static lp_open_table *pin_table(lp_job *job, const lp_params *params, lp_error *err) {
    const lp_engine_options *served = &job->lane->engine->options;
    size_t number;
    if (!lp_engine_choose_table(job->lane->engine, params->first[LP_P_TABLE], job->options.grant, &number,
                                err))
        return NULL;
    LP_EACH (pinned, &job->tables)
        if ((*pinned)->bound.name == served->tables[number].name)
            return *pinned;
    lp_open_table *table = lp_lane_table(job->lane, number, err);
    if (table)
        LP_ARENA_PUSH(&job->arena, &job->tables, table);
    return table;
}

static void begin(lp_job *job) {
    uint64_t round_bytes = job->lane->engine->round_bytes, sharers = LP_MAX(job->count, 1);
    lp_ask_terms terms = {
        .grant = job->options.grant,
        .default_rows = job->options.default_rows ? job->options.default_rows : LP_DEFAULT_PAGE_ROWS,
        .round_bytes = LP_MAX(round_bytes / sharers, LEAST_SHARE),
        .page_bytes = LP_MIN(LP_MAX(round_bytes / LP_MAX(sharers, 4), LEAST_SHARE), LP_MAX_ANSWER_BYTES),
        .stream_scale = 1u << job->doublings,
        .arena = job->cursor ? &job->page_arena : &job->arena,
    };
    for (size_t i = 0; i < job->count; i++) {
        lp_params params;
        lp_open_table *table;
        lp_error err;
        if (!lp_params_read(&job->requests[i], &params, &err) || !(table = pin_table(job, &params, &err))) {
            lp_ask_fail(&job->asks[i], &err);
            continue;
        }
        lp_param cursor = {.value = lp_view_of(job->cursor ? job->cursor : "")};
        if (job->cursor)
            params.first[LP_P_CURSOR] = &cursor;
        lp_ask_start(&job->asks[i], &params, table, &terms);
    }
    job->next = consult_index;
}

static void index_fetched(void *user, const lp_error *err) {
    lp_job *job = user;
    EACH_ASK (ask, job)
        if (err && ask->state != LP_ASK_ANSWERED && ask->state != LP_ASK_READING)
            lp_ask_fail(ask, err);
    resume(job);
}

static void consult_index(lp_job *job) {
    bool pending = false;
    EACH_ASK (ask, job) {
        bool waits = lp_ask_consult_index(ask, &job->reader, job->lane->engine->caches, &job->page_arena);
        ask->answer.stats.rounds += waits;
        pending |= waits;
    }
    job->next = pending ? consult_index : plan;
    if (!pending)
        return;
    lp_error err;
    job->fetch =
        lp_fetch_start(job->lane->transfers.io, &job->reader, job->deadline_ns, index_fetched, job, &err);
    job->waiting = job->fetch;
    if (!job->fetch)
        index_fetched(job, &err);
}

static void plan(lp_job *job) {
    lp_needs needs = {0};
    EACH_ASK (ask, job)
        if (ask->state == LP_ASK_READING && ask->query.kind == LP_EXPLAIN)
            lp_ask_explain(ask);
        else if (ask->state == LP_ASK_READING)
            lp_needs_add(&needs, &ask->query, &ask->round, ask, &job->reads_arena);
    job->reads = lp_group_reads_plan(&needs, &job->reads_arena);
    job->next_read = 0;
    job->next = read_wave;
}

/* Makes the job's share of the budget what it really holds. False if that is more than it can have. */
static bool account(lp_job *job, lp_error *err) {
    lp_quota *budget = &job->lane->engine->budget;
    uint64_t bytes = job->reads_arena.size + job->reader.fetched_bytes;
    EACH_ASK (ask, job)
        bytes += lp_ask_size(ask);
    bytes = bytes > UNCOUNTED_BYTES ? bytes : 0;
    bool fits = bytes <= job->held || lp_quota_take(budget, &job->held, bytes - job->held, err);
    lp_quota_settle(budget, &job->held, bytes);
    return fits;
}

static void read_wave(lp_job *job) {
    lp_error err;
    if (job->next_read == job->reads.count || is_answered(job)) {
        job->next = absorb;
        return;
    }
    job->next = read_wave;
    if (!account(job, &err)) {
        fail_unanswered(job, &err);
        return;
    }
    lp_wave_terms terms = {.lane = job->lane,
                           .held = &job->held,
                           .began_ns = job->began_ns,
                           .deadline_ns = job->deadline_ns,
                           .traces = job->options.trace && !lp_grant_hides_files(job->options.grant),
                           .ends_at_failure = job->count == 1,
                           .ended = resume,
                           .user = job};
    job->wave = lp_wave_start(&terms, &job->reads, &job->next_read);
    job->waiting = job->wave;
}

static void absorb_rounds(lp_chore *chore) {
    lp_job *job = LP_CONTAINER(chore, lp_job, chore);
    EACH_ASK (ask, job)
        if (ask->state == LP_ASK_READING)
            lp_ask_absorb(ask);
}

static void absorb(lp_job *job) {
    enum { HEAVY_CELLS = 100000 };
    uint64_t cells = 0;
    EACH_ASK (ask, job)
        cells += ask->state == LP_ASK_READING ? lp_ask_cells(ask) : 0;
    lp_arena_free(&job->reads_arena);
    job->next = settle;
    if (cells > HEAVY_CELLS)
        wait_for_chore(job, absorb_rounds);
    else
        absorb_rounds(&job->chore);
}

static void settle(lp_job *job) {
    lp_error err;
    bool fits = account(job, &err), goes_round = false;
    EACH_ASK (ask, job)
        goes_round |= ask->state == LP_ASK_CHOOSING;
    if (goes_round && fits && is_late(job))
        fits = lp_fail(&err, LP_E_DEADLINE, "the deadline passed; narrow the window or the conditions");
    if (goes_round && !fits)
        fail_unanswered(job, &err);
    job->next = is_answered(job) ? refresh_tables : consult_index;
    if (goes_round && fits) /* Others get a turn between rounds. */
        wait_for_chore(job, NULL);
}

static bool wants_newer_index(const lp_job *job, const lp_open_table *table) {
    for (size_t i = 0; i < job->count; i++)
        if (job->asks[i].wants_newer_index && job->asks[i].table == table)
            return true;
    return false;
}

/* What the first try read is still counted. */
static void start_again(lp_job *job) {
    lp_stats *spent = LP_NEW_ARRAY(lp_stats, job->count);
    for (size_t i = 0; i < job->count; i++)
        spent[i] = job->asks[i].answer.stats;
    clear_page(job);
    for (size_t i = 0; i < job->count; i++)
        job->asks[i].answer.stats = spent[i];
    free(spent);
    job->next = begin;
}

/* The later pages of a stream keep to the version that they began with, since its columns were sent. */
static void refresh_tables(lp_job *job) {
    job->next = conclude;
    if (job->refreshed || job->cursor)
        return;
    while (job->next_refresh < job->tables.count) {
        lp_open_table *table = job->tables.items[job->next_refresh++];
        if (wants_newer_index(job, table)) {
            job->refresh = lp_catalog_refresh(table->catalog, job->lane->loop, resume, job);
            job->waiting = true;
            job->next = refresh_tables;
            return;
        }
    }
    bool is_behind = false;
    LP_EACH (table, &job->tables)
        is_behind |= wants_newer_index(job, *table) &&
                     !lp_catalog_is_current((*table)->catalog, (*table)->bound.snapshot);
    if (!is_behind)
        return;
    start_again(job);
    release_tables(job);
    job->refreshed = true;
}

static bool was_crowded_out(const lp_job *job) {
    for (size_t i = 0; i < job->count; i++)
        if (!job->asks[i].failure || job->asks[i].failure->code != LP_E_OVERLOADED)
            return false;
    return job->count;
}

/* Jobs take memory as they go, so rivals can all be refused halfway. The last to let go finds it all free.
 * A stream that has begun waits for its turn, since its client could only start again from the first row. */
static bool tries_again(lp_job *job) {
    lp_quota *budget = &job->lane->engine->budget;
    lp_quota_settle(budget, &job->held, 0);
    if (job->cursor ? is_late(job) : budget->used || job->retries == MOST_RETRIES)
        return false;
    job->retries++;
    job->doublings = 0;
    start_again(job);
    if (job->cursor)
        wait_for_ms(job, LP_MIN((uint64_t)job->retries * PAUSE_MS, LONGEST_PAUSE_MS));
    return true;
}

static void conclude(lp_job *job) {
    if (was_crowded_out(job) && tries_again(job))
        return;
    double ms = (double)(lp_now_ns() - job->began_ns) / 1e6;
    EACH_ASK (ask, job)
        lp_ask_conclude(ask, ms);
    job->options.done(job, job->options.user);
}

lp_job *lp_job_new(lp_lane *lane, const lp_request *requests, size_t count, const lp_job_options *options) {
    lp_job *job = lp_alloc_zeroed(1, sizeof *job + count * sizeof *job->asks);
    job->lane = lane;
    job->options = *options;
    job->count = count;
    job->requests = lp_arena_alloc(&job->arena, count * sizeof *requests);
    for (size_t i = 0; i < count; i++)
        job->requests[i] = lp_request_copy(&requests[i], &job->arena);
    if (options->grant) {
        job->grant = lp_grant_copy(options->grant, &job->arena);
        job->options.grant = &job->grant;
    }
    return job;
}

void lp_job_run(lp_job *job) {
    job->retries = 0;
    job->began_ns = lp_now_ns();
    job->deadline_ns = job->options.timeout_ms ? job->began_ns + job->options.timeout_ms * 1000000 : 0;
    job->next = begin;
    run(job);
}

const lp_answer *lp_job_answer(const lp_job *job, size_t request) {
    return &job->asks[request].answer;
}

/* A slow client holds its page for long, so pages grow only within the first quarter of the budget. */
static unsigned next_doublings(const lp_job *job) {
    const lp_quota *budget = &job->lane->engine->budget;
    uint64_t used = budget->used, plenty = budget->limit / 4;
    return used >= plenty ? 0 : LP_MIN(job->doublings + (used + job->held < plenty), MOST_DOUBLINGS);
}

void lp_job_next_page(lp_job *job) {
    free(job->cursor);
    job->cursor = lp_strdup(job->asks->answer.next_cursor);
    job->doublings = next_doublings(job);
    clear_page(job);
    lp_job_run(job);
}

void lp_job_release(lp_job *job) {
    job->released = true;
    lp_fetch_cancel(job->fetch);
    lp_refresh_cancel(job->refresh);
    if (job->wave)
        lp_wave_abandon(job->wave);
    else if (job->pause)
        end_pause(job->pause);
    else if (job->fetch || job->refresh)
        resume(job);
    else
        run(job);
}
