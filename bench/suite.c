#include "bench/suite.h"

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
