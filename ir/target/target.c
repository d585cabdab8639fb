#include "ir/target/target.h"

#include "support/cpu.h"
#include "support/vec.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KIB INT64_C(1024)

/* Cache sizes are those of a typical core, for when the host's are not wanted. */
#define CPU(bytes, registers, l2)                                                                  \
    .vector_bytes = (bytes), .vector_registers = (registers), .l1_bytes = 32 * KIB,                \
    .l2_bytes = (l2)*KIB, .l3_bytes = 32768 * KIB
#define AVX2 CPU(32, 16, 512), .has_permutes = true, .has_fma = true, .has_f16_casts = true
#define AVX512                                                                                     \
    CPU(64, 32, 1024), .has_permutes = true, .has_root_estimate = true, .has_fma = true,           \
                       .has_f16_casts = true
#define NEON CPU(16, 32, 512), .has_fma = true, .has_f16_casts = true, .family = TL_FAMILY_AARCH64

/* Worst first. */
static const tl_target cpus[] = {
    {.arch = "x86-64", CPU(16, 16, 256)},
    {.arch = "x86-64-v3", AVX2, .needs = TL_CPU_X86_V3},
    {.arch = "x86-64-v3+vnni", AVX2, .needs = TL_CPU_X86_V3 | TL_CPU_X86_AVX_VNNI},
    {.arch = "x86-64-v4", AVX512, .needs = TL_CPU_X86_V3 | TL_CPU_X86_V4},
    {.arch = "x86-64-v4+vnni", AVX512, .needs = TL_CPU_X86_V3 | TL_CPU_X86_V4 | TL_CPU_X86_VNNI},
    {.arch = "x86-64-v4+bf16",
     AVX512,
     .needs = TL_CPU_X86_V3 | TL_CPU_X86_V4 | TL_CPU_X86_VNNI | TL_CPU_X86_BF16},
    {.arch = "aarch64", NEON}, /* Armv8.0 */
    {.arch = "aarch64+dotprod", NEON, .needs = TL_CPU_ARM_DOT},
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
