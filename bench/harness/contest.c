#include "bench/harness/contest.h"

#include <math.h>

#include "bench/harness/gpu.h"

bool bench_run_program(const void *program, void *stream)
{
    const bench_program *p = program;
    return tool_ok(tl_run_with(p->program, p->inputs, &p->output,
                               TL_RUN_OPTIONS(.symbols = &p->size, .stream = stream)));
}

void bench_enter_program(const bench_settings *settings, tl_context *cx, bench_program *program,
                         bench_entrant *entrant)
{
    double start = bench_now();
    bool ok = tool_compile(cx, &settings->options, &program->program);
    tl_context_free(cx);
    entrant->row.compile_s = bench_now() - start;
    entrant->row.threads = bench_threads(settings, program->program);
    if (ok) {
        entrant->call = bench_run_program;
        entrant->state = program;
    } else {
        bench_row_fail(&entrant->row, BENCH_FAILED);
    }
}

static bool capture(bench_side *side, void **graph)
{
    void *stream;
    bool ok = bench_gpu_stream(&stream) && bench_gpu_capture(*side, stream, graph);
    bench_gpu_release(stream, NULL);
    side->call = bench_gpu_replay;
    side->state = *graph;
    return ok;
}

/* Runs a side once, and judges its result. Returns whether that is right. */
static bool qualify(const bench_settings *settings, bench_entrant *e, bench_side side)
{
    const bench_data *result = e->answer->result;
    bench_row *row = &e->row;
    double seconds;
    if (!bench_answer_clear(e->answer) || !bench_time_batch(result->device, side, 1, &seconds) ||
        !bench_answer_error(e->answer, &row->error))
        return bench_row_fail(row, BENCH_FAILED);
    row->compile_s += seconds;
    const bench_program *p = e->call == bench_run_program ? e->state : NULL;
    if (p && !bench_row_profile(row, p->program, p->inputs, &p->output,
                                TL_RUN_OPTIONS(.symbols = &p->size)))
        return bench_row_fail(row, BENCH_FAILED);
    if (!bench_accept(settings, result->dtype, row->error))
        return bench_row_fail(row, BENCH_WRONG);
    row->status = settings->emulated ? BENCH_EMULATED : BENCH_OK;
    return true;
}

void bench_contest(const bench_settings *settings, double seconds, int rounds,
                   bench_entrant *entrants, int count, double *speedups)
{
    bench_side sides[BENCH_MOST_SIDES] = {0};
    int fit[BENCH_MOST_SIDES], fit_count = 0;
    void *graphs[BENCH_MOST_SIDES] = {0};
    for (int who = 0; who < count; who++) {
        bench_entrant *e = &entrants[who];
        bench_side side = {e->call, e->state, &e->row.times};
        speedups[who] = NAN;
        if (!e->call || !qualify(settings, e, side))
            continue;
        if (settings->replays && !capture(&side, &graphs[who])) {
            bench_row_fail(&e->row, BENCH_FAILED);
        } else if ((!settings->replays || qualify(settings, e, side)) && !settings->emulated) {
            sides[fit_count] = side;
            fit[fit_count++] = who;
        }
    }

    double ratios[BENCH_MOST_SIDES];
    bool ok = bench_race(settings->options.compile.device, seconds, fit_count > 1 ? rounds : 1,
                         sides, fit_count, ratios);
    for (int i = 0; i < fit_count; i++) {
        if (!ok) {
            bench_row_fail(&entrants[fit[i]].row, BENCH_FAILED);
        } else if (i > 0 && fit[0] == 0) {
            speedups[fit[i]] = ratios[i];
            entrants[0].row.speedup = fmin(entrants[0].row.speedup, ratios[i]);
        }
    }
    for (int who = 0; who < count; who++)
        bench_gpu_release(NULL, graphs[who]);
}
