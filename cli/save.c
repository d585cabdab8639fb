/* tenlo save */
#include <stdlib.h>
#include <sys/stat.h>

#include "cli/commands.h"
#include "cli/saved.h"

static const char help[] =
    "Usage: tenlo save MODEL --out FILE [OPTION]...\n"
    "Compiles a model, and writes the code and the weights to one file, such as model.tenlo. The\n"
    "commands run, check, bench and info take it in the model's place. A dimension that no --dim\n"
    "fixes is given at each run.\n"
    "\n"
    "  --out FILE             is replaced only once the new file is complete\n"
    "  --input NAME=FILE, --inputs DIR\n"
    "                         compile as run would for these; needed if an input decides a shape\n";

/* Any other file may be the model, its weights or an input. */
static bool may_replace(const char *out)
{
    struct stat facts;
    return stat(out, &facts) != 0 || !S_ISREG(facts.st_mode) || !facts.st_size ||
           cli_is_saved(out) ||
           tool_fail("--out %s would replace a file that is not a saved program", out);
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
    bool ok = may_replace(out) && cli_import(cx, model, &options, &sources, &compile) &&
              tool_ok(tl_compile(cx, &compile, &program));
    tl_context_free(cx);
    ok = ok && tool_ok(tl_program_save(program, out));
    tl_program_free(program);
    free(sources.named.at);
    cli_options_free(&options);
    return ok ? TOOL_EXIT_OK : tool_report();
}
