#include "bench/suite.h"

#include <string.h>

const char *bench_layout_name(bench_layout layout)
{
    static const char *const names[] = {"nn", "nt", "tn", "tt"};
    return names[layout];
}

int bench_vector_bytes(const bench_settings *settings)
{
    const char *arch = settings->options.compile.arch;
    int allowed = !arch                            ? 64
                  : strcmp(arch, "x86-64") == 0    ? 16
                  : strcmp(arch, "x86-64-v3") == 0 ? 32
                                                   : 64;
    int present = 16;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw"))
        present = 64;
    else if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        present = 32;
#endif
    return allowed < present ? allowed : present;
}

bool bench_has_device(const bench_settings *settings)
{
    return !settings->no_device || cli_fail("%s", settings->no_device);
}

static double error_limit(tl_dtype dtype)
{
    switch (dtype) {
    case TL_BF16: return 5e-2;
    case TL_F16: return 1e-2;
    case TL_F32:
    case TL_F64: return 1e-4;
    default: return 0;
    }
}

bool bench_accept(tl_dtype dtype, double error)
{
    return error <= error_limit(dtype) || cli_fail("the error is %.1e, and the limit for %s is %g",
                                                   error, tl_dtype_name(dtype), error_limit(dtype));
}

int bench_threads(const bench_settings *settings, const tl_program *program)
{
    const tl_options *asked = &settings->options.compile;
    if (asked->device != TL_DEVICE_CPU)
        return 1;
    if (asked->threads > 0)
        return asked->threads;
    return program ? tl_program_thread_count(program) : 1;
}
