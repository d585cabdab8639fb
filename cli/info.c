/* tenlo info */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"
#include "tool/array.h"

static const char help[] =
    "Usage: tenlo info [MODEL] [OPTION]...\n"
    "Describes this build and its devices, or else a model's inputs, outputs and operators.\n"
    "For a model that cannot run, it lists all that stops it, and the exit status is 1.\n";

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

static bool may_be_guess(tl_status status)
{
    return status == TL_ERR_SHAPE || status == TL_ERR_ARGUMENT;
}

static bool blame_same_node(const char *message, const char *other)
{
    const char *end = strstr(message, "): ");
    return end && strncmp(message, other, (size_t)(end - message)) == 0;
}

typedef struct listing {
    bool has_guessed_sizes;
    char *first; /* certain obstacle */
} listing;

static void print_obstacle(void *state, const tl_onnx_obstacle *obstacle)
{
    listing *list = state;
    if (list->has_guessed_sizes && may_be_guess(obstacle->status))
        return;
    tool_print("obstacle  %s%s\n", obstacle->message,
               obstacle->is_certain ? "" : " (if its branch is taken)");
    if (obstacle->is_certain && !list->first)
        list->first = tool_format("%s", obstacle->message);
}

/* A model may need fixed sizes. Then a size that does not fit is the fault of the guess, unless the
 * same node fails either way. */
static bool check_model(cli_job *job, bool *is_complete)
{
    if (!cli_job_check_operators(job) || !check_ports(job, is_complete))
        return false;
    tl_status open = cli_job_try_import(job);
    if (open == TL_OK || (!*is_complete && open == TL_ERR_ARGUMENT))
        return true;
    if (job->formula || !*is_complete || !guess_sizes(job))
        return false;
    char *obstacle = tool_format("%s", tool_error());
    tl_status fixed = cli_job_try_import(job);
    bool ok = fixed == TL_OK ||
              (may_be_guess(fixed) && !(fixed == open && blame_same_node(obstacle, tool_error())));
    if (!ok && may_be_guess(fixed))
        tool_fail("%s", obstacle);
    free(obstacle);
    return ok;
}

static bool has_open_sizes(const cli_job *job)
{
    tl_onnx_port port;
    for (int k = 0; k < job->input_count; k++)
        for (int d = 0; tl_onnx_input(job->model, k, &port) == TL_OK && d < port.rank; d++)
            if (port.dims[d] < 0)
                return true;
    return false;
}

/* An import stops at its first failure, or at an input that waits for a value. The list goes on. */
static bool list_obstacles(cli_job *job)
{
    listing list = {.has_guessed_sizes = has_open_sizes(job)};
    bool is_complete = false, ok = check_model(job, &is_complete);
    if (ok && is_complete)
        return true;
    list.first = ok ? NULL : tool_format("%s", tool_error());
    guess_sizes(job);
    ok = tool_ok(tl_onnx_diagnose(job->model, print_obstacle, &list)) && !list.first;
    if (list.first)
        tool_fail("%s", list.first);
    free(list.first);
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
        int launches = tl_program_launch_count(job.program);
        if (ok && job.is_saved)
            printf("%-9s for --device %s, with %d launch%s\n", "saved", cli_devices[job.device],
                   launches, launches == 1 ? "" : "es");
        ok = ok && (job.is_saved || list_obstacles(&job));
        cli_job_close(&job);
    } else {
        print_machine(&options);
    }
    cli_options_free(&options);
    return ok ? TOOL_EXIT_OK : tool_report();
}
