/* A job's model, whether that is an ONNX file or a formula. */
#include <stdlib.h>
#include <unistd.h>

#include "cli/commands.h"

/* A case that has both files is ONNX's, and one that has neither lacks that. */
static char *file_of_case(const char *folder)
{
    char *onnx = tool_format("%s/model.onnx", folder);
    char *formula = tool_format("%s/model.tl", folder);
    bool is_formula = access(onnx, F_OK) != 0 && access(formula, F_OK) == 0;
    free(is_formula ? onnx : formula);
    return is_formula ? formula : onnx;
}

bool cli_job_read_model(cli_job *job, const char *path)
{
    char *file = job->folder ? file_of_case(path) : tool_format("%s", path);
    bool ok = cli_is_formula(file) ? cli_formula_load(file, &job->formula)
                                   : tool_ok(tl_onnx_load(file, &job->model));
    free(file);
    job->input_count =
        job->formula ? cli_formula_input_count(job->formula) : tl_onnx_input_count(job->model);
    job->output_count =
        job->formula ? cli_formula_output_count(job->formula) : tl_onnx_output_count(job->model);
    return ok;
}

tl_status cli_job_input(const cli_job *job, int k, tl_onnx_port *port)
{
    return job->formula ? cli_formula_port(job->formula, true, k, port)
                        : tl_onnx_input(job->model, k, port);
}

tl_status cli_job_output(const cli_job *job, int k, tl_onnx_port *port)
{
    return job->formula ? cli_formula_port(job->formula, false, k, port)
                        : tl_onnx_output(job->model, k, port);
}

bool cli_job_fix_dim(const cli_job *job, const char *name, int64_t size)
{
    return job->formula ? cli_formula_fix_size(job->formula, name, size)
                        : tool_ok(tl_onnx_fix_dim(job->model, name, size));
}

tl_status cli_job_build(const cli_job *job, tl_context *cx)
{
    if (job->formula)
        return cli_formula_import(job->formula, cx);
    tl_status status = tl_onnx_import(job->model, cx);
    tool_ok(status);
    return status;
}
