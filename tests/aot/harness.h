/* A scratch folder, and commands that run in it. */
#ifndef TESTS_AOT_HARNESS_H
#define TESTS_AOT_HARNESS_H

#include "support/error.h"

enum { SKIPPED = 77 };

/* What a library may need: not even the C compiler's own library. */
#define ONLY_LIBC " -nodefaultlibs -lm -lpthread -lc"
#define STRICT_C " -std=c11 -Wall -Wextra -Wpedantic -Werror -Wl,--fatal-warnings"
/* Where qemu-aarch64 finds the C library. */
#define SYSROOT "\"$(dirname \"$(" AARCH64_CC " -print-file-name=libc.so.6)\")/..\""

/* For cmocka's setup and teardown. The folder is the current one in between. */
int enter_scratch(void **state);
int leave_scratch(void **state);

/* Returns the exit status, or -1 after a signal. */
int shell(const char *format, ...) TL_PRINTF(1);
#define SUCCEEDS(...) assert_int_equal(shell(__VA_ARGS__), 0)

#endif
