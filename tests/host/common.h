/* What the tests of embedding share. */
#ifndef TESTS_HOST_COMMON_H
#define TESTS_HOST_COMMON_H

#include "tests/common/ledger.h"
#include "tests/common/trial.h"

#define OK(call) EXPECT_STATUS(call, TL_OK, "")
/* The message must hold the words. */
#define EXPECT_STATUS(call, status, words) expect_status(__FILE__, __LINE__, call, status, words)
void expect_status(const char *file, int line, tl_status found, tl_status wanted,
                   const char *words);

/* The CPU, or without LLVM the interpreter. TENLO_TEST_DEVICE=ref or cuda picks another. */
tl_device tested_device(void);

/* Whether a sanitizer is on, which takes stack, address space and time. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED 1
#elif defined(__has_feature)
#define SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define SANITIZED 0
#endif

/* Whether TENLO_LONG is set, as scripts/soak does. */
bool is_long_run(void);

/* Whether the function returns true in a child process, without crashing or hanging. */
bool passes_in_child(bool (*check)(void *), void *state);

/* Skips the test, saying why, unless the condition holds. */
#define NEEDS(condition, what)                                                                     \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            print_message("skipped: this needs %s\n", what);                                       \
            skip();                                                                                \
        }                                                                                          \
    } while (0)

/* A small network from x[rows, NET_WIDTH] to y of the same shape, in which rows is the one symbol.
 * It has packed weights, a workspace and several kernels, and differs for each variant. */
enum { NET_WIDTH = 32, NET_ROWS = 96 };
typedef float net_data[NET_ROWS][NET_WIDTH];
void build_net(tl_context *cx, int variant);

/* Builds and compiles. */
tl_status compile_net(int variant, const tl_options *options, tl_program **program);
/* Runs on a fixed input of NET_ROWS rows. `options` may be NULL, and needs no symbols. */
tl_status run_net(const tl_program *program, tl_device device, const tl_run_options *options,
                  net_data y);
/* Whether y is what a plain C loop gives. */
bool is_net_result(int variant, net_data y);
/* All three, where a wrong result is TL_ERR_INTERNAL. Frees the program. */
tl_status try_net(int variant, const tl_options *options);

#endif
