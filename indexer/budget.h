/* The memory and threads that a command may use. */
#pragma once

#include "common/store/store.h"

#define LP_DEFAULT_BUILD_MEMORY ((uint64_t)1 << 30)
#define LP_LEAST_BUILD_MEMORY ((uint64_t)64 << 20)
#define LP_MAX_BUILD_THREADS 1024

typedef struct {
    uint64_t memory;
    uint64_t threads; /* 0 chooses by the cores and the store */
} lp_budget;

#define LP_DEFAULT_BUDGET ((lp_budget){.memory = LP_DEFAULT_BUILD_MEMORY})

/* LP_E_BAD_REQUEST, naming the option. */
bool lp_budget_check(const lp_budget *budget, lp_error *err);
/* A share of the memory that is left once the program itself has had its own. */
uint64_t lp_budget_share(const lp_budget *budget, double share);
/* How many threads should work on this store, if each needs `thread_memory`. At least one. */
unsigned lp_budget_threads(const lp_budget *budget, const lp_store *store, uint64_t thread_memory);
/* How many requests of up to 8 MiB to have under way, each on a thread that does little but wait. */
unsigned lp_budget_requests(const lp_budget *budget, const lp_store *store);
