/* tenlo check */
#include <dirent.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"

static const char help[] =
    "Usage: tenlo check CASE... [OPTION]...\n"
    "Runs each case, and compares its outputs with the expected ones. A case is a folder with\n"
    "model.onnx, model.tl or model.tenlo, and test_data_set_N/{input,output}_K.pb.\n"
    "\n"
    "  --rtol R, --atol A     allow |actual - expected| <= A + R * |expected|, and nothing more\n"
    "                         (the default follows the type, grows with the expected tensor's\n"
    "                         scale, and allows for the noise of a quantised model)\n";

/* The least N above `after` for which there is a test_data_set_N, or -1. */
static int next_data_set(const char *folder, int after)
{
    static const char prefix[] = "test_data_set_";
    DIR *listing = opendir(folder);
    int next = -1;
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (strncmp(entry->d_name, prefix, strlen(prefix)) != 0)
            continue;
        char *end;
        long set = strtol(entry->d_name + strlen(prefix), &end, 10);
        if (!*end && set > after && set <= INT_MAX && (next < 0 || set < next))
            next = (int)set;
    }
    if (listing)
        closedir(listing);
    return next;
}

/* So that one program serves them all. A set that is at fault fails again when its turn comes. */
static void declare_for_later_sets(cli_job *job, int first)
{
    for (int set = first; (set = next_data_set(job->folder, set)) >= 0;)
        if (cli_job_read_set_inputs(job, set))
            cli_job_declare_inputs(job);
}

/* *worst stays NaN unless something was compared. */
static bool check_data_sets(cli_job *job, tool_tolerance tolerance, double *worst)
{
    int first = job->folder ? next_data_set(job->folder, -1) : -1;
    if (first >= 0 && !job->outline)
        declare_for_later_sets(job, first);
    for (int set = first < 0 ? 0 : first; set >= 0; set = next_data_set(job->folder, set)) {
        double error = NAN;
        bool ok = cli_job_read_data_set(job, set) && cli_job_compile(job) && cli_job_run(job) &&
                  cli_job_compare(job, tolerance, &error);
        *worst = fmax(*worst, error);
        if (!ok)
            return set > 0 && tool_fail("test_data_set_%d: %s", set, tool_error());
    }
    return true;
}

static bool check_case(const char *path, const cli_options *options, tool_tolerance tolerance)
{
    cli_job job;
    double worst = NAN;
    bool ok = cli_job_open(&job, path, options) && check_data_sets(&job, tolerance, &worst);
    printf("%-4s  %s", ok ? "ok" : "FAIL", job.name);
    if (!isnan(worst))
        printf("  error %.2g", worst);
    if (job.compile_count == 1 && job.program && tl_program_symbol_count(job.program))
        printf("  compiled once for any size");
    putchar('\n');
    fflush(stdout);
    if (!ok) {
        tool_fail("%s: %s", job.name, tool_error());
        tool_report();
    }
    cli_job_close(&job);
    return ok;
}

int cli_check_command(int argc, char **argv)
{
    const char *rtol = NULL, *atol = NULL;
    const cli_flag flags[] = {{"rtol", .value = &rtol}, {"atol", .value = &atol}, {0}};
    cli_options options = cli_parse(argc, argv, help, flags);
    tool_tolerance tolerance = TOOL_DEFAULT_TOLERANCE;
    if (rtol)
        tolerance.relative = tool_parse_number("--rtol", rtol);
    if (atol)
        tolerance.absolute = tool_parse_number("--atol", atol);
    int count = options.operands.count, passed = 0;
    if (!count)
        tool_usage_error("check needs a case");
    for (int i = 0; i < count; i++)
        passed += check_case(options.operands.at[i], &options, tolerance);
    if (count > 1)
        printf("%d of %d cases passed\n", passed, count);
    cli_options_free(&options);
    return passed == count ? TOOL_EXIT_OK : TOOL_EXIT_FAILED;
}
