/* tenlo info */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"
#include "tool/array.h"

static const char help[] =
    "Usage: tenlo info [MODEL] [OPTION]...\n"
    "Describes this build and its devices, or else a model's inputs, outputs and operators.\n"
    "The exit status is 1 for a model that cannot run.\n";

static const char *on_or_off(bool on)
{
    return on ? "on" : "off";
}

static void print_device(const char *label, tl_device device)
{
    char text[512];
    if (tl_device_describe(device, text, sizeof text) == TL_OK)
        printf("%-9s %s\n", label, text);
    else
        printf("%-9s none: %s\n", label, tl_last_error());
}

/* What a program would get. Without a CPU back end, there is only the calling thread. */
static int thread_count(const cli_options *options)
{
    tl_context *cx = tl_context_create();
    tl_output(cx, "y", tl_input(cx, "x", TL_F32, TL_NONE));
    tl_program *program;
    tl_status status =
        tl_compile(cx, TL_OPTIONS(.threads = options->build.compile.threads), &program);
    int count = status == TL_OK ? tl_program_thread_count(program) : 1;
    tl_program_free(program);
    tl_context_free(cx);
    return count;
}

static void print_machine(const cli_options *options)
{
    tool_print_version();
    printf("build     LLVM %s, CUDA %s, ONNX %s\n", on_or_off(TENLO_WITH_LLVM),
           on_or_off(TENLO_WITH_CUDA), on_or_off(TENLO_WITH_ONNX));
    print_device("CPU", TL_DEVICE_CPU);
    printf("threads   %d\n", thread_count(options));
    print_device("GPU", TL_DEVICE_CUDA);
}

static void print_port(const char *label, tl_status status, const tl_onnx_port *port)
{
    if (status == TL_OK)
        tool_print("%-9s %s %s%s\n", label, port->name, tool_describe_port(port).text,
                   port->needs_value ? " (its value decides a shape)" : "");
    else
        tool_print("%-9s %s\n", label, tl_last_error());
}

static void print_model(const cli_job *job)
{
    tl_onnx_port port;
    for (int k = 0; k < job->input_count; k++)
        print_port("input", cli_job_input(job, k, &port), &port);
    for (int k = 0; k < job->output_count; k++)
        print_port("output", cli_job_output(job, k, &port), &port);
    for (int i = 0; i < tl_onnx_operator_count(job->model); i++) {
        tl_onnx_operator op;
        tl_onnx_operator_at(job->model, i, &op);
        tool_print("operator  %s x%d%s\n", op.name, op.node_count,
                   op.supported ? "" : " (unsupported)");
    }
}

/* *is_complete tells whether the ports alone allow an import. */
static bool check_ports(const cli_job *job, bool *is_complete)
{
    tl_onnx_port port;
    *is_complete = true;
    for (int k = 0; k < job->input_count; k++) {
        if (!tool_ok(cli_job_input(job, k, &port)))
            return false;
        *is_complete &= !port.needs_value && port.rank >= 0 && port.dtype != TL_ONNX_UNDECLARED;
    }
    for (int k = 0; k < job->output_count; k++)
        if (!tool_ok(cli_job_output(job, k, &port)))
            return false;
    return true;
}

/* Returns whether there was an open dimension. */
static bool guess_sizes(const cli_job *job)
{
    enum { TYPICAL_SIZE = 64 };
    bool any = false;
    tl_onnx_port port;
    for (int k = 0; k < job->input_count && cli_job_input(job, k, &port) == TL_OK; k++)
        for (int d = 0; d < port.rank; d++)
            if (port.dims[d] < 0)
                any |= cli_job_fix_dim(job, port.dim_names[d], TYPICAL_SIZE);
    return any;
}

static bool blame_same_node(const char *message, const char *other)
{
    const char *end = strstr(message, "): ");
    return end && strncmp(message, other, (size_t)(end - message)) == 0;
}

/* A model may need fixed sizes. Then a size that does not fit is the fault of the guess, unless the
 * same node fails either way. */
static bool check_model(cli_job *job)
{
    bool is_complete;
    if (!cli_job_check_operators(job) || !check_ports(job, &is_complete))
        return false;
    tl_status open = cli_job_try_import(job);
    if (open == TL_OK || (!is_complete && open == TL_ERR_ARGUMENT))
        return true;
    if (job->formula || !is_complete || !guess_sizes(job))
        return false;
    char *obstacle = tool_format("%s", tool_error());
    tl_status fixed = cli_job_try_import(job);
    bool may_be_guess = fixed == TL_ERR_SHAPE || fixed == TL_ERR_ARGUMENT;
    bool ok = fixed == TL_OK ||
              (may_be_guess && !(fixed == open && blame_same_node(obstacle, tool_error())));
    if (!ok && may_be_guess)
        tool_fail("%s", obstacle);
    free(obstacle);
    return ok;
}

int cli_info_command(int argc, char **argv)
{
    cli_options options = cli_parse(argc, argv, help, NULL);
    bool ok = true;
    if (options.operands.count) {
        cli_job job;
        ok = cli_job_load(&job, cli_model_operand(&options, "info"), &options);
        if (ok)
            print_model(&job);
        ok = ok && check_model(&job);
        cli_job_close(&job);
    } else {
        print_machine(&options);
    }
    cli_options_free(&options);
    return ok ? TOOL_EXIT_OK : tool_report();
}
