/* Fitting a job's inputs to its model: their types, their sizes, and the values that decide shapes.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/commands.h"
#include "tool/array.h"

/* ---- Types ---- */

/* NumPy makes f64 and i64 unless it is told otherwise. */
static bool is_default_for(tl_dtype given, tl_dtype wanted)
{
    return given == (tool_is_float(wanted) ? TL_F64 : TL_I64);
}

static bool cast_array(const tl_array *from, tl_array *to)
{
    tl_context *cx = tl_context_create();
    tl_program *program;
    tl_tensor *x = tl_input(cx, "x", from->dtype, (tl_shape){from->dims, from->rank});
    tl_output(cx, "y", tl_cast(cx, x, to->dtype));
    bool ok = tool_ok(tl_compile(cx, TL_OPTIONS(.device = TL_DEVICE_REFERENCE), &program)) &&
              tool_ok(tl_run(program, (const void *[]){from->data}, &to->data));
    tl_program_free(program);
    tl_context_free(cx);
    return ok;
}

/* A float may be rounded, but not to an infinity. */
static bool is_lost(const tl_array *from, const tl_array *to, size_t i)
{
    double before = tool_element(from, i), after = tool_element(to, i);
    return tool_is_float(from->dtype) ? isfinite(before) && !isfinite(after) : before != after;
}

static bool convert(const tl_onnx_port *port, tl_array *value)
{
    tl_array narrow = *value;
    narrow.dtype = port->dtype;
    narrow.data = NULL;
    bool ok = tool_array_alloc(&narrow) && cast_array(value, &narrow);
    for (size_t i = 0; ok && i < tool_element_count(value); i++)
        if (is_lost(value, &narrow, i))
            ok = tool_fail("input '%s' must be %s, but element %zu of the file's %s is %s, which "
                           "does not fit",
                           port->name, tool_describe_port(port).text, i, tool_describe(value).text,
                           tool_show_element(value, i).text);
    if (!ok) {
        tool_array_free(&narrow);
        return false;
    }
    tool_note("input '%s' was converted from %s to %s", port->name, tl_dtype_name(value->dtype),
              tl_dtype_name(port->dtype));
    tool_array_free(value);
    *value = narrow;
    return true;
}

/* ---- Sizes ---- */

/* Forgets the sizes that inputs gave, and returns whether there were any. */
static bool reopen_dims(cli_job *job)
{
    bool any = false;
    tl_onnx_port port;
    for (int k = 0; k < job->input_count && cli_job_input(job, k, &port) == TL_OK; k++) {
        for (int d = 0; d < port.rank; d++) {
            if (!port.dim_names[d] || cli_is_fixed_by_option(job, port.dim_names[d]))
                continue;
            any |= port.dims[d] >= 0;
            cli_job_fix_dim(job, port.dim_names[d], -1);
        }
    }
    return any;
}

static bool fit_input(cli_job *job, int k)
{
    tl_array *value = &job->inputs[k];
    tl_onnx_port port;
    if (!tool_ok(cli_job_input(job, k, &port)))
        return false;
    if (!value->data)
        return !port.needs_value ||
               tool_fail("input '%s' decides a shape, so give its value: --input %s=FILE",
                         port.name, port.name);
    bool fits = value->rank == port.rank &&
                (value->dtype == port.dtype || is_default_for(value->dtype, port.dtype));
    for (int d = 0; fits && d < port.rank; d++) {
        if (port.dims[d] < 0) {
            cli_job_fix_dim(job, port.dim_names[d], value->dims[d]);
            cli_job_input(job, k, &port);
        }
        fits = port.dims[d] == value->dims[d] || port.dims[d] < 0; /* see cli_job_fit_for_run */
    }
    if (!fits)
        return tool_fail("input '%s' must be %s, but the file holds %s", port.name,
                         tool_describe_port(&port).text, tool_describe(value).text);
    return (value->dtype == port.dtype || convert(&port, value)) &&
           (!port.needs_value || tool_ok(tl_onnx_bind(job->model, k, value)));
}

static bool fit_inputs(cli_job *job)
{
    for (int k = 0; k < job->input_count; k++)
        if (!fit_input(job, k))
            return false;
    return true;
}

/* In a formula or a saved program, what the inputs declare is no mere hint. */
bool cli_job_fit(cli_job *job)
{
    if (!job->outline && !cli_job_declare_inputs(job))
        return false;
    reopen_dims(job);
    return fit_inputs(job);
}

/* An extent such as n + 1 can be checked only once a formula has all its sizes. */
bool cli_job_fit_for_run(cli_job *job)
{
    return cli_job_has_inputs(job) && cli_job_fit(job) &&
           (!job->outline || (cli_job_has_sizes(job) && fit_inputs(job)));
}

static bool binds_values(const cli_job *job)
{
    tl_onnx_port port;
    for (int k = 0; k < job->input_count && cli_job_input(job, k, &port) == TL_OK; k++)
        if (port.needs_value)
            return true;
    return false;
}

tl_status cli_job_try_import(const cli_job *job)
{
    tl_context *cx = tl_context_create();
    tl_status status = cli_job_build(job, cx);
    tl_context_free(cx);
    return status;
}

/* A value that is bound, and a schedule that is tuned, suit one run's sizes only. */
bool cli_job_import(cli_job *job, tl_context *cx)
{
    if (!cli_job_fit(job))
        return false;
    bool may_stay_open = !job->fixes_sizes && !job->options->build.tunes && !binds_values(job);
    char *obstacle = may_stay_open && reopen_dims(job) && cli_job_try_import(job) != TL_OK
                         ? tool_format("%s", tool_error())
                         : NULL;
    bool ok = (!obstacle || cli_job_fit(job)) && cli_job_build(job, cx) == TL_OK;
    if (ok && obstacle)
        cli_note_fixed_sizes(obstacle);
    free(obstacle);
    return ok;
}

void cli_note_fixed_sizes(const char *obstacle)
{
    tool_note("compiling for these inputs' sizes only (%s)", obstacle);
}

static int64_t size_named(const cli_job *job, const char *name)
{
    tl_onnx_port port;
    for (int k = 0; k < job->input_count && cli_job_input(job, k, &port) == TL_OK; k++)
        for (int d = 0; d < port.rank; d++)
            if (port.dim_names[d] && strcmp(port.dim_names[d], name) == 0)
                return job->inputs[k].dims[d];
    return -1;
}

bool cli_job_size_symbols(cli_job *job)
{
    int count = tl_program_symbol_count(job->program);
    int64_t *symbols = tool_alloc((size_t)count, sizeof *symbols);
    for (int i = 0; i < count; i++)
        symbols[i] = job->is_saved ? job->outline->sizes[i]
                                   : size_named(job, tl_program_symbol(job->program, i));
    free((void *)job->run.symbols);
    job->run = *TL_RUN_OPTIONS(.symbols = symbols);
    return tool_ok(tl_program_output(job->program, 0, symbols, &(tl_port){0}));
}
