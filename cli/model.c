/* A job's model, whether that is an ONNX file, a formula or a saved program. */
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/formula.h"
#include "cli/saved.h"

/* A case that has several files takes the first of these, and one that has none lacks that. */
static char *model_file(const char *path)
{
    static const char *const endings[] = {"onnx", "tl", "tenlo"};
    struct stat facts;
    if (stat(path, &facts) != 0 || !S_ISDIR(facts.st_mode))
        return tool_format("%s", path);
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++) {
        char *file = tool_format("%s/model.%s", path, endings[i]);
        if (access(file, F_OK) == 0)
            return file;
        free(file);
    }
    return tool_format("%s/model.%s", path, endings[0]);
}

bool cli_job_read_model(cli_job *job, const char *path)
{
    char *file = model_file(path);
    bool ok = cli_is_saved(file)     ? cli_saved_load(job, file)
              : cli_is_formula(file) ? cli_formula_load(file, &job->formula, &job->outline)
                                     : tool_ok(tl_onnx_load(file, &job->model));
    free(file);
    job->input_count = job->outline ? tl_program_input_count(job->outline->program)
                                    : tl_onnx_input_count(job->model);
    job->output_count = job->outline ? tl_program_output_count(job->outline->program)
                                     : tl_onnx_output_count(job->model);
    job->output_count += job->options->fetched.count;
    return ok;
}

tl_status cli_job_input(const cli_job *job, int k, tl_onnx_port *port)
{
    return job->outline ? cli_outline_port(job->outline, true, k, port)
                        : tl_onnx_input(job->model, k, port);
}

tl_status cli_job_output(const cli_job *job, int k, tl_onnx_port *port)
{
    int fetched = k - (job->output_count - job->options->fetched.count);
    if (fetched >= 0) {
        *port = (tl_onnx_port){job->options->fetched.at[fetched], TL_ONNX_UNDECLARED, .rank = -1};
        return TL_OK;
    }
    return job->outline ? cli_outline_port(job->outline, false, k, port)
                        : tl_onnx_output(job->model, k, port);
}

bool cli_job_fix_dim(const cli_job *job, const char *name, int64_t size)
{
    return job->outline ? cli_outline_fix_size(job->outline, name, size)
                        : tool_ok(tl_onnx_fix_dim(job->model, name, size));
}

bool cli_job_has_sizes(const cli_job *job)
{
    if (!job->outline)
        return true;
    if (!cli_outline_has_sizes(job->outline))
        return false;
    if (cli_outline_takes_sizes(job->outline))
        return true;
    if (job->formula) /* an import fails too, and its message has the place in the text */
        cli_job_try_import(job);
    return false;
}

tl_status cli_job_build(const cli_job *job, tl_context *cx)
{
    if (job->is_saved) {
        tool_fail("%s is compiled already, and this needs the model that it was made from",
                  job->outline->path);
        return TL_ERR_UNSUPPORTED;
    }
    if (job->formula)
        return cli_formula_import(job->formula, job->outline, cx);
    tl_status status = tl_onnx_import(job->model, cx);
    tool_ok(status);
    return status;
}
