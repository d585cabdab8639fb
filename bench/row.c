#include "bench/row.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "cli/cli.h"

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
    snprintf(row->detail, sizeof row->detail, "%s", cli_error());
    return false;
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
