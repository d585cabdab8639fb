#include "bench/harness/row.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tool/message.h"

static const char *const status_names[] = {
    [BENCH_OK] = "ok",           [BENCH_UNCHECKED] = "unchecked", [BENCH_EMULATED] = "emulated",
    [BENCH_MISSING] = "missing", [BENCH_WRONG] = "wrong",         [BENCH_FAILED] = "failed",
};

bench_row bench_row_start(const char *workload, const char *peer)
{
    return (bench_row){.workload = workload,
                       .peer = peer,
                       .version = strcmp(peer, BENCH_TENLO) == 0 ? tl_version() : NULL,
                       .status = BENCH_UNCHECKED,
                       .times = {NAN, NAN, NAN},
                       .compile_s = NAN,
                       .error = NAN,
                       .flops = NAN,
                       .bytes = NAN,
                       .speedup = NAN};
}

bool bench_row_fail(bench_row *row, bench_status status)
{
    row->status = status;
    snprintf(row->detail, sizeof row->detail, "%s", tool_error());
    return false;
}

void bench_row_add_code(bench_row *row, const char *code)
{
    char *present = tool_format(" + %s + ", row->code), *wanted = tool_format(" + %s + ", code);
    size_t length = strlen(row->code);
    if (!strstr(present, wanted))
        snprintf(row->code + length, sizeof row->code - length, "%s%s", length ? " + " : "", code);
    free(present);
    free(wanted);
}

bool bench_row_profile(bench_row *row, const tl_program *program, const void *const *inputs,
                       void *const *outputs, const tl_run_options *options)
{
    int count = tl_program_launch_count(program);
    if (!count)
        return true;
    tl_launch_profile *launches = tool_alloc((size_t)count, sizeof *launches);
    bool ok = tool_ok(tl_profile(program, inputs, outputs, options, launches));
    double flops = 0, bytes = 0;
    for (int i = 0; ok && i < count; i++) {
        bench_row_add_code(row, launches[i].code);
        flops += launches[i].flops;
        bytes += launches[i].bytes;
    }
    if (ok && isnan(row->bytes)) {
        row->flops = flops;
        row->bytes = bytes;
    }
    free(launches);
    return ok;
}

bool bench_row_is_ours(const bench_row *row)
{
    return strcmp(row->peer, BENCH_TENLO) == 0;
}

double bench_row_gigaflops(const bench_row *row)
{
    return row->flops / row->times.median * 1e-3;
}

const char *bench_status_name(bench_status status)
{
    return status_names[status];
}
