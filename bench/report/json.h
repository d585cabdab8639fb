/* A report's rows in a JSON file. Every row has every key, with null for what is not known. */
#ifndef TL_BENCH_REPORT_JSON_H
#define TL_BENCH_REPORT_JSON_H

#include "bench/harness/row.h"

typedef struct bench_json bench_json;

/* Opening and closing fail with tool_error. The path is borrowed. */
bench_json *bench_json_open(const char *path);
void bench_json_add(bench_json *json, const bench_row *row, const char *device);
bool bench_json_close(bench_json *json);

#endif
