#include "bench/harness/suite.h"

#include <string.h>

const char *bench_layout_name(bench_layout layout)
{
    static const char *const names[] = {"nn", "nt", "tn", "tt"};
    return names[layout];
}

void bench_for_each_type(const bench_settings *settings, bench_report *report,
                         const bench_type *on_a_gpu, int count,
                         void (*run)(const bench_settings *settings, bench_report *report))
{
    if (settings->dtype_given || settings->options.compile.device != TL_DEVICE_CUDA) {
        run(settings, report);
        return;
    }
    for (int i = 0; i < count; i++) {
        bench_settings typed = *settings;
        typed.dtype = on_a_gpu[i].dtype;
        typed.options.compile.tf32 = on_a_gpu[i].tf32;
        run(&typed, report);
    }
}

static bool allows_tf32(const bench_settings *settings, tl_dtype dtype)
{
    const tl_options *options = &settings->options.compile;
    return dtype == TL_F32 && options->tf32 && options->device == TL_DEVICE_CUDA;
}

bool bench_uses_tf32(const bench_settings *settings)
{
    return allows_tf32(settings, settings->dtype);
}

const char *bench_type_suffix(const bench_settings *settings)
{
    static const char *const suffixes[] = {
        [TL_F16] = "_f16", [TL_BF16] = "_bf16", [TL_F32] = "", [TL_F64] = "_f64"};
    return bench_uses_tf32(settings) ? "_tf32" : suffixes[settings->dtype];
}

bool bench_wants_small_sizes(const bench_settings *settings)
{
    return settings->small || settings->emulated ||
           settings->options.compile.device == TL_DEVICE_REFERENCE;
}

double bench_tuning_seconds(const bench_settings *settings)
{
    return settings->emulated ? 0 : settings->seconds / 100;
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
    return !settings->no_device || tool_fail("%s", settings->no_device);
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

bool bench_accept(const bench_settings *settings, tl_dtype dtype, double error)
{
    bool tf32 = allows_tf32(settings, dtype); /* which has the digits of f16 */
    double limit = error_limit(tf32 ? TL_F16 : dtype);
    return error <= limit || tool_fail("the error is %.1e, and the limit for %s is %g", error,
                                       tf32 ? "tf32" : tl_dtype_name(dtype), limit);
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
