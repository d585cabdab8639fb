#include "bench/bench.h"

#include <stdlib.h>
#include <string.h>

#include "bench/harness/load.h"
#include "bench/harness/peak.h"

static const struct suite {
    const char *name;
    bench_suite *run;
} suites[] = {{"gemm", bench_gemm},       {"gemm-sweep", bench_gemm_sweep}, {"fused", bench_fused},
              {"compile", bench_compile}, {"launch", bench_launch},         {0}};

bench_suite *bench_find_suite(const char *name)
{
    for (const struct suite *suite = suites; suite->name; suite++)
        if (strcmp(suite->name, name) == 0)
            return suite->run;
    return NULL;
}

static void find_device(bench_settings *settings, bench_report *report)
{
    char text[256];
    if (tl_device_describe(settings->options.compile.device, text, sizeof text) == TL_OK) {
        settings->emulated = tool_is_emulated(settings->options.compile.device);
        bench_report_device(report, text);
    } else {
        settings->no_device = tool_format("%s", tl_last_error());
    }
}

static void measure_peak(const bench_settings *settings, bench_report *report)
{
    const tl_options *options = &settings->options.compile;
    int threads = bench_report_threads(report);
    if (!threads || options->device == TL_DEVICE_REFERENCE)
        return;
    bench_peak peak = {0};
    if (options->device == TL_DEVICE_CUDA
            ? bench_gpu_peak(settings, &peak)
            : bench_cpu_peak(threads, bench_vector_bytes(settings), &peak))
        bench_report_peak(report, peak);
    else
        bench_report_note(report, "no peak", tool_error());
}

static void warn_if_busy(bench_report *report, double load)
{
    if (load > 0.2 && bench_report_threads(report)) {
        char *text =
            tool_format("other programs kept %.1f CPUs busy, so these times may be far off", load);
        bench_report_note(report, "warning", text);
        free(text);
    }
}

bool bench_run(bench_settings settings, bench_work *work, const void *state)
{
    bench_report *report = bench_report_open(settings.json_path, settings.html_path);
    if (!report)
        return false;
    find_device(&settings, report);
    bench_load_mark start = bench_mark_load();
    work(&settings, report, state);
    if (settings.html_path)
        measure_peak(&settings, report);
    warn_if_busy(report, bench_foreign_load(start));
    free(settings.no_device);
    return bench_report_close(report);
}
