/* tenlo debug */
#include <stdlib.h>

#include "cli/commands.h"

static const char help[] =
    "Usage: tenlo debug (CASE | MODEL (--input NAME=FILE ... | --inputs DIR)) [OPTION]...\n"
    "Names the first op that produces a NaN. If there is one, the exit status is 1.\n"
    "\n"
    "  --compare [TOLERANCE]  name the first op that differs from the interpreter instead, by more\n"
    "                         than TOLERANCE * (|expected| + RMS); the default follows the type\n"
    "  --input NAME=FILE, --inputs DIR\n"
    "                         as for run; a case folder brings its own inputs\n";

typedef struct search {
    tl_options options;
    bool compares;
    double tolerance;
} search;

/* The job has been compiled, which has settled its sizes. */
static bool run_search(cli_job *job, const search *s)
{
    const void **inputs = tool_alloc((size_t)job->input_count, sizeof *inputs);
    const char *report = NULL;
    tl_context *cx = tl_context_create();
    bool ok = cli_job_import(job, cx);
    for (int k = 0; k < job->input_count; k++)
        inputs[k] = job->inputs[k].data;
    ok = ok &&
         tool_ok(s->compares ? tl_find_difference(cx, &s->options, inputs, job->run.symbols,
                                                  s->tolerance, &report)
                             : tl_find_nan(cx, &s->options, inputs, job->run.symbols, &report));
    if (ok)
        tool_print("%s\n", report        ? report
                           : s->compares ? "The outputs agree with the interpreter's."
                                         : "No op produces a NaN.");
    tl_context_free(cx);
    free(inputs);
    return ok && (!report ||
                  tool_fail("%s: found %s", job->name, s->compares ? "a difference" : "a NaN"));
}

int cli_debug_command(int argc, char **argv)
{
    cli_sources sources = {0};
    const char *tolerance = NULL;
    search s = {0};
    const cli_flag flags[] = {
        {"compare", .value = &tolerance, .given = &s.compares},
        {"input", .values = &sources.named},
        {"inputs", .value = &sources.folder},
        {0},
    };
    cli_options options = cli_parse(argc, argv, help, flags);
    const char *model = cli_model_operand(&options, "debug");
    s.tolerance = tolerance ? tool_parse_number("--compare", tolerance) : -1;
    s.options = options.build.compile;
    if (options.build.tunes)
        tool_usage_error("debug cannot tune; give it the steps with --schedule");
    if (s.compares && s.options.device == TL_DEVICE_REFERENCE)
        tool_usage_error("--compare is for --device cpu or cuda");
    cli_check_sources(&sources);

    /* The job's own program only checks the inputs, so the interpreter's will do. */
    options.build.compile.device = TL_DEVICE_REFERENCE;
    options.device_given = false;
    cli_job job;
    bool ok = cli_job_open(&job, model, &options) && cli_job_read_sources_or_own(&job, &sources) &&
              cli_job_compile(&job) && run_search(&job, &s);
    cli_job_close(&job);
    free(sources.named.at);
    cli_options_free(&options);
    return ok ? TOOL_EXIT_OK : tool_report();
}
