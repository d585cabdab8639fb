/* tenlo save */
#include <stdlib.h>

#include "cli/commands.h"

static const char help[] =
    "Usage: tenlo save MODEL --out FILE [OPTION]...\n"
    "Compiles a model, and writes the code and the weights to one file, such as model.tenlo. The\n"
    "commands run, check, bench and info take it in the model's place. A dimension that no --dim\n"
    "fixes is given at each run.\n"
    "\n"
    "  --out FILE             is replaced only once the new file is complete\n"
    "  --input NAME=FILE, --inputs DIR\n"
    "                         compile as run would for these; needed if an input decides a shape\n";

static bool spares_model(const char *model, const char *out)
{
    char *file = cli_model_file(model);
    bool is_same = cli_is_same_file(file, out);
    free(file);
    return !is_same || tool_fail("--out %s would replace the model itself", out);
}

int cli_save_command(int argc, char **argv)
{
    cli_sources sources = {0};
    const char *out = NULL;
    const cli_flag flags[] = {
        {"out", .value = &out},
        {"input", .values = &sources.named},
        {"inputs", .value = &sources.folder},
        {0},
    };
    cli_options options = cli_parse(argc, argv, help, flags);
    const char *model = cli_model_operand(&options, "save");
    if (!out || !*out)
        tool_usage_error("save needs --out FILE");
    if (options.build.compile.device == TL_DEVICE_REFERENCE)
        tool_usage_error("save is for --device cpu or cuda");
    cli_check_sources(&sources);
    options.build.compile.check_bound_inputs = true;

    tl_options compile;
    tl_program *program = NULL;
    tl_context *cx = tl_context_create();
    bool ok = spares_model(model, out) && cli_import(cx, model, &options, &sources, &compile) &&
              tool_ok(tl_compile(cx, &compile, &program));
    tl_context_free(cx);
    ok = ok && tool_ok(tl_program_save(program, out));
    tl_program_free(program);
    free(sources.named.at);
    cli_options_free(&options);
    return ok ? TOOL_EXIT_OK : tool_report();
}
