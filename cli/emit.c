/* tenlo emit */
#include <stdio.h>
#include <stdlib.h>

#include "cli/commands.h"

static const char help[] =
    "Usage: tenlo emit MODEL (--stage STAGE | --after PASS | --timings) [OPTION]...\n"
    "Prints one stage of a model's compilation. Needs no GPU.\n"
    "\n"
    "  --stage STAGE          graph, expr, kernels, schedule or loops; llvm or asm for the CPU;\n"
    "                         cuda or ptx for the GPU; dot draws the fusion, for Graphviz\n"
    "  --after PASS           what one pass leaves\n"
    "  --timings              the passes in their order, and how long each takes\n"
    "  --input NAME=FILE, --inputs DIR\n"
    "                         compile as run would for these; needed if an input decides a shape\n";

static const char *const stages[] = {
    [TL_STAGE_GRAPH] = "graph",
    [TL_STAGE_EXPR] = "expr",
    [TL_STAGE_KERNELS] = "kernels",
    [TL_STAGE_SCHEDULE] = "schedule",
    [TL_STAGE_LOOPS] = "loops",
    [TL_STAGE_LLVM] = "llvm",
    [TL_STAGE_ASM] = "asm",
    [TL_STAGE_CUDA] = "cuda",
    [TL_STAGE_PTX] = "ptx",
    [TL_STAGE_DOT] = "dot",
    NULL,
};

static void imply_device(cli_options *options, tl_stage stage)
{
    tl_device *device = &options->build.compile.device;
    if (stage == TL_STAGE_CUDA || stage == TL_STAGE_PTX) {
        if (options->device_given && *device != TL_DEVICE_CUDA)
            tool_usage_error("--stage %s is for --device cuda", stages[stage]);
        *device = TL_DEVICE_CUDA;
    } else if ((stage == TL_STAGE_LLVM || stage == TL_STAGE_ASM) && *device != TL_DEVICE_CPU) {
        tool_usage_error("--stage %s is for --device cpu", stages[stage]);
    }
}

int cli_emit_command(int argc, char **argv)
{
    cli_sources sources = {0};
    const char *name = NULL, *pass = NULL;
    bool times = false;
    const cli_flag flags[] = {
        {"stage", .value = &name},
        {"after", .value = &pass},
        {"timings", .given = &times},
        {"input", .values = &sources.named},
        {"inputs", .value = &sources.folder},
        {0},
    };
    cli_options options = cli_parse(argc, argv, help, flags);
    const char *model = cli_model_operand(&options, "emit");
    if ((name != NULL) + (pass != NULL) + times != 1)
        tool_usage_error(
            "emit needs --stage STAGE, --after PASS or --timings, and just one of them");
    tl_stage stage = name ? tool_parse_choice("--stage", name, stages) : TL_STAGE_TIMINGS;
    imply_device(&options, stage);
    cli_check_sources(&sources);

    const char *text;
    tl_options compile;
    tl_context *cx = tl_context_create();
    bool ok = cli_import(cx, model, &options, &sources, &compile) &&
              tool_ok(pass ? tl_emit_after(cx, &compile, pass, &text)
                           : tl_emit(cx, &compile, stage, &text));
    if (ok)
        fputs(text, stdout);
    tl_context_free(cx);
    free(sources.named.at);
    cli_options_free(&options);
    return ok ? TOOL_EXIT_OK : tool_report();
}
