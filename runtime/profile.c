/* A run that times each launch. */
#include "runtime/program.h"
#include "support/heap.h"
#include "support/options.h"

#include <time.h>

static int64_t nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

tl_status tl_cpu_time_launches(const tl_program *program, const tl_call *call, tl_frame *frame)
{
    const tl_plan *plan = &program->plan;
    int64_t start = nanoseconds();
    tl_status status = TL_OK;
    for (int i = plan->setup_count; !status && i < plan->launch_count; i++) {
        status = tl_cpu_launch(program, call, frame, i, i + 1);
        int64_t end = nanoseconds();
        call->profile[i - plan->setup_count].seconds = (double)(end - start) * 1e-9;
        start = end;
    }
    return status;
}

int tl_program_launch_count(const tl_program *program)
{
    if (!program)
        return 0;
    int count = program->plan.launch_count - program->plan.setup_count;
    for (int i = 0; i < program->plan.stage_count; i++)
        count += tl_program_launch_count(program->stages[i]);
    return count;
}

const tl_origin *tl_program_launch_origin(const tl_program *program, int launch, int which)
{
    if (launch < 0 || launch >= tl_program_launch_count(program) || which < 0)
        return NULL;
    for (int i = 0; i < program->plan.stage_count; i++) {
        if (launch < tl_program_launch_count(program->stages[i]))
            return tl_program_launch_origin(program->stages[i], launch, which);
        launch -= tl_program_launch_count(program->stages[i]);
    }
    const tl_plan_work *work = &program->plan.work[launch];
    return which < work->origin_count ? &work->origins[which] : NULL;
}

static void describe_launch(const tl_plan *plan, const int64_t *sizes, int which,
                            tl_launch_profile *launch)
{
    const tl_plan_work *work = &plan->work[which];
    launch->kernel = plan->kernels[plan->launches[plan->setup_count + which].kernel].name;
    launch->ops = work->ops;
    launch->code = work->code;
    tl_port_fill(&work->result, sizes, &launch->result);
    launch->flops = (double)sizes[work->flops];
    launch->bytes = (double)sizes[work->bytes];
}

/* Before a run, every size is zero. */
static tl_status describe_launches(const tl_program *program, bool has_run, const int64_t *symbols,
                                   tl_launch_profile *launches)
{
    tl_plan whole = program->plan;
    whole.formula_count += whole.work_formula_count;
    int64_t *sizes = tl_heap_zeroed((size_t)whole.formula_count, sizeof *sizes);
    if (!sizes)
        return tl_fail(TL_ERR_MEMORY, "out of memory: could not allocate a profile's sizes");
    tl_status status = has_run ? tl_sizes_evaluate(&whole, symbols, sizes) : TL_OK;
    for (int i = 0; !status && i < tl_program_launch_count(program); i++)
        describe_launch(&whole, sizes, i, &launches[i]);
    tl_heap_free(sizes);
    return status;
}

/* ---- With control flow, the stages' launches follow one another ---- */

static tl_status clear_stages(const tl_program *program, tl_launch_profile *launches)
{
    tl_status status = TL_OK;
    for (int i = 0; !status && i < program->plan.stage_count; i++) {
        int count = tl_program_launch_count(program->stages[i]);
        for (int k = 0; k < count; k++)
            launches[k].seconds = 0;
        status = describe_launches(program->stages[i], false, NULL, launches);
        launches += count;
    }
    return status;
}

tl_status tl_profile_stage(const tl_program *program, int which, tl_call *call, tl_frame *frame,
                           tl_launch_profile *sums)
{
    for (int i = 0; i < which; i++)
        sums += tl_program_launch_count(program->stages[i]);
    const tl_program *stage = program->stages[which];
    int count = tl_program_launch_count(stage);
    tl_launch_profile *once = call->profile = tl_heap_zeroed((size_t)count + 1, sizeof *once);
    tl_status status = once ? tl_run_call_in(stage, call, frame) : TL_ERR_MEMORY;
    if (!status)
        status = describe_launches(stage, true, call->symbols, once);
    for (int i = 0; !status && i < count; i++) {
        sums[i].result = once[i].result;
        sums[i].flops += once[i].flops;
        sums[i].bytes += once[i].bytes;
        sums[i].seconds += once[i].seconds;
    }
    tl_heap_free(once);
    return status;
}

tl_status tl_profile(const tl_program *program, const void *const *inputs, void *const *outputs,
                     const tl_run_options *options, tl_launch_profile *launches)
{
    bool has_launches = tl_program_launch_count(program) > 0;
    tl_run_options ours;
    tl_status status = tl_options_read(&ours, sizeof ours, options, "TL_RUN_OPTIONS");
    if (status)
        return status;
    if (has_launches && !launches)
        return tl_ranks_end_run(
            ours.communicator,
            tl_fail(TL_ERR_ARGUMENT, "profile: the place for the launches is NULL"));
    tl_call call = tl_call_of(inputs, outputs, &ours);
    call.profile = launches;
    if (has_launches && program->plan.stage_count) {
        status = clear_stages(program, launches);
        return status ? status : tl_run_call(program, &call);
    }
    status = tl_run_call(program, &call);
    return status || !has_launches ? status
                                   : describe_launches(program, true, ours.symbols, launches);
}
