#include "driver/schedule/schedules.h"

#include "driver/compile.h"
#include "ir/print/print.h"

typedef struct request {
    const tl_schedules *schedules;
    int kernel;
    const char *text; /* in or out */
} request;

static tl_ir *ir_of(const request *r)
{
    return &r->schedules->pipeline.cx->ir;
}

static const tl_kernel *kernel_of(const request *r)
{
    int count = tl_schedules_kernel_count(r->schedules);
    if (r->kernel < 0 || r->kernel >= count)
        tl_raise(&ir_of(r)->arena, TL_ERR_ARGUMENT,
                 "schedule: there is no kernel %d; the program has %d", r->kernel, count);
    const tl_kernel *kernel = &r->schedules->pipeline.launches.kernels.at[r->kernel];
    if (tl_is_collective(kernel))
        tl_raise(&ir_of(r)->arena, TL_ERR_ARGUMENT,
                 "schedule: %s is a collective (%s), which takes no steps", kernel->name,
                 kernel->ops);
    return kernel;
}

static tl_status serve(request *r, void (*work)(void *))
{
    if (!r->schedules)
        return tl_fail(TL_ERR_ARGUMENT, "schedule: the handle is NULL");
    return tl_protect(&ir_of(r)->arena, work, r);
}

static tl_status serve_text(request r, void (*work)(void *), const char **text)
{
    if (!text)
        return tl_fail(TL_ERR_ARGUMENT, "schedule: the place for the text is NULL");
    tl_status status = serve(&r, work);
    *text = r.text;
    return status;
}

typedef struct opening {
    tl_pipeline pipeline;
    tl_schedules *schedules;
} opening;

static void choose_steps(void *state)
{
    opening *o = state;
    tl_pipeline *p = &o->pipeline;
    tl_arena *arena = &p->cx->ir.arena;
    const tl_section *given = tl_read_sections(p, p->options.schedule);
    tl_schedule *of_kernel = TL_NEW(arena, tl_schedule, p->launches.kernels.count);
    for (int i = 0; i < p->launches.kernels.count; i++)
        if (!tl_is_collective(&p->launches.kernels.at[i]))
            of_kernel[i] = tl_pipeline_schedule(p, &p->launches.kernels.at[i], &given[i]);
    p->options.schedule = NULL; /* the host's strings may not last */
    p->options.arch = tl_ir_name(&p->cx->ir, p->options.arch);
    p->target.arch = tl_ir_name(&p->cx->ir, p->target.arch);
    o->schedules = TL_NEW(arena, tl_schedules, 1);
    *o->schedules = (tl_schedules){*p, given, of_kernel};
}

tl_status tl_schedules_for(tl_context *cx, const tl_options *options, bool for_present_gpu,
                           tl_schedules **schedules)
{
    if (!schedules)
        return tl_fail(TL_ERR_ARGUMENT, "schedule: the place for the handle is NULL");
    opening o = {0};
    tl_status status = tl_compile_to_kernels(cx, options, for_present_gpu, &o.pipeline);
    if (status == TL_OK)
        status = tl_protect(&cx->ir.arena, choose_steps, &o);
    *schedules = o.schedules;
    return status;
}

tl_status tl_schedules_of(tl_context *cx, const tl_options *options, tl_schedules **schedules)
{
    return tl_schedules_for(cx, options, false, schedules);
}

int tl_schedules_kernel_count(const tl_schedules *schedules)
{
    return schedules ? schedules->pipeline.launches.kernels.count : 0;
}

static void clear(void *state)
{
    request *r = state;
    tl_schedule plain = tl_schedule_begin(ir_of(r), kernel_of(r)->body);
    r->schedules->of_kernel[r->kernel] = plain;
}

tl_status tl_schedules_clear(tl_schedules *schedules, int kernel)
{
    return serve(&(request){schedules, kernel, NULL}, clear);
}

static void apply(void *state)
{
    request *r = state;
    const tl_kernel *kernel = kernel_of(r);
    tl_schedule s = tl_schedule_copy(&r->schedules->of_kernel[r->kernel]);
    tl_replay(&r->schedules->pipeline, kernel, &s, tl_split_lines(&ir_of(r)->arena, r->text),
              tl_pipeline_check);
    r->schedules->of_kernel[r->kernel] = s;
}

tl_status tl_schedules_apply(tl_schedules *schedules, int kernel, const char *steps)
{
    if (!steps)
        return tl_fail(TL_ERR_ARGUMENT, "schedule: the steps are NULL");
    return serve(&(request){schedules, kernel, steps}, apply);
}

static void print_nests(void *state)
{
    request *r = state;
    kernel_of(r);
    tl_text text = {.arena = &ir_of(r)->arena};
    tl_print(ir_of(r), &text, r->schedules->of_kernel[r->kernel].root);
    r->text = tl_text_string(&text);
}

tl_status tl_schedules_nests(const tl_schedules *schedules, int kernel, const char **text)
{
    return serve_text((request){schedules, kernel, NULL}, print_nests, text);
}

static void print_file(void *state)
{
    request *r = state;
    tl_text text = {.arena = &ir_of(r)->arena};
    tl_print_file_heading(&text);
    for (r->kernel = 0; r->kernel < tl_schedules_kernel_count(r->schedules); r->kernel++)
        if (!tl_is_collective(&r->schedules->pipeline.launches.kernels.at[r->kernel]))
            tl_print_section(&text, kernel_of(r), &r->schedules->of_kernel[r->kernel]);
    r->text = tl_text_string(&text);
}

tl_status tl_schedules_text(const tl_schedules *schedules, const char **text)
{
    return serve_text((request){schedules, 0, NULL}, print_file, text);
}
