#include "bench/report.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/json.h"
#include "cli/cli.h"

struct bench_report {
    bench_json *json;
    char *device, *baseline;
    char *first_failure;
    bool has_heading;
};

bench_report *bench_report_open(const char *json_path)
{
    bench_json *json = json_path ? bench_json_open(json_path) : NULL;
    if (json_path && !json)
        return NULL;
    bench_report *report = cli_alloc(1, sizeof *report);
    report->json = json;
    return report;
}

static void print_cell(int width, int decimals, double value)
{
    if (isnan(value))
        printf(" %*s", width, "-");
    else
        printf(" %*.*f", width, decimals, value);
}

static void print_row(bench_report *report, const bench_row *row)
{
    static const char labels[] = "%-22s %-9s %-9s";
    if (!report->has_heading) {
        printf(labels, "workload", "peer", "status");
        printf(" %7s %11s %8s %8s %9s %8s\n", "threads", "median us", "GFLOP/s", "speed-up",
               "compile s", "error");
        report->has_heading = true;
    }
    printf(labels, row->workload, row->peer, bench_status_name(row->status));
    if (row->status < BENCH_MISSING) {
        print_cell(7, 0, row->threads);
        print_cell(11, 2, row->times.median);
        print_cell(8, 1, bench_row_gigaflops(row));
        print_cell(8, 2, row->speedup);
        print_cell(9, 3, row->compile_s);
        printf(isnan(row->error) ? "        -" : " %8.1e", row->error);
    }
    printf("%s%s\n", *row->detail ? " " : "", row->detail);
    fflush(stdout);
}

static void describe(bench_report *report, const char *what, char **kept, const char *description)
{
    free(*kept);
    *kept = cli_format("%s", description);
    printf("%-9s %s\n", what, description);
    report->has_heading = false;
}

void bench_report_device(bench_report *report, const char *description)
{
    describe(report, "device:", &report->device, description);
}

void bench_report_baseline(bench_report *report, const char *description)
{
    describe(report, "baseline:", &report->baseline, description);
}

void bench_report_add(bench_report *report, const bench_row *row)
{
    bench_row shown = *row;
    if (row->status > BENCH_UNCHECKED) {
        shown.times = (bench_times){NAN, NAN, NAN};
        shown.compile_s = shown.speedup = NAN;
    }
    bool ours = strcmp(row->peer, BENCH_TENLO) == 0;
    print_row(report, &shown);
    if (report->json)
        bench_json_add(report->json, &shown, ours ? tl_version() : report->baseline,
                       report->device);

    if (row->status > (ours ? BENCH_EMULATED : BENCH_MISSING) && !report->first_failure)
        report->first_failure = cli_format("%s: %s", row->workload, row->detail);
}

bool bench_report_close(bench_report *report)
{
    bool ok = !report->json || bench_json_close(report->json);
    if (ok && report->first_failure)
        ok = cli_fail("%s", report->first_failure);
    free(report->device);
    free(report->baseline);
    free(report->first_failure);
    free(report);
    return ok;
}
