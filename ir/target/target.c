#include "ir/target/target.h"

#include "support/cpu.h"
#include "support/vec.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KIB INT64_C(1024)

/* Worst first. Cache sizes are those of a typical core, for when the host's are not wanted. */
static const tl_target cpus[] = {
    {.arch = "x86-64",
     .vector_bytes = 16,
     .vector_registers = 16,
     .l1_bytes = 32 * KIB,
     .l2_bytes = 256 * KIB,
     .l3_bytes = 32768 * KIB},
    {.arch = "x86-64-v3",
     .needs = TL_CPU_X86_V3,
     .has_fma = true,
     .has_f16_casts = true,
     .vector_bytes = 32,
     .vector_registers = 16,
     .l1_bytes = 32 * KIB,
     .l2_bytes = 512 * KIB,
     .l3_bytes = 32768 * KIB},
    {.arch = "x86-64-v4",
     .needs = TL_CPU_X86_V3 | TL_CPU_X86_V4,
     .has_fma = true,
     .has_f16_casts = true,
     .vector_bytes = 64,
     .vector_registers = 32,
     .l1_bytes = 32 * KIB,
     .l2_bytes = 1024 * KIB,
     .l3_bytes = 32768 * KIB},
    {.arch = "x86-64-v4+bf16",
     .needs = TL_CPU_X86_V3 | TL_CPU_X86_V4 | TL_CPU_X86_BF16,
     .has_fma = true,
     .has_f16_casts = true,
     .vector_bytes = 64,
     .vector_registers = 32,
     .l1_bytes = 32 * KIB,
     .l2_bytes = 1024 * KIB,
     .l3_bytes = 32768 * KIB},
    {.arch = "aarch64", /* Armv8.0 with NEON */
     .family = TL_FAMILY_AARCH64,
     .has_fma = true,
     .has_f16_casts = true,
     .vector_bytes = 16,
     .vector_registers = 32,
     .l1_bytes = 32 * KIB,
     .l2_bytes = 512 * KIB,
     .l3_bytes = 32768 * KIB},
};

/* What every GPU that NVRTC targets has. `workers` is an H100's. */
static const tl_target gpu = {.is_gpu = true,
                              .has_fma = true,
                              .has_f16_casts = true,
                              .has_math = true,
                              .vector_bytes = 16,
                              .workers = 132,
                              .warp_threads = 32,
                              .costs = &tl_gpu_costs};

/* The most that a block may ask for. Unlisted GPUs from Ampere on have at least Ada's. An A100
 * has more, but code for it also runs on Ada. */
static int64_t shared_bytes_of(long capability)
{
    if (capability < 80)
        return 64 * KIB;
    return capability == 90 || capability == 100 ? 227 * KIB : 99 * KIB;
}

static tl_target describe_gpu(const char *arch)
{
    long capability = strtol(arch + strlen("sm_"), NULL, 10);
    tl_target target = gpu;
    target.arch = arch;
    target.shared_bytes = shared_bytes_of(capability);
    target.has_async_copies = target.has_bf16_rounding = target.has_nan_extremes = capability >= 80;
    target.matrix = strcmp(arch, "sm_90a") == 0 ? TL_MATRIX_WARPGROUP
                    : capability >= 80          ? TL_MATRIX_WARP
                                                : TL_MATRIX_NONE;
    return target;
}

/* sm_80, sm_90a, sm_120f */
static bool names_gpu(const char *arch)
{
    if (strncmp(arch, "sm_", 3) != 0)
        return false;
    size_t digits = strspn(arch + 3, "0123456789");
    const char *suffix = arch + 3 + digits;
    return (digits == 2 || digits == 3) && (!*suffix || (strchr("af", *suffix) && !suffix[1]));
}

bool tl_target_named(const char *arch, tl_target *target)
{
    if (names_gpu(arch)) {
        *target = describe_gpu(arch);
        return true;
    }
    for (int i = 0; i < TL_COUNT(cpus); i++) {
        if (strcmp(arch, cpus[i].arch) == 0) {
            *target = cpus[i];
            target->workers = 1;
            target->costs = &tl_cpu_costs;
            return true;
        }
    }
    return false;
}

bool tl_target_runs_here(const tl_target *target)
{
#ifdef __aarch64__
    tl_cpu_family own = TL_FAMILY_AARCH64;
#else
    tl_cpu_family own = TL_FAMILY_X86_64;
#endif
    return target->family == own && tl_cpu_has(target->needs);
}

static int64_t cache_bytes(int name, int64_t otherwise)
{
    long bytes = sysconf(name);
    return bytes >= 16 * KIB ? bytes : otherwise;
}

tl_target tl_target_host(void)
{
    int best = TL_COUNT(cpus) - 1;
    while (!tl_target_runs_here(&cpus[best]))
        best--;
    tl_target host = cpus[best];
    host.workers = 1;
    host.costs = &tl_cpu_costs;
    host.l1_bytes = cache_bytes(_SC_LEVEL1_DCACHE_SIZE, host.l1_bytes);
    host.l2_bytes = cache_bytes(_SC_LEVEL2_CACHE_SIZE, host.l2_bytes);
    int64_t chiplet = tl_cpu_chiplet_cache_bytes();
    host.l3_bytes = chiplet ? chiplet : cache_bytes(_SC_LEVEL3_CACHE_SIZE, host.l3_bytes);
    return host;
}
