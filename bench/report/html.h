/* A report as one HTML file, which has no scripts and needs no other file. */
#ifndef TL_BENCH_REPORT_HTML_H
#define TL_BENCH_REPORT_HTML_H

#include "bench/harness/row.h"

typedef struct bench_html bench_html;

/* Opening and closing fail with tool_error. The path is borrowed, and the rest is copied. */
bench_html *bench_html_open(const char *path);
void bench_html_note(bench_html *html, const char *label, const char *text);
void bench_html_add(bench_html *html, const bench_row *row);
/* Without a peak, which is then all zero, there is no roofline. */
bool bench_html_close(bench_html *html, bench_peak peak);

#endif
