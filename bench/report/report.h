/* Results, as a table on standard output and as JSON and HTML. */
#ifndef TL_BENCH_REPORT_REPORT_H
#define TL_BENCH_REPORT_REPORT_H

#include "bench/harness/row.h"

typedef struct bench_report bench_report;

/* Either path may be NULL. Returns NULL, with tool_error, if one cannot be written. */
bench_report *bench_report_open(const char *json_path, const char *html_path);
/* Says what the rows that follow were measured on. */
void bench_report_device(bench_report *report, const char *description);
/* Any other line, such as a baseline or a mean. */
void bench_report_note(bench_report *report, const char *label, const char *text);
void bench_report_add(bench_report *report, const bench_row *row);
/* The threads that tenlo's timed rows used, or 0 if there are none. */
int bench_report_threads(const bench_report *report);
void bench_report_peak(bench_report *report, bench_peak peak);
/* Writes the files and frees the report. Fails if any row is wrong or failed, or if tenlo's own is
 * missing. */
bool bench_report_close(bench_report *report);

#endif
