/* What the fuzzing programs share.
 *
 * An input is a letter, which chooses one of the program's forms, and then pieces with FUZZ_DIVIDER between
 * them. So a mutation may change the length of one piece and leave the others whole. */
#pragma once

#include "common/base/memory.h"
#include "common/value/type.h"

#define FUZZ_DIVIDER "\n-8<-\n"

/* Declares the stand-in that the linker calls in place of `name` (see meson.build). The linker says nothing
 * where the name or the type has changed since; with this, the compiler does. */
#define FUZZ_REPLACES(name) extern __typeof__(name) __wrap_##name, __real_##name

/* All of it is freed after the form has run. */
typedef struct {
    lp_view rest;
    lp_arena arena;
    lp_buf text, other_text; /* scratch */
    lp_error err;
} fuzz_input;

typedef struct {
    char letter;
    void (*run)(fuzz_input *in);
} fuzz_form;

/* Each program defines these. The forms end in zeros. The environment is emptied before `fuzz_set_up`, which
 * is optional, and is given the folder of the sample index. */
extern const fuzz_form fuzz_forms[];
void fuzz_set_up(const char *sample_index) __attribute__((weak));

static inline bool fuzz_has_more(const fuzz_input *in) {
    return in->rest.data;
}

/* The next piece, in a heap block of just its size; an empty one after the last. */
lp_view fuzz_piece(fuzz_input *in);
const char *fuzz_text(fuzz_input *in);
/* The next piece as a decimal number, or 0. */
uint64_t fuzz_number(fuzz_input *in);
/* The path of a file in memory with the next piece in it, until the next call. */
const char *fuzz_file(fuzz_input *in);

/* A property. The claim is a sentence that says what should hold. */
void fuzz_insist(bool holds, const char *claim);
void fuzz_insist_json(lp_view text);
/* Spells the value in every way. */
void fuzz_spell(fuzz_input *in, const lp_type *type, lp_value value);
