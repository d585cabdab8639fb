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
    return program ? program->plan.launch_count - program->plan.setup_count : 0;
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

static tl_status describe_launches(const tl_program *program, const int64_t *symbols,
                                   tl_launch_profile *launches)
{
    tl_plan whole = program->plan;
    whole.formula_count += whole.work_formula_count;
    int64_t *sizes = tl_heap_zeroed((size_t)whole.formula_count, sizeof *sizes);
    if (!sizes)
        return tl_fail(TL_ERR_MEMORY, "out of memory: could not allocate a profile's sizes");
    tl_status status = tl_sizes_evaluate(&whole, symbols, sizes);
    for (int i = 0; !status && i < tl_program_launch_count(program); i++)
        describe_launch(&whole, sizes, i, &launches[i]);
    tl_heap_free(sizes);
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
    status = tl_run_call(program, &call);
    return status || !has_launches ? status : describe_launches(program, ours.symbols, launches);
}
