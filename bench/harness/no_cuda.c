/* In place of bare.c, gpu.c, cublas.c and cublaslt.c, in a build without the CUDA toolkit. */
#include "bench/baselines/bare.h"
#include "bench/baselines/blas.h"
#include "bench/baselines/cublaslt.h"
#include "bench/harness/gpu.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters,readability-non-const-parameter)

static bool refuse(void)
{
    return tool_fail("this build has no CUDA support");
}

bool bench_gpu_time(bench_side side, int64_t calls, double *seconds)
{
    return refuse();
}

bool bench_gpu_copy(void *to, const void *from, size_t bytes, void *stream)
{
    return refuse();
}

bool bench_gpu_open(int which)
{
    return refuse();
}

bool bench_gpu_stream(void **stream)
{
    return refuse();
}

bool bench_gpu_capture(bench_side side, void *stream, void **graph)
{
    return refuse();
}

bool bench_gpu_replay(const void *graph, void *stream)
{
    return refuse();
}

void bench_gpu_release(void *stream, void *graph)
{
}

bench_bare *bench_bare_open(void)
{
    refuse();
    return NULL;
}

void bench_bare_close(bench_bare *bare)
{
}

void *bench_bare_stream(const bench_bare *bare)
{
    return NULL;
}

bool bench_bare_compile(bench_bare *bare, int arguments)
{
    return refuse();
}

bool bench_bare_launch(const bench_bare *bare, void **parameters)
{
    return refuse();
}

bool bench_bare_attribute(const bench_bare *bare, const void *pointer)
{
    return refuse();
}

bool bench_bare_attributes(const bench_bare *bare, const void *pointer, int count)
{
    return refuse();
}

bench_lt *bench_lt_open(const char *file, char *description, size_t capacity)
{
    refuse();
    return NULL;
}

void bench_lt_close(bench_lt *lt)
{
}

bench_lt_plan *bench_lt_prepare(const bench_lt *lt, const bench_layer *layer)
{
    refuse();
    return NULL;
}

int bench_lt_algorithm_count(const bench_lt_plan *plan)
{
    return 0;
}

void bench_lt_choose(bench_lt_plan *plan, int algorithm)
{
}

double bench_lt_time(bench_lt_plan *plan, int algorithm, double seconds)
{
    return 0;
}

bench_lt_plan *bench_lt_tune(const bench_lt *lt, const bench_layer *layer, double seconds,
                             bench_row *row)
{
    refuse();
    return NULL;
}

bool bench_lt_queue(const void *plan, void *stream)
{
    return refuse();
}

static void *open_nothing(const bench_settings *settings, char *description, size_t capacity)
{
    return bench_lt_open(NULL, description, capacity);
}

const bench_blas bench_cublas = {"cublas", .open = open_nothing};
const bench_blas bench_cublaslt = {"cublaslt", .open = open_nothing};

// NOLINTEND(misc-unused-parameters,readability-non-const-parameter)
