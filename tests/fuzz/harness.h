/* What the fuzzers share. Each runs in a folder of its own, which has a folder "seeds". */
#ifndef TESTS_FUZZ_HARNESS_H
#define TESTS_FUZZ_HARNESS_H

#include "support/bytes.h"

#include <tenlo/tenlo.h>

/* Each fuzzer defines these two. The first runs once, and may add seeds. */
void fuzz_prepare(void);
void fuzz_one(tl_bytes input);

/* Aborts unless the condition holds. */
#define DEMAND(condition) ((condition) ? (void)0 : fuzz_fail(#condition))
_Noreturn void fuzz_fail(const char *condition);

/* Whether the status is TL_OK. Input may be refused, but TL_ERR_INTERNAL is a fault. */
bool is_taken(tl_status status);

void write_file(const char *path, tl_bytes contents);
void add_seed(tl_bytes contents);
/* These two are for fuzz_prepare, and their results are never freed. */
tl_bytes read_file(const char *path);
const char *only_file_in(const char *folder);

/* The input with a zero byte after it, for free(). */
char *as_text(tl_bytes input);

#endif
