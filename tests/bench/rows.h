/* Running `tenlo bench` as a user would, and reading its rows. */
#ifndef TL_TESTS_BENCH_ROWS_H
#define TL_TESTS_BENCH_ROWS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <jansson.h>

#define DEVICE "--device", (TENLO_WITH_LLVM ? "cpu" : "ref")

/* Skips a test that is too large for the interpreter. */
void need_llvm(void);

/* Runs the command with these arguments, checks its exit status and its number of rows, and returns
 * the rows for json_decref. With no rows expected, the JSON file must stay empty. */
#define BENCH(exit_status, row_count, ...)                                                         \
    run_bench(exit_status, row_count, (const char *[]){__VA_ARGS__, NULL})
json_t *run_bench(int exit_status, int row_count, const char *const *arguments);

/* Checks a row's identity and status, that it has times just if its status should, and that it has
 * a small error or else a reason. */
const json_t *expect_row(const json_t *rows, int which, const char *workload, const char *peer,
                         const char *status);

/* The calls of the launch suite, each beside a peer's. */
enum { LAUNCH_ROWS = 16 };
void expect_launch_rows(const json_t *rows, const char *peer, const char *status);

/* Checks the rows of the fused suite in one type and at its small sizes, from row `first` on. */
enum { FUSED_ROWS = 20 };
void expect_fused_rows(const json_t *rows, int first, const char *suffix, const char *rival,
                       const char *status);

void expect_mention(const json_t *row, const char *key, const char *part);
/* NaN for null. */
double number_in(const json_t *row, const char *key);

#endif
