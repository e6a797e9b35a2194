/* What every command shares: its description, its options and how it ends. */
#pragma once

#include "common/base/error.h"
#include "common/base/memory.h"

enum { LP_EXIT_DONE, LP_EXIT_FAILED, LP_EXIT_USAGE };

typedef struct lp_command {
    const char *name;
    const char *synopsis;   /* what follows the name, arguments first: "LAKE INDEX --key COL" */
    const char *summary;    /* one line */
    const char *details;    /* more for --help, or NULL */
    bool reads_environment; /* --some-option falls back on LAKEPOINT_SOME_OPTION */
    int (*run)(const struct lp_command *command, int argc, char **argv);
} lp_command;

/* Strings borrowed from argv or the environment. The owner frees the array. */
typedef LP_VEC(const char *) lp_words;

typedef enum {
    LP_OPTION_FLAG,     /* bool */
    LP_OPTION_TEXT,     /* const char * */
    LP_OPTION_WORDS,    /* lp_words, an item for each use */
    LP_OPTION_NUMBER,   /* uint64_t */
    LP_OPTION_SIZE,     /* uint64_t bytes */
    LP_OPTION_DURATION, /* uint64_t milliseconds */
} lp_option_kind;

typedef struct {
    const char *name; /* without its dashes; NULL ends the table */
    lp_option_kind kind;
    void *target;         /* left alone where the option is absent */
    const char *argument; /* "SIZE"; NULL for a flag */
    const char *help;
} lp_option;

/* Parses options, in any place, and between `least` and `most` other arguments. On --help or wrong usage it
 * prints and exits. The returned arguments lie in argv, and end in NULL. */
char **lp_command_parse(const lp_command *command, int argc, char **argv, const lp_option *options,
                        size_t least, size_t most);

/* Each prints to standard error and returns the exit status. */
int lp_command_misused(const lp_command *command, const char *format, ...) LP_PRINTF(2, 3);
int lp_command_failed(const lp_error *err); /* a bad request or an unknown column is wrong usage */

/* Writes to standard output; false, with the error set, where it cannot. */
bool lp_command_print(lp_view text, lp_error *err);

extern const lp_command lp_cat_command, lp_compact_command, lp_demo_command, lp_forget_command, lp_gc_command,
    lp_index_command, lp_inspect_command, lp_lookup_command, lp_aggregate_command, lp_mcp_command,
    lp_rewrite_command, lp_serve_command, lp_token_command, lp_verify_command;
