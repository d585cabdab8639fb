/* Running benchmarks into a report. */
#ifndef TL_BENCH_BENCH_H
#define TL_BENCH_BENCH_H

#include "bench/harness/suite.h"

typedef void bench_suite(const bench_settings *settings, bench_report *report);

/* NULL if there is none of that name. */
bench_suite *bench_find_suite(const char *name);

typedef void bench_work(const bench_settings *settings, bench_report *report, const void *state);

/* Finds the device, has the work add its rows, and writes the report. Fails, with tool_error, as
 * the report does. */
bool bench_run(bench_settings settings, bench_work *work, const void *state);

#endif
