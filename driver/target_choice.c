#include "driver/target_choice.h"

#include "runtime/plan.h"
#include "support/options.h"

#include <stdlib.h>
#include <string.h>

int tl_take_options(tl_pipeline *p, const tl_options *given)
{
    tl_arena *arena = &p->cx->ir.arena;
    tl_options *options = &p->options;
    tl_raise_if(arena, tl_options_read(options, sizeof *options, given, "TL_OPTIONS"));
    if ((unsigned)options->device > TL_DEVICE_REFERENCE)
        tl_raise(arena, TL_ERR_ARGUMENT, "options: %d is no device", (int)options->device);
    tl_raise_if(arena, tl_check_threads(options->threads));
    if (options->strict && options->approximate)
        tl_raise(arena, TL_ERR_ARGUMENT,
                 "options: strict forbids what approximate allows; choose one of them");
    p->checks_bound_inputs |= options->check_bound_inputs;
    int asked_threads = options->threads;
    if (!options->threads)
        options->threads = tl_usable_cores();
    return asked_threads;
}

void tl_choose_target(tl_pipeline *p, bool gpu, const char *arch)
{
    tl_target *target = &p->target;
    if (!arch)
        *target = tl_target_host();
    else if (!tl_target_named(arch, target) || target->is_gpu != gpu)
        tl_raise(
            &p->cx->ir.arena, TL_ERR_ARGUMENT, "options: \"%s\" is no %s", arch,
            gpu ? "GPU architecture; try sm_80 or sm_90a"
                : "CPU architecture; try x86-64, x86-64-v3, x86-64-v4 or aarch64, or set the CUDA device");
    if (!gpu)
        target->workers = p->options.threads;
    target->strict = p->options.strict;
    target->tf32 = p->options.tf32;
    target->approximate = p->options.approximate;
}

/* A cubin serves the later minor versions of its major one, unless its name ends in "a". */
static bool runs_on(const char *arch, const tl_gpu_info *gpu)
{
    char *suffix;
    long version = strtol(arch + strlen("sm_"), &suffix, 10);
    return version / 10 == gpu->major &&
           (*suffix == 'a' ? version % 10 == gpu->minor : version % 10 <= gpu->minor);
}

void tl_choose_present_gpu(tl_pipeline *p)
{
    tl_arena *arena = &p->cx->ir.arena;
    tl_gpu_info gpu;
    tl_raise_if(arena, tl_cuda_identify(&gpu));
    const char *own =
        tl_format(arena, "sm_%d%d%s", gpu.major, gpu.minor, gpu.major == 9 ? "a" : "");
    tl_choose_target(p, true, p->options.arch ? p->options.arch : own);
    if (!runs_on(p->target.arch, &gpu))
        tl_raise(arena, TL_ERR_DEVICE, "the GPU, %s, cannot run %s code; its architecture is %s",
                 gpu.name, p->target.arch, own);
    p->target.workers = gpu.multiprocessors;
}
