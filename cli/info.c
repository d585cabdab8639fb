/* tenlo info */
#include <stdio.h>

#include "cli/array.h"
#include "cli/commands.h"

static const char help[] =
    "Usage: tenlo info [MODEL.onnx] [OPTION]...\n"
    "Describes this build and its devices, or else a model's inputs, outputs and operators.\n";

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
    tl_status status = tl_compile(cx, TL_OPTIONS(.threads = options->compile.threads), &program);
    int count = status == TL_OK ? tl_program_thread_count(program) : 1;
    tl_program_free(program);
    tl_context_free(cx);
    return count;
}

static void print_machine(const cli_options *options)
{
    cli_print_version();
    printf("build     LLVM %s, CUDA %s, ONNX %s\n", on_or_off(TENLO_WITH_LLVM),
           on_or_off(TENLO_WITH_CUDA), on_or_off(TENLO_WITH_ONNX));
    print_device("CPU", TL_DEVICE_CPU);
    printf("threads   %d\n", thread_count(options));
    print_device("GPU", TL_DEVICE_CUDA);
}

static void print_port(const char *label, tl_status status, const tl_onnx_port *port)
{
    if (status == TL_OK)
        cli_print("%-9s %s %s%s\n", label, port->name, cli_describe_port(port).text,
                  port->needs_value ? " (its value decides a shape)" : "");
    else
        cli_print("%-9s %s\n", label, tl_last_error());
}

static void print_model(const cli_job *job)
{
    tl_onnx_port port;
    for (int k = 0; k < job->input_count; k++)
        print_port("input", tl_onnx_input(job->model, k, &port), &port);
    for (int k = 0; k < job->output_count; k++)
        print_port("output", tl_onnx_output(job->model, k, &port), &port);
    for (int i = 0; i < tl_onnx_operator_count(job->model); i++) {
        tl_onnx_operator op;
        tl_onnx_operator_at(job->model, i, &op);
        cli_print("operator  %s x%d%s\n", op.name, op.node_count,
                  op.supported ? "" : " (unsupported)");
    }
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
        cli_job_close(&job);
    } else {
        print_machine(&options);
    }
    cli_options_free(&options);
    return ok ? CLI_EXIT_OK : cli_report();
}
