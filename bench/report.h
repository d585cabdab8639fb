/* Results, as a table on standard output and as JSON. */
#ifndef TL_BENCH_REPORT_H
#define TL_BENCH_REPORT_H

#include "bench/row.h"

typedef struct bench_report bench_report;

/* json_path may be NULL. Returns NULL, with cli_error, if it cannot be written. */
bench_report *bench_report_open(const char *json_path);
/* Say what the rows that follow were measured on, and against. */
void bench_report_device(bench_report *report, const char *description);
void bench_report_baseline(bench_report *report, const char *description);
void bench_report_add(bench_report *report, const bench_row *row);
/* Writes the JSON and frees the report. Fails if any row is wrong or failed, or if tenlo's own is
 * missing. */
bool bench_report_close(bench_report *report);

#endif
