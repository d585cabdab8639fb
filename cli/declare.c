/* What a model declares of its inputs is a hint, which the files may have to complete or correct.
 */
#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"
#include "tool/array.h"

bool cli_is_fixed_by_option(const cli_job *job, const char *name)
{
    for (int i = 0; i < job->options->dim_count; i++)
        if (strcmp(job->options->dims[i].name, name) == 0)
            return true;
    return false;
}

static bool declare(cli_job *job, int k, const tl_onnx_port *port)
{
    job->is_program_stale = true;
    return tool_ok(tl_onnx_declare_input(job->model, k, port));
}

/* One input's axis. */
typedef struct axis {
    int input, d;
} axis;

static int64_t size_of(const cli_job *job, axis a)
{
    return job->inputs[a.input].dims[a.d];
}

/* An axis and the name that it had before this data set. */
typedef struct named_axis {
    axis place;
    const char *name, *new_name;
} named_axis;

/* The first axis of a name keeps it. Those of another size share the name of the first of them. */
static const char *name_for(const cli_job *job, const named_axis *axes, int which, char **made)
{
    const named_axis *own = &axes[which];
    bool is_first = true;
    for (int i = 0; i < which; i++) {
        if (strcmp(axes[i].name, own->name) != 0)
            continue;
        if (size_of(job, axes[i].place) == size_of(job, own->place))
            return axes[i].new_name;
        is_first = false;
    }
    tl_onnx_port port;
    if (is_first || cli_job_input(job, own->place.input, &port) != TL_OK)
        return own->name;
    return *made = tool_format("%s.%d", port.name, own->place.d);
}

static bool separate_sizes(cli_job *job, int k, named_axis *axes, int *count)
{
    tl_onnx_port port;
    if (!tool_ok(cli_job_input(job, k, &port)))
        return false;
    char *made[TL_MAX_RANK] = {0};
    bool renames = false;
    int first = *count;
    for (int d = 0; port.rank == job->inputs[k].rank && d < port.rank; d++) {
        const char *name = port.dim_names[d];
        if (!name || cli_is_fixed_by_option(job, name))
            continue;
        axes[*count] = (named_axis){{k, d}, name, name};
        port.dim_names[d] = axes[*count].new_name = name_for(job, axes, *count, &made[d]);
        renames |= strcmp(port.dim_names[d], name) != 0;
        ++*count;
    }
    bool ok = !renames || (declare(job, k, &port) && tool_ok(cli_job_input(job, k, &port)));
    for (int i = first; i < *count; i++) /* the model's copies */
        axes[i].new_name = port.dim_names[axes[i].place.d];
    for (int d = 0; d < TL_MAX_RANK; d++)
        free(made[d]);
    return ok;
}

static bool complete_port(cli_job *job, int k)
{
    const tl_array *value = &job->inputs[k];
    tl_onnx_port port;
    if (!tool_ok(cli_job_input(job, k, &port)))
        return false;
    bool takes_type = port.dtype == TL_ONNX_UNDECLARED;
    job->lacks_rank[k] |= port.rank < 0;
    bool takes_rank = job->lacks_rank[k] && port.rank != value->rank;
    if (takes_type)
        port.dtype = value->dtype;
    if (takes_rank) {
        port.rank = value->rank;
        for (int d = 0; d < port.rank; d++) {
            port.dims[d] = -1;
            port.dim_names[d] = NULL;
        }
    }
    return !(takes_type || takes_rank) || declare(job, k, &port);
}

bool cli_job_declare_inputs(cli_job *job)
{
    named_axis *axes = tool_alloc((size_t)job->input_count * TL_MAX_RANK, sizeof *axes);
    int count = 0;
    bool ok = true;
    for (int k = 0; ok && k < job->input_count; k++)
        ok =
            !job->inputs[k].data || (complete_port(job, k) && separate_sizes(job, k, axes, &count));
    free(axes);
    return ok;
}
