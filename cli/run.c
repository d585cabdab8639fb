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
    "  --profile              run it again and again, and print the time of each kernel;\n"
    "                         --out is then optional, and a case folder brings its own inputs\n";

static bool read_inputs(cli_job *job, const cli_sources *sources, bool profile)
{
    if (!profile || !job->folder || sources->folder || sources->named.count)
        return cli_job_read_sources(job, sources);
    char *own = tool_format("%s/test_data_set_0", job->folder);
    bool ok = cli_job_read_sources(job, &(cli_sources){.folder = own});
    free(own);
    return ok;
}

int cli_run_command(int argc, char **argv)
{
    cli_sources sources = {0};
    const char *out = NULL, *ending = cli_endings[CLI_NPY];
    bool profile = false;
    const cli_flag flags[] = {
        {"input", .values = &sources.named},
        {"inputs", .value = &sources.folder},
        {"out", .value = &out},
        {"format", .value = &ending},
        {"profile", .given = &profile},
        {0},
    };
    cli_options options = cli_parse(argc, argv, help, flags);
    const char *model = cli_model_operand(&options, "run");
    cli_file_format form = tool_parse_choice("--format", ending, cli_endings);
    if (out ? !*out : !profile)
        tool_usage_error("run needs --out DIR");
    if (profile && options.build.compile.device == TL_DEVICE_REFERENCE)
        tool_usage_error("--profile times kernels, and --device ref has none");
    cli_check_sources(&sources);

    cli_job job = {0};
    bool ok = (!out || cli_remove_outputs(out, &sources)) && cli_job_open(&job, model, &options) &&
              read_inputs(&job, &sources, profile) && cli_job_compile(&job) && cli_job_run(&job) &&
              (!profile || cli_print_profile(&job)) &&
              (!out || cli_job_write_outputs(&job, out, form));
    cli_job_close(&job);
    free(sources.named.at);
    cli_options_free(&options);
    return ok ? TOOL_EXIT_OK : tool_report();
}
