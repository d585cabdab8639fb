#include "bench/report/report.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/report/html.h"
#include "bench/report/json.h"
#include "tool/message.h"

struct bench_report {
    bench_json *json;
    bench_html *html;
    bench_peak peak;
    int threads;
    char *device;
    char *first_failure;
    bool has_heading;
};

bench_report *bench_report_open(const char *json_path, const char *html_path)
{
    bench_json *json = json_path ? bench_json_open(json_path) : NULL;
    if (json_path && !json)
        return NULL;
    bench_html *html = html_path ? bench_html_open(html_path) : NULL;
    if (html_path && !html) {
        if (json)
            bench_json_close(json);
        return NULL;
    }
    bench_report *report = tool_alloc(1, sizeof *report);
    *report = (bench_report){json, .html = html};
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
    static const char labels[] = "%-34s %-9s %-9s";
    if (!report->has_heading) {
        printf(labels, "workload", "peer", "status");
        printf(" %7s %11s %8s %8s %9s %8s  %s\n", "threads", "median us", "GFLOP/s", "speed-up",
               "compile s", "error", "code");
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
        printf("%s%s", *row->code ? "  " : "", row->code);
    }
    printf("%s%s\n", *row->detail ? " " : "", row->detail);
    fflush(stdout);
}

void bench_report_note(bench_report *report, const char *label, const char *text)
{
    printf("%s:%*s%s\n", label, (int)fmax(9 - (double)strlen(label), 1), "", text);
    report->has_heading = false;
    if (report->html)
        bench_html_note(report->html, label, text);
}

void bench_report_device(bench_report *report, const char *description)
{
    free(report->device);
    report->device = tool_format("%s", description);
    bench_report_note(report, "device", description);
}

void bench_report_add(bench_report *report, const bench_row *row)
{
    bench_row shown = *row;
    if (row->status > BENCH_UNCHECKED) {
        shown.times = (bench_times){NAN, NAN, NAN};
        shown.compile_s = shown.speedup = NAN;
    }
    bool ours = bench_row_is_ours(row);
    if (ours && row->status <= BENCH_UNCHECKED)
        report->threads = row->threads;
    print_row(report, &shown);
    if (report->html)
        bench_html_add(report->html, &shown);
    if (report->json)
        bench_json_add(report->json, &shown, report->device);

    if (row->status > (ours ? BENCH_EMULATED : BENCH_MISSING) && !report->first_failure)
        report->first_failure = tool_format("%s: %s", row->workload, row->detail);
}

int bench_report_threads(const bench_report *report)
{
    return report->threads;
}

void bench_report_peak(bench_report *report, bench_peak peak)
{
    report->peak = peak;
    char text[128];
    int length = snprintf(text, sizeof text, "%.0f GFLOP/s in f32, %.0f GB/s from memory",
                          peak.flops * 1e-9, peak.memory_bytes * 1e-9);
    if (peak.cache_bytes > 0)
        snprintf(text + length, sizeof text - length, ", %.0f GB/s from cache",
                 peak.cache_bytes * 1e-9);
    bench_report_note(report, "peak", text);
}

bool bench_report_close(bench_report *report)
{
    bool ok = !report->json || bench_json_close(report->json);
    ok = (!report->html || bench_html_close(report->html, report->peak)) && ok;
    if (ok && report->first_failure)
        ok = tool_fail("%s", report->first_failure);
    free(report->device);
    free(report->first_failure);
    free(report);
    return ok;
}
