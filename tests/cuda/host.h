/* A host that uses the CUDA driver itself, and a small program for it to run. */
#ifndef TESTS_CUDA_HOST_H
#define TESTS_CUDA_HOST_H

#include "support/library.h"
#include "tests/common/hand_plan.h"
#include "tests/common/stand_in.h"
#include "tests/standin/driver.h"

#define FUNCTIONS(X)                                                                               \
    X(cuInit)                                                                                      \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuCtxSetCurrent)                                                                             \
    X(cuCtxGetCurrent)                                                                             \
    X(cuStreamCreate)                                                                              \
    X(cuStreamDestroy)                                                                             \
    X(cuStreamSynchronize)                                                                         \
    X(cuStreamWaitEvent)                                                                           \
    X(cuStreamBeginCapture)                                                                        \
    X(cuStreamEndCapture)                                                                          \
    X(cuEventCreate)                                                                               \
    X(cuEventDestroy)                                                                              \
    X(cuEventRecord)                                                                               \
    X(cuGraphInstantiate)                                                                          \
    X(cuGraphDestroy)                                                                              \
    X(cuGraphLaunch)                                                                               \
    X(cuGraphExecDestroy)                                                                          \
    X(cuMemAllocAsync)                                                                             \
    X(cuMemFreeAsync)                                                                              \
    X(cuMemcpyDtoDAsync)                                                                           \
    X(cuMemGetInfo)

extern struct driver {
    FUNCTIONS(TL_IMPORT_FIELD)
} driver;

#define assert_cuda(call) assert_int_equal(call, CUDA_SUCCESS)
/* How often anyone has called a function of the driver, or with NULL any. A real GPU gives zero. */
long calls_to(const char *function);
#define CALLS(function) calls_to(TL_IMPORT_NAME(function))
/* Compares counts of calls or of free memory, which only the stand-in knows exactly. */
#define assert_count(found, expected)                                                              \
    do {                                                                                           \
        long found_ = (long)(found), expected_ = (long)(expected);                                 \
        if (on_stand_in())                                                                         \
            assert_int_equal(found_, expected_);                                                   \
    } while (0)

extern tl_arena arena;

/* For a group of tests. */
int set_up(void **state);
int tear_down(void **state);

/* A plan whose code has the kernels negate(x, y), twice(x, y) and add(x, b, y). Each takes one
 * symbol too, and runs one thread per block. */
hand_plan empty_plan(void);
tl_plan_kernel kernel(const char *name);

/* y = 2 * x + 7 for n groups of four, through the workspace. A setup launch makes the 7. */
tl_program *affine(void);
/* The same from the compiler: a call to cuBLASLt, and then a kernel. */
tl_program *affine_by_library(void);

enum { GROUPS = 9, LENGTH = 4 * GROUPS, MARGIN = 4, GUARD = -1 };

/* An input and an output on the GPU, each so many elements into its allocation. */
typedef struct job {
    int first, x_shift, y_shift;
    float *x, *y;
} job;

job new_job(int first, int x_shift, int y_shift);
tl_status queue(const tl_program *program, const job *j, int64_t groups, CUstream stream);
/* Whether just so many groups are written by now. */
bool has_written(const job *j, int groups);
/* Asserts that, and frees the job. */
void finish_job(const job *j, int groups);

CUstream new_stream(void);
size_t free_memory(void);

/* In the strictest mode. The second leaves only the executable graph. */
void begin_capture(CUstream stream);
CUgraphExec end_capture(CUstream stream);

#endif
