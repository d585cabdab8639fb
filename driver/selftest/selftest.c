/* Which self-tests a program needs, and what each GPU has shown so far. */
#include "driver/selftest/selftest.h"

#include "driver/selftest/trial.h"
#include "runtime/plan.h"
#include "support/log.h"

#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static const struct level {
    const char *name, *call, *fallback;
} levels[] = {[TL_MATRIX_WARP] = {"mma.sync", "tl_mma", "without tensor cores"},
              [TL_MATRIX_WARPGROUP] = {"wgmma with TMA", "tl_wgmma", "with mma.sync instead"}};

static const struct format {
    const char *name;
    tl_dtype dtype;
} formats[] = {{"TL_F16", TL_F16}, {"TL_BF16", TL_BF16}, {"TL_TF32", TL_F32}};

enum { MAX_GPUS = 64, WARNING_CAPACITY = 512 };

/* One format's failure condemns its whole level. */
typedef struct verdict {
    unsigned passed;
    char warning[WARNING_CAPACITY]; /* empty unless it has failed */
} verdict;

static verdict verdicts[MAX_GPUS][TL_COUNT(levels)];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static unsigned use_of(int level, int format)
{
    return 1U << (level * TL_COUNT(formats) + format);
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* A call's first argument is its format. One that is no literal may be any. */
unsigned tl_matrix_uses(const char *source)
{
    unsigned uses = 0;
    for (int level = TL_MATRIX_WARP; level < TL_COUNT(levels); level++) {
        for (const char *at = source; (at = strstr(at, levels[level].call));) {
            at += strspn(at, "abcdefghijklmnopqrstuvwxyz_");
            if (*at++ != '<' || isdigit((unsigned char)*at)) /* no call, or a wait */
                continue;
            for (int f = 0; f < TL_COUNT(formats); f++)
                if (starts_with(at, formats[f].name) || !starts_with(at, "TL_"))
                    uses |= use_of(level, f);
        }
    }
    return uses;
}

static tl_status judge(const tl_options *options, const tl_gpu_info *gpu, int level, unsigned uses,
                       verdict *v)
{
    for (int f = 0; f < TL_COUNT(formats); f++) {
        unsigned use = use_of(level, f);
        if (*v->warning || !(uses & use & ~v->passed))
            continue;
        tl_status status =
            tl_self_test_trial(options, (tl_matrix_level)level, formats[f].dtype, use);
        if (status == TL_ERR_MEMORY)
            return status;
        if (status == TL_OK) {
            v->passed |= use;
            continue;
        }
        snprintf(v->warning, sizeof v->warning,
                 "%s failed its check on GPU %d (%.64s), so programs run %s: %.300s",
                 levels[level].name, gpu->ordinal, gpu->name, levels[level].fallback,
                 tl_last_error());
        tl_log_message(TL_LOG_WARNING, "%s", v->warning);
    }
    return TL_OK;
}

static void demote(tl_pipeline *pipeline, int level)
{
    pipeline->target.matrix = (tl_matrix_level)level;
    pipeline->is_demoted = true;
}

const char *tl_self_test(tl_pipeline *pipeline, unsigned uses)
{
    tl_arena *arena = &pipeline->cx->ir.arena;
    for (int level = TL_MATRIX_WARP; level < TL_COUNT(levels); level++) {
        if (!(uses & (use_of(level + 1, 0) - use_of(level, 0))))
            continue;
        TL_ASSERT(arena, level <= (int)pipeline->target.matrix);
        tl_gpu_info gpu;
        tl_raise_if(arena, tl_cuda_identify(&gpu));
        verdict found = {0};
        verdict *kept = gpu.ordinal < MAX_GPUS ? &verdicts[gpu.ordinal][level] : &found;
        pthread_mutex_lock(&lock);
        tl_status status = judge(&pipeline->options, &gpu, level, uses, kept);
        found = *kept;
        pthread_mutex_unlock(&lock);
        tl_raise_if(arena, status);
        if (*found.warning) {
            demote(pipeline, level - 1);
            return tl_format(arena, "%s", found.warning);
        }
    }
    return NULL;
}

const char *tl_distrust(tl_pipeline *pipeline, unsigned uses)
{
    static const char warning[] =
        "aot: the library runs without tensor cores, since they could not be checked; make it on "
        "its GPU without naming an architecture, or ask for unchecked tensor cores";
    if (!uses)
        return NULL;
    demote(pipeline, TL_MATRIX_NONE);
    tl_log_message(TL_LOG_WARNING, "%s", warning);
    return warning;
}
