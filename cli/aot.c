/* tenlo aot */
#include <stdlib.h>

#include "cli/commands.h"

static const char help[] =
    "Usage: tenlo aot MODEL --name NAME --out DIR [OPTION]...\n"
    "Compiles a model to DIR/NAME.h and DIR/libNAME.a, which need only the C library. The code is\n"
    "for this machine, unless --arch names another. A dimension that no --dim fixes is given at\n"
    "each run.\n"
    "\n"
    "  --name NAME            starts the name of each function, as in NAME_run\n"
    "  --external-weights     put the weights in DIR/NAME.weights, and not in the library\n"
    "  --unchecked-tensor-cores\n"
    "                         use tensor cores, though the code is not for a GPU that is here\n"
    "  --input NAME=FILE, --inputs DIR\n"
    "                         compile as run would for these; needed if an input decides a shape\n";

int cli_aot_command(int argc, char **argv)
{
    cli_sources sources = {0};
    const char *name = NULL, *folder = NULL;
    tl_aot_options aot = {.size = sizeof aot};
    const cli_flag flags[] = {
        {"name", .value = &name},
        {"out", .value = &folder},
        {"external-weights", .given = &aot.external_weights},
        {"unchecked-tensor-cores", .given = &aot.unchecked_tensor_cores},
        {"input", .values = &sources.named},
        {"inputs", .value = &sources.folder},
        {0},
    };
    cli_options options = cli_parse(argc, argv, help, flags);
    const char *model = cli_model_operand(&options, "aot");
    if (!name || !folder)
        tool_usage_error("aot needs %s", name ? "--out DIR" : "--name NAME");
    if (options.build.compile.device == TL_DEVICE_REFERENCE)
        tool_usage_error("aot is for --device cpu or cuda");
    cli_check_sources(&sources);

    tl_options compile;
    tl_context *cx = tl_context_create();
    bool ok = cli_import(cx, model, &options, &sources, &compile) &&
              tool_ok(tl_aot(cx, &compile, name, folder, &aot));
    tl_context_free(cx);
    free(sources.named.at);
    cli_options_free(&options);
    return ok ? TOOL_EXIT_OK : tool_report();
}
