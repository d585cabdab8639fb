/* tenlo run */
#include <stdlib.h>

#include "cli/commands.h"

static const char help[] =
    "Usage: tenlo run MODEL (--input NAME=FILE ... | --inputs DIR) --out DIR [OPTION]...\n"
    "Compiles a model for the given inputs, and runs it once.\n"
    "\n"
    "  --input NAME=FILE      an input, as a .npy or .pb file; repeatable\n"
    "  --inputs DIR           all inputs, as input_0.npy (or .pb), input_1.npy...\n"
    "  --out DIR              where output_0.npy, output_1.npy... go, in place of any there\n"
    "  --format npy|pb        of the outputs (default npy)\n"
    "  --fetch NAME           also write the tensor of this name, after the outputs; repeatable\n"
    "  --profile              run it again and again, and print the time of each kernel;\n"
    "                         --out is then optional, and a case folder brings its own inputs\n"
    "  --by launch|node|kind  what a line of the profile stands for (default launch)\n";

static const char *const profile_rows[] = {
    [CLI_BY_LAUNCH] = "launch", [CLI_BY_NODE] = "node", [CLI_BY_KIND] = "kind", NULL};

int cli_run_command(int argc, char **argv)
{
    cli_sources sources = {0};
    const char *out = NULL, *ending = cli_endings[CLI_NPY];
    const char *by = NULL;
    cli_strings fetched = {0};
    bool profile = false;
    const cli_flag flags[] = {
        {"input", .values = &sources.named},
        {"inputs", .value = &sources.folder},
        {"out", .value = &out},
        {"format", .value = &ending},
        {"profile", .given = &profile},
        {"by", .value = &by},
        {"fetch", .values = &fetched},
        {0},
    };
    cli_options options = cli_parse(argc, argv, help, flags);
    const char *model = cli_model_operand(&options, "run");
    cli_file_format form = tool_parse_choice("--format", ending, cli_endings);
    cli_profile_rows rows = by ? tool_parse_choice("--by", by, profile_rows) : CLI_BY_LAUNCH;
    options.fetched = fetched;
    if (by && !profile)
        tool_usage_error("--by is for --profile");
    if (out ? !*out : !profile)
        tool_usage_error("run needs --out DIR");
    if (profile && options.build.compile.device == TL_DEVICE_REFERENCE)
        tool_usage_error("--profile times kernels, and --device ref has none");
    cli_check_sources(&sources);

    cli_job job = {0};
    bool ok = (!out || cli_remove_outputs(out, &sources)) && cli_job_open(&job, model, &options) &&
              (profile ? cli_job_read_sources_or_own : cli_job_read_sources)(&job, &sources) &&
              cli_job_compile(&job) && cli_job_run(&job) &&
              (!profile || cli_print_profile(&job, rows)) &&
              (!out || cli_job_write_outputs(&job, out, form));
    cli_job_close(&job);
    free(sources.named.at);
    cli_options_free(&options);
    return ok ? TOOL_EXIT_OK : tool_report();
}
