/* Which self-tests a program needs, and what each GPU has shown so far. */
#include "driver/selftest/selftest.h"

#include "driver/selftest/trial.h"
#include "ir/target/instructions.h"
#include "runtime/plan.h"
#include "support/log.h"

#include <pthread.h>
#include <stdio.h>

static const struct level {
    tl_unit unit;
    const char *name, *fallback;
} levels[] = {[TL_MATRIX_WARP] = {TL_UNIT_MMA, "mma.sync", "without tensor cores"},
              [TL_MATRIX_WARPGROUP] = {TL_UNIT_WGMMA, "wgmma with TMA", "with mma.sync instead"}};

enum { MAX_GPUS = 64, WARNING_CAPACITY = 512 };

/* One format's failure condemns its whole level. */
typedef struct verdict {
    unsigned passed;
    char warning[WARNING_CAPACITY]; /* empty unless it has failed */
} verdict;

static verdict verdicts[MAX_GPUS][TL_COUNT(levels)];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static unsigned instructions_of(int level)
{
    unsigned all = 0;
    for (int i = 0; i < tl_dot_instruction_count; i++)
        if (tl_dot_instructions[i].unit == levels[level].unit)
            all |= tl_instruction_bit(&tl_dot_instructions[i]);
    return all;
}

unsigned tl_matrix_uses(const tl_pipeline *pipeline)
{
    unsigned uses = 0;
    for (int i = 0; i < pipeline->launches.kernels.count; i++)
        if (tl_has_code(&pipeline->launches.kernels.at[i]))
            uses |=
                tl_matrix_instructions(&pipeline->cx->ir, pipeline->launches.kernels.at[i].body);
    return uses;
}

static tl_status judge(const tl_options *options, const tl_gpu_info *gpu, int level, unsigned uses,
                       verdict *v)
{
    for (int i = 0; i < tl_dot_instruction_count; i++) {
        unsigned use = tl_instruction_bit(&tl_dot_instructions[i]) & instructions_of(level);
        if (*v->warning || !(uses & use & ~v->passed))
            continue;
        tl_status status =
            tl_self_test_trial(options, (tl_matrix_level)level, &tl_dot_instructions[i]);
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
        if (!(uses & instructions_of(level)))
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
