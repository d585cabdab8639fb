/* tenlo run --profile */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/harness/timing.h"
#include "cli/commands.h"
#include "tool/array.h"
#include "tool/profile.h"

enum { LEAST_RUNS = 3, MOST_RUNS = 5000 };
static const double WARM_UP_SECONDS = 0.1, SECONDS = 0.5;

typedef struct profile {
    tl_launch_profile *launches;
    int count, runs; /* no run is timed on an emulated device */
} profile;

static bool run_once(const cli_job *job, profile *p)
{
    return tool_ok(
        tl_profile(job->program, job->device_inputs, job->device_outputs, &job->run, p->launches));
}

/* Whole runs, so that each kernel finds the caches as it would in real use. */
static bool measure(const cli_job *job, profile *p)
{
    bool ok = true;
    for (double end = bench_now() + WARM_UP_SECONDS; ok && bench_now() < end;)
        ok = run_once(job, p);

    double(*samples)[MOST_RUNS] = tool_alloc((size_t)p->count, sizeof *samples);
    double end = bench_now() + SECONDS;
    for (; ok && (p->runs < LEAST_RUNS || (p->runs < MOST_RUNS && bench_now() < end)); p->runs++) {
        ok = run_once(job, p);
        for (int i = 0; i < p->count; i++)
            samples[i][p->runs] = p->launches[i].seconds;
    }
    for (int i = 0; ok && i < p->count; i++)
        p->launches[i].seconds = bench_quantile(samples[i], p->runs, 0.5);
    free(samples);
    return ok;
}

/* The caller frees it. */
static char *describe_result(const tl_launch_profile *launch)
{
    tl_array shape = {launch->result.dtype, .rank = launch->result.rank};
    memcpy(shape.dims, launch->result.dims, sizeof shape.dims);
    return tool_format("%s", tool_describe(&shape).text);
}

static void print_rate(double amount, double seconds)
{
    if (amount > 0 && seconds > 0)
        printf(" %9.1f", amount / seconds * 1e-9);
    else
        printf(" %9s", "-");
}

static void print_figures(const profile *p, const tl_launch_profile *launch, double all_seconds)
{
    if (!p->runs) {
        printf("%14.0f %14.0f", launch->flops, launch->bytes);
        return;
    }
    printf("%11.2f %5.1f%%", launch->seconds * 1e6,
           all_seconds > 0 ? 100 * launch->seconds / all_seconds : 0);
    print_rate(launch->flops, launch->seconds);
    print_rate(launch->bytes, launch->seconds);
}

static int widen(int width, const char *text)
{
    return (int)strlen(text) > width ? (int)strlen(text) : width;
}

static tl_launch_profile total_of(const profile *p)
{
    tl_launch_profile total = {0};
    for (int i = 0; i < p->count; i++) {
        total.seconds += p->launches[i].seconds;
        total.flops += p->launches[i].flops;
        total.bytes += p->launches[i].bytes;
    }
    return total;
}

static void print_titles(const profile *p)
{
    if (p->runs)
        printf("%11s %6s %9s %9s", "time (us)", "share", "GFLOP/s", "GB/s");
    else
        printf("%14s %14s", "FLOP", "bytes");
}

static void print_launches(const profile *p, const tl_program *program, double all_seconds)
{
    char **results = tool_alloc((size_t)p->count, sizeof *results);
    int kernel_width = widen(0, "kernel"), result_width = widen(0, "result");
    int code_width = widen(0, "code");
    for (int i = 0; i < p->count; i++) {
        results[i] = describe_result(&p->launches[i]);
        kernel_width = widen(kernel_width, p->launches[i].kernel);
        result_width = widen(result_width, results[i]);
        code_width = widen(code_width, p->launches[i].code);
    }

    print_titles(p);
    printf("  %-*s  %-*s  %-*s  ops\n", kernel_width, "kernel", code_width, "code", result_width,
           "result");
    for (int i = 0; i < p->count; i++) {
        print_figures(p, &p->launches[i], all_seconds);
        char *node = tool_one_line(tl_program_launch_origin(program, i, 0)->name);
        tool_print("  %-*s  %-*s  %-*s  %s%s%s\n", kernel_width, p->launches[i].kernel, code_width,
                   p->launches[i].code, result_width, results[i], p->launches[i].ops,
                   *node ? "  # " : "", node);
        free(node);
        free(results[i]);
    }
    free(results);
}

static void print_groups(const profile *p, const tl_program *program, tool_grouping by)
{
    tool_groups groups = tool_group_launches(program, p->launches, by);
    const char *title = by == TOOL_BY_NODE ? "node" : "";
    int kind_width = widen(0, "kind"), name_width = widen(0, title), gap = *title ? 2 : 0;
    for (int i = 0; i < groups.count; i++) {
        kind_width = widen(kind_width, groups.at[i].kind);
        name_width = widen(name_width, groups.at[i].name);
    }
    print_titles(p);
    printf("  launches  %-*s%-*s  fused with it\n", name_width + gap, title, kind_width, "kind");
    for (const tool_group *g = groups.at; g < groups.at + groups.count; g++) {
        print_figures(
            p, &(tl_launch_profile){.flops = g->flops, .bytes = g->bytes, .seconds = g->seconds},
            groups.seconds);
        tool_print("  %8d  %-*s%-*s%s%s\n", g->launches, name_width + gap, g->name,
                   *g->fused ? kind_width : 0, g->kind, *g->fused ? "  " : "", g->fused);
    }
    tool_groups_free(&groups);
}

static void print_table(const profile *p, const tl_program *program, cli_profile_rows by)
{
    tl_launch_profile total = total_of(p);
    if (by == CLI_BY_LAUNCH)
        print_launches(p, program, total.seconds);
    else
        print_groups(p, program, by == CLI_BY_NODE ? TOOL_BY_NODE : TOOL_BY_KIND);
    print_figures(p, &total, total.seconds);
    printf("  total of %d launch%s; ", p->count, p->count == 1 ? "" : "es");
    if (p->runs)
        printf("each is the median of %d runs\n", p->runs);
    else
        printf("the device is emulated, so there are no times\n");
}

bool cli_print_profile(const cli_job *job, cli_profile_rows by)
{
    profile p = {.count = tl_program_launch_count(job->program)};
    p.launches = tool_alloc((size_t)p.count, sizeof *p.launches);
    bool ok = tool_is_emulated(job->device) ? run_once(job, &p) : measure(job, &p);
    for (int i = 0; !p.runs && i < p.count; i++)
        p.launches[i].seconds = 0;
    if (ok)
        print_table(&p, job->program, by);
    free(p.launches);
    return ok;
}
