#include "driver/tune/tune.h"

#include "driver/schedule/library.h"
#include "driver/tune/state.h"
#include "ir/core/walk.h"
#include "ir/index/index.h"
#include "runtime/dist/communicator.h"
#include "support/clock.h"
#include "support/file.h"
#include "support/options.h"

static bool has_knobs(tl_tuner *t, int kernel)
{
    const tl_pipeline *p = &t->schedules->pipeline;
    tl_knobs knobs = {0};
    tl_schedule s = tl_schedule_begin(t->ir, p->launches.kernels.at[kernel].body);
    s.knobs = &knobs;
    tl_auto_schedule(&s, &p->target);
    bool any = false;
    for (int knob = 0; knob < TL_KNOB_COUNT; knob++)
        any |= knobs.consulted[knob];
    return any;
}

static bool applies(tl_tuner *t, const tl_kernel *kernel)
{
    tl_list symbols = t->schedules->pipeline.graph.symbols;
    tl_nodes sizes = {0};
    for (int i = 0; i < symbols.count; i++)
        TL_PUSH(&t->ir->arena, &sizes, tl_ix(t->ir, t->options.symbols[i]));
    return !kernel->applies ||
           !tl_is_value(tl_ir_replace(t->ir, kernel->applies, symbols, TL_ITEMS(sizes)), 0);
}

static void find_subjects(tl_tuner *t)
{
    const tl_pipeline *p = &t->schedules->pipeline;
    const tl_launches *launches = &p->launches;
    int *runs = TL_NEW(&t->ir->arena, int, launches->kernels.count);
    for (int i = 0; i < launches->order.count; i++)
        runs[launches->order.at[i].kernel] += !launches->order.at[i].is_setup;
    for (int kernel = 0; kernel < launches->kernels.count; kernel++) {
        /* One that reads its own result cannot run twice on the same data. */
        if (!runs[kernel] || t->schedules->given[kernel].line ||
            !applies(t, &launches->kernels.at[kernel]) ||
            launches->kernels.at[kernel].body->reads_mutable ||
            tl_is_collective(&launches->kernels.at[kernel]))
            continue;
        bool may_call = !tl_find_call(p, &launches->kernels.at[kernel], &(tl_library_call){0});
        if (!may_call && !has_knobs(t, kernel))
            continue;
        tl_text steps = {.arena = &t->ir->arena};
        tl_schedule_print(&t->schedules->of_kernel[kernel], &steps);
        tl_subject s = {.kernel = kernel, .launches = runs[kernel], .may_call = may_call};
        s.search.next_algorithm = may_call;
        s.search.steps = s.adopted = s.untuned = tl_ir_name(t->ir, tl_text_string(&steps));
        s.key = tl_record_key(t, &s);
        tl_load_record(t, &s);
        tl_map_put_int(&t->ir->arena, &s.tried, s.untuned, 0);
        tl_map_put_int(&t->ir->arena, &s.tried, s.search.steps, 0);
        TL_PUSH(&t->ir->arena, &t->subjects, s);
    }
}

static void read_options(tl_tuner *t)
{
    tl_arena *arena = &t->ir->arena;
    const tl_pipeline *p = &t->schedules->pipeline;
    if (p->options.device == TL_DEVICE_REFERENCE)
        tl_raise(arena, TL_ERR_UNSUPPORTED, "tune: the interpreter has no schedules to tune");
    if (!(t->seconds >= 0))
        tl_raise(arena, TL_ERR_ARGUMENT, "tune: cannot tune for %g seconds", t->seconds);
    if (p->graph.symbols.count && !t->options.symbols)
        tl_raise(arena, TL_ERR_ARGUMENT, "tune: give a size for the symbol %s in tl_tune_options",
                 (const char *)p->graph.symbols.at[0]->data);
    if (t->options.no_store || t->options.communicator)
        t->options.folder = NULL;
    else if (!t->options.folder || !*t->options.folder)
        t->options.folder = tl_user_cache_folder(arena, "tuning");
}

static void begin(void *state)
{
    tl_tuner *t = state;
    read_options(t);
    t->deadline = t->start + t->seconds;
    find_subjects(t);
    tl_measure_costs(t);
}

static tl_status open_tuner(tl_tuner *t, tl_context *cx, const tl_options *options)
{
    tl_options given;
    tl_status status = tl_options_read(&given, sizeof given, options, "TL_OPTIONS");
    if (status == TL_OK)
        status = tl_schedules_for(cx, options, given.device == TL_DEVICE_CUDA, &t->schedules);
    if (status != TL_OK)
        return status;
    t->ir = &cx->ir;
    return tl_protect(&t->ir->arena, begin, t);
}

tl_status tl_tune_in(const tl_lab *lab, tl_context *cx, const tl_options *options, double seconds,
                     const tl_tune_options *tuning, const char **schedule)
{
    if (!schedule)
        return tl_fail(TL_ERR_ARGUMENT, "tune: the place for the schedule is NULL");
    *schedule = NULL;
    tl_tuner t = {.lab = lab, .seconds = seconds, .start = lab->now(lab->state)};
    tl_status status = tl_options_read(&t.options, sizeof t.options, tuning, "TL_TUNE_OPTIONS");
    if (status == TL_OK)
        status = open_tuner(&t, cx, options);
    tl_communicator *c = t.options.communicator;
    if (c)
        status = tl_ranks_share(c, status, NULL, 0);
    if (status == TL_OK)
        status = c ? tl_search_together(&t, c) : tl_protect(&t.ir->arena, tl_search_all, &t);
    tl_rig_close(t.rig);
    if (status != TL_OK)
        return status;
    tl_report_progress(&t);
    return tl_schedules_text(t.schedules, schedule);
}

static double read_clock(void *state)
{
    (void)state;
    return tl_seconds_now();
}

static tl_status run_program(void *state, const tl_tune_run *run)
{
    (void)state;
    return tl_run_with(run->program, run->inputs, run->outputs,
                       TL_RUN_OPTIONS(.symbols = run->symbols));
}

tl_status tl_tune(tl_context *cx, const tl_options *options, double seconds,
                  const tl_tune_options *tuning, const char **schedule)
{
    static const tl_lab lab = {read_clock, run_program, NULL};
    return tl_tune_in(&lab, cx, options, seconds, tuning, schedule);
}
