/* Charts as inline SVG. The page's style sheet gives their classes colours. */
#ifndef TL_BENCH_REPORT_CHARTS_H
#define TL_BENCH_REPORT_CHARTS_H

#include <stdio.h>

#include "bench/harness/row.h"

/* Each workload's rows follow each other, tenlo's first. */
typedef struct bench_rows {
    bench_row *at;
    int count;
} bench_rows;

/* Writes a name so that HTML takes it for text. */
void bench_write_text(FILE *out, const char *text);

/* Whether a row appears in each chart. Draw a chart only if some row does. */
bool bench_has_speedup(const bench_row *row);
bool bench_has_throughput(const bench_row *row);
bool bench_has_intensity(const bench_row *row);

void bench_draw_speedups(FILE *out, bench_rows rows);
/* With a line at the peak, unless that is zero. */
void bench_draw_throughputs(FILE *out, bench_rows rows, bench_peak peak);
/* A point is labelled with its workload's number, counted from 1. */
void bench_draw_roofline(FILE *out, bench_rows rows, bench_peak peak);

#endif
