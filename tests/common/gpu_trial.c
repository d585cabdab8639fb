#include "tests/common/gpu_trial.h"

#include "lowering/strategy/strategy.h"
#include "tests/common/ptx.h"

static void schedule_for_lesser_gpu(tl_schedule *s, const tl_target *target, void *state)
{
    const tl_target *pretended = state;
    tl_target lesser = *target;
    lesser.workers = pretended->workers;
    lesser.matrix = pretended->matrix < target->matrix ? pretended->matrix : target->matrix;
    tl_auto_schedule(s, &lesser);
}

void pretend_gpu(trial *t, tl_matrix_level matrix, int multiprocessors)
{
    tl_target *pretended = TL_NEW(&t->arena, tl_target, 1);
    *pretended = (tl_target){.workers = multiprocessors, .matrix = matrix};
    t->scheduler = (tl_scheduler){.schedule = schedule_for_lesser_gpu, .state = pretended};
}

int count_in_gpu_loops(trial *t, const char *words)
{
    return occurrences(printed_stage(t, "sm_90a", TL_STAGE_LOOPS), words);
}
