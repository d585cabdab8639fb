#include "cli/saved.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

bool cli_is_saved(const char *path)
{
    static const char start[] = "tenlo saved ";
    const char *dot = strrchr(path, '.');
    if (dot && strcasecmp(dot, ".tenlo") == 0)
        return true;
    struct stat facts;
    FILE *file = stat(path, &facts) == 0 && S_ISREG(facts.st_mode) ? fopen(path, "rb") : NULL;
    if (!file)
        return false;
    char found[sizeof start] = {0};
    bool is_whole = fread(found, strlen(start), 1, file) == 1;
    fclose(file);
    return is_whole && strcmp(found, start) == 0;
}

/* NULL if there is none. */
static const char *option_for_compiling(const tool_options *build)
{
    const tl_options *compile = &build->compile;
    return compile->arch            ? "--arch"
           : compile->strict        ? "--strict"
           : compile->approximate   ? "--approximate"
           : compile->tf32          ? "--tf32"
           : compile->library_calls ? "--library-calls"
           : compile->schedule      ? "--schedule"
           : build->tunes           ? "--tune"
                                    : NULL;
}

bool cli_saved_load(cli_job *job, const char *path)
{
    if (job->options->fetched.count)
        return tool_fail("%s is compiled already, and --fetch needs the model", path);
    const char *option = option_for_compiling(&job->options->build);
    if (option)
        return tool_fail("%s is compiled already, so %s cannot apply; give it to 'tenlo save'",
                         path, option);
    if (!tool_ok(tl_program_load(path, &job->options->build.compile, &job->program)))
        return false;
    job->is_saved = true;
    job->outline = cli_outline_create(path, job->program);
    tl_device asked = job->device;
    job->device = tl_program_device(job->program);
    return !job->options->device_given || asked == job->device ||
           tool_fail("%s was compiled for --device %s", path, cli_devices[job->device]);
}

bool cli_saved_is_dense(const cli_job *job)
{
    for (int k = 0; k < job->input_count + job->output_count; k++) {
        tl_signature port;
        if (!tool_ok(k < job->input_count
                         ? tl_program_input_signature(job->program, k, &port)
                         : tl_program_output_signature(job->program, k - job->input_count, &port)))
            return false;
        if (port.is_strided)
            return tool_fail("the port '%s' has strides, and files hold dense arrays", port.name);
    }
    return true;
}
