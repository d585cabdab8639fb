#include "cli/bench_model.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/find_gemm.h"

static bool call_program(const void *state, void *stream)
{
    (void)stream;
    const cli_job *job = state;
    return tool_ok(tl_run_with(job->program, job->device_inputs, job->device_outputs, &job->run));
}

static void judge(const bench_settings *settings, const cli_job *job, bench_row *row)
{
    row->status = BENCH_OK;
    row->error = 0;
    for (int k = 0; k < job->output_count; k++) {
        double error;
        tool_compare(&job->outputs[k], &job->expected[k], TOOL_DEFAULT_TOLERANCE, &error);
        row->error = fmax(row->error, error);
        if (!bench_accept(settings, job->expected[k].dtype, error)) {
            tool_fail("output %d: %s", k, tool_error());
            bench_row_fail(row, BENCH_WRONG);
        }
    }
}

/* Only trying tells how long the interpreter needs, and it cannot be interrupted. So it runs in a
 * child process, which sends the judged row back unless its time runs out first. */
static void judge_by_interpreter(const bench_settings *settings, cli_job *job, bench_row *row)
{
    double seconds = settings->check_seconds;
    int ends[2];
    if (pipe(ends) != 0) {
        tool_fail("cannot start the interpreter: %s", strerror(errno));
        bench_row_fail(row, BENCH_UNCHECKED);
        return;
    }
    pid_t child = fork();
    if (child == 0) {
        alarm((unsigned)fmin(seconds + 2, INT32_MAX)); /* in case the parent is killed first */
        if (cli_job_interpret(job))
            judge(settings, job, row);
        else
            bench_row_fail(row, BENCH_UNCHECKED);
        _exit(write(ends[1], row, sizeof *row) != sizeof *row);
    }
    close(ends[1]);

    bench_row judged;
    struct pollfd answer = {.fd = ends[0], .events = POLLIN};
    bool in_time = poll(&answer, 1, (int)fmin(seconds * 1e3, INT32_MAX)) > 0;
    if (in_time && read(ends[0], &judged, sizeof judged) == sizeof judged) {
        *row = judged;
    } else {
        if (in_time)
            tool_fail("the interpreter's process gave no answer");
        else
            tool_fail("the interpreter needs more than --check-seconds %g", seconds);
        bench_row_fail(row, BENCH_UNCHECKED);
    }
    if (child > 0) {
        kill(child, SIGKILL);
        waitpid(child, NULL, 0);
    }
    close(ends[0]);
}

/* Loads, compiles and runs once. Providing the inputs is not part of compile_s. */
static bool first_result(const bench_settings *settings, const char *path,
                         const cli_options *options, cli_job *job, bench_row *row)
{
    double start = bench_now();
    bool opened = cli_job_open(job, path, options);
    row->compile_s = bench_now() - start;
    if (job->name)
        row->workload = job->name;
    if (!opened)
        return bench_row_fail(row, BENCH_FAILED);
    if (job->device != settings->options.compile.device) {
        tool_fail("%s needs --device %s", path, cli_devices[job->device]);
        return bench_row_fail(row, BENCH_FAILED);
    }
    if (!job->is_saved && !bench_has_device(settings))
        return bench_row_fail(row, BENCH_MISSING);
    if (!(job->folder ? cli_job_read_data_set(job, 0) : cli_job_random_inputs(job)))
        return bench_row_fail(row, BENCH_FAILED);

    start = bench_now();
    bool compiled = cli_job_compile(job);
    row->compile_s += bench_now() - start;
    if (!compiled || !cli_job_place_inputs(job))
        return bench_row_fail(row, BENCH_FAILED);

    start = bench_now();
    bool ran = cli_job_execute(job);
    if (!ran && !job->folder) { /* a random 1 may index a table of one row */
        cli_job_zero_integers(job);
        start = bench_now();
        ran = cli_job_compile(job) && cli_job_execute(job);
    }
    row->compile_s += bench_now() - start;
    return ran || bench_row_fail(row, BENCH_FAILED);
}

static void measure(const bench_settings *settings, cli_job *job, bench_row *row)
{
    /* The result that is judged comes after the timed calls, so it shows any harm that they did. */
    bench_side side = {call_program, job, &row->times};
    bool ok =
        bench_row_profile(row, job->program, job->device_inputs, job->device_outputs, &job->run) &&
        (settings->emulated ||
         bench_time(settings->options.compile.device, settings->seconds, side));
    if (!ok || !cli_job_run(job)) {
        bench_row_fail(row, BENCH_FAILED);
        return;
    }

    if (job->folder) {
        judge(settings, job, row);
    } else if (job->is_saved) {
        tool_fail("a saved program has no graph to interpret; use a case");
        bench_row_fail(row, BENCH_UNCHECKED);
    } else {
        judge_by_interpreter(settings, job, row);
    }

    if (settings->emulated) {
        row->compile_s = NAN;
        if (row->status == BENCH_OK)
            row->status = BENCH_EMULATED;
    }
}

/* Returns whether there was a race, which adds the rows. */
static bool race_if_gemm(const bench_settings *settings, cli_job *job, const bench_row *row,
                         bench_report *report)
{
    bench_own_gemm gemm;
    if (!job->formula || job->folder || job->input_count != 2 || !cli_job_run(job) ||
        !cli_find_gemm(settings, job, &gemm))
        return false;
    gemm.name = job->name;
    gemm.compile_s = row->compile_s;
    bench_race_own_gemm(settings, report, &gemm);
    return true;
}

/* For the page, which shows where the time goes. The groups stay empty if the run fails. */
static void group_launches(const cli_job *job, tool_groups *nodes, tool_groups *kinds)
{
    tl_launch_profile *launches =
        tool_alloc((size_t)tl_program_launch_count(job->program), sizeof *launches);
    if (tl_profile(job->program, job->device_inputs, job->device_outputs, &job->run, launches) ==
        TL_OK) {
        *nodes = tool_group_launches(job->program, launches, TOOL_BY_NODE);
        *kinds = tool_group_launches(job->program, launches, TOOL_BY_KIND);
    }
    free(launches);
}

void cli_bench_model(const bench_settings *settings, const char *path, const cli_options *options,
                     bench_report *report)
{
    cli_job job;
    bench_row row = bench_row_start(path, BENCH_TENLO);
    bool runs = first_result(settings, path, options, &job, &row);
    if (!runs || !race_if_gemm(settings, &job, &row, report)) {
        if (runs)
            measure(settings, &job, &row);
        row.threads = bench_threads(settings, job.program);
        tool_groups nodes = {0}, kinds = {0};
        if (settings->html_path && row.status <= BENCH_UNCHECKED)
            group_launches(&job, &nodes, &kinds);
        row.nodes = &nodes;
        row.kinds = &kinds;
        bench_report_add(report, &row);
        tool_groups_free(&nodes);
        tool_groups_free(&kinds);
    }
    cli_job_close(&job);
}
