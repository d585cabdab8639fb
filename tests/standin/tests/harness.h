/* What the tests of the stand-ins share. */
#ifndef TL_STANDIN_HARNESS_H
#define TL_STANDIN_HARNESS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "../cuda_12.h"

#define assert_cuda(call) assert_int_equal(call, CUDA_SUCCESS)

/* A test with a fresh context current, and with the stand-in's switches at their defaults. */
#define GPU_TEST(name) cmocka_unit_test_setup_teardown(name, open_gpu, close_gpu)
int open_gpu(void **state);
int close_gpu(void **state);

/* Clears a fault, and with it all memory and modules. */
void reset_gpu(void);

/* The caller frees the result. */
char *compile_cubin(const char *source, const char *arch);

CUdeviceptr allocate(size_t bytes);
CUdeviceptr upload(const void *data, size_t bytes);

/* Collects standard error between the two calls. The text lasts until the next pair. */
void start_listening(void);
const char *stop_listening(void);

void assert_mentions(const char *text, const char *part);

#endif
