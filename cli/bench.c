/* tenlo bench */
#include <stdlib.h>
#include <string.h>

#include "bench/bench.h"
#include "cli/bench_model.h"
#include "cli/commands.h"

static const char help[] =
    "Usage: tenlo bench [CASE | MODEL | SUITE]... [OPTION]...\n"
    "Checks results and times the run call. A case is checked against its expected outputs, and a\n"
    "model, on random inputs, against the interpreter. A .tl file that is one matrix product\n"
    "races the baselines of gemm.\n"
    "\n"
    "Suites:\n"
    "  gemm (the default)  matrix products against OpenBLAS and oneDNN, or cuBLAS and cuBLASLt\n"
    "  gemm-sweep          the same over many kinds of shape, with the geometric mean\n"
    "  fused               MLPs and attention against separate steps, with cuBLASLt on a GPU;\n"
    "                      softmax and norms against a copy\n"
    "  compile             the time to a first result, for graphs ten times apart in size\n"
    "  launch              the host's cost of a call with 1 to 512 arguments, beside a bare one\n"
    "\n"
    "Options:\n"
    "  --json FILE         also write the rows as JSON\n"
    "  --html FILE         also write a page with charts and a roofline\n"
    "  --seconds S         time each workload and side for this long (default 0.5; sweep 0.15)\n"
    "  --check-seconds S   leave a model unchecked if the interpreter needs longer (default 5)\n"
    "  --shape MxKxN       gemm: multiply [M, K] by [K, N]; may be repeated. With :NT, :TN or\n"
    "                      :TT after it, an operand marked T is stored transposed\n"
    "  --dtype TYPE        gemm, fused: f32, f64, f16, bf16, or tf32 on a GPU. Default: f32, and\n"
    "                      on a GPU several in turn\n"
    "  --small             gemm, fused: tiny sizes, for a quick check of the results\n"
    "  --symbolic          gemm: compile tenlo's product for any M\n"
    "  --replay            gemm, fused: on a GPU, time each side as a CUDA graph of one call\n"
    "  --baseline FILE     gemm, fused: the OpenBLAS or cuBLAS to load. For oneDNN, set\n"
    "                      TENLO_ONEDNN or LD_LIBRARY_PATH\n"
    "  --size N            compile: the steps, layers or ports of the smaller graphs (default 50)\n";

static bench_layout parse_layout(const char *text)
{
    for (bench_layout layout = BENCH_NN; layout <= BENCH_TT; layout++)
        if (strcasecmp(text, bench_layout_name(layout)) == 0)
            return layout;
    tool_usage_error("--shape may end with :NN, :NT, :TN or :TT, not ':%s'", text);
}

static bench_shape parse_shape(const char *text)
{
    enum { LARGEST = 1 << 28 }; /* keeps every count of bytes within 64 bits */
    int sizes[3];
    const char *next = text;
    for (int axis = 0; axis < 3; axis++) {
        char *end;
        long size = strtol(next, &end, 10);
        if (size < 1 || size > LARGEST || (axis < 2 ? *end != 'x' : *end && *end != ':'))
            tool_usage_error("--shape takes MxKxN with sizes from 1 to %d, not '%s'", LARGEST,
                             text);
        sizes[axis] = (int)size;
        next = axis < 2 ? end + 1 : end;
    }
    return (bench_shape){sizes[0], sizes[1], sizes[2], *next ? parse_layout(next + 1) : BENCH_NN};
}

static tl_dtype parse_dtype(const char *text, tl_options *options)
{
    if (strcmp(text, "tf32") == 0) {
        if (options->device != TL_DEVICE_CUDA)
            tool_usage_error("--dtype tf32 is for --device cuda");
        options->tf32 = true;
        return TL_F32;
    }
    for (tl_dtype dtype = TL_F16; dtype <= TL_F64; dtype++)
        if (strcmp(text, tl_dtype_name(dtype)) == 0)
            return dtype;
    tool_usage_error("--dtype takes f16, bf16, tf32, f32 or f64, not '%s'", text);
}

static bool runs_a_suite(cli_strings operands)
{
    bool found = operands.count == 0;
    for (int i = 0; i < operands.count; i++)
        found = found || bench_find_suite(operands.at[i]);
    return found;
}

static cli_options parse_settings(int argc, char **argv, bench_settings *settings)
{
    const char *seconds = NULL, *check_seconds = NULL, *dtype = NULL, *size = NULL;
    cli_strings shapes = {0};
    const cli_flag flags[] = {
        {"json", .value = &settings->json_path},
        {"html", .value = &settings->html_path},
        {"seconds", .value = &seconds},
        {"check-seconds", .value = &check_seconds},
        {"shape", .values = &shapes},
        {"dtype", .value = &dtype},
        {"small", .given = &settings->small},
        {"symbolic", .given = &settings->symbolic},
        {"replay", .given = &settings->replays},
        {"size", .value = &size},
        {"baseline", .value = &settings->baseline},
        {0},
    };
    cli_options options = cli_parse(argc, argv, help, flags);
    if ((shapes.count || dtype || settings->small || settings->symbolic || settings->replays ||
         size || settings->baseline) &&
        !runs_a_suite(options.operands))
        tool_usage_error(
            "--shape, --dtype, --small, --symbolic, --replay, --size and --baseline are for a suite, such as gemm");
    if (settings->replays && options.build.compile.device != TL_DEVICE_CUDA)
        tool_usage_error("--replay is for --device cuda");

    settings->seconds = seconds ? tool_parse_number("--seconds", seconds) : 0.5;
    settings->seconds_given = seconds != NULL;
    settings->check_seconds =
        check_seconds ? tool_parse_number("--check-seconds", check_seconds) : 5;
    settings->dtype = dtype ? parse_dtype(dtype, &options.build.compile) : TL_F32;
    settings->dtype_given = dtype || options.build.compile.tf32;
    settings->graph_size = size ? (int)tool_parse_integer("--size", size, 1, 1000000) : 50;
    settings->shapes = tool_alloc(shapes.count, sizeof *settings->shapes);
    settings->shape_count = shapes.count;
    for (int s = 0; s < shapes.count; s++)
        settings->shapes[s] = parse_shape(shapes.at[s]);
    free(shapes.at);
    settings->options = options.build;
    return options;
}

static void run_operands(const bench_settings *settings, bench_report *report, const void *state)
{
    const cli_options *options = state;
    if (options->operands.count == 0)
        bench_gemm(settings, report);
    for (int i = 0; i < options->operands.count; i++) {
        const char *operand = options->operands.at[i];
        bench_suite *suite = bench_find_suite(operand);
        if (suite)
            suite(settings, report);
        else
            cli_bench_model(settings, operand, options, report);
    }
}

int cli_bench_command(int argc, char **argv)
{
    bench_settings settings = {0};
    cli_options options = parse_settings(argc, argv, &settings);
    bool ok = bench_run(settings, run_operands, &options);
    free(settings.shapes);
    cli_options_free(&options);
    return ok ? TOOL_EXIT_OK : tool_report();
}
