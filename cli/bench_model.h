/* Timing an ONNX case or model. */
#ifndef TL_CLI_BENCH_MODEL_H
#define TL_CLI_BENCH_MODEL_H

#include "bench/harness/suite.h"
#include "cli/cli.h"

/* Adds one row, whatever goes wrong. */
void cli_bench_model(const bench_settings *settings, const char *path, const cli_options *options,
                     bench_report *report);

#endif
