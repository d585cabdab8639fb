/* Loading, compiling and running a model. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/commands.h"
#include "cli/saved.h"
#include "tool/array.h"

static char *name_of(const char *path, bool is_folder)
{
    size_t end = strlen(path);
    while (end > 1 && path[end - 1] == '/')
        end--;
    size_t start = end;
    while (start > 0 && path[start - 1] != '/')
        start--;
    const char *dot = is_folder ? NULL : strrchr(path + start, '.');
    if (dot && dot > path + start)
        end = (size_t)(dot - path);
    return tool_format("%.*s", (int)(end - start), path + start);
}

bool cli_job_load(cli_job *job, const char *path, const cli_options *options)
{
    struct stat facts;
    bool is_folder = stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
    *job = (cli_job){name_of(path, is_folder), is_folder ? tool_format("%s", path) : NULL,
                     .options = options, .device = options->build.compile.device};
    bool ok = cli_job_read_model(job, path);
    job->inputs = tool_alloc((size_t)job->input_count, sizeof *job->inputs);
    job->lacks_rank = tool_alloc((size_t)job->input_count, sizeof *job->lacks_rank);
    job->outputs = tool_alloc((size_t)job->output_count, sizeof *job->outputs);
    job->expected = tool_alloc((size_t)job->output_count, sizeof *job->expected);
    for (int i = 0; ok && i < options->dim_count; i++)
        ok = cli_job_fix_dim(job, options->dims[i].name, options->dims[i].size);
    return ok;
}

static bool is_blamed(const tl_onnx_operator *op)
{
    return !op->supported && strstr(tool_error(), op->name);
}

/* Whether an unsupported operator would run may depend on the inputs. Only an import can tell. */
bool cli_job_check_operators(cli_job *job)
{
    int count = tl_onnx_operator_count(job->model);
    tl_onnx_operator op = {.supported = true};
    for (int i = 0; op.supported && i < count; i++)
        tl_onnx_operator_at(job->model, i, &op);
    if (op.supported)
        return true;
    tl_status status = cli_job_try_import(job);
    for (int i = 0; status == TL_ERR_UNSUPPORTED && i < count; i++)
        if (tl_onnx_operator_at(job->model, i, &op) == TL_OK && is_blamed(&op))
            return false;
    return true;
}

bool cli_job_open(cli_job *job, const char *path, const cli_options *options)
{
    return cli_job_load(job, path, options) && cli_job_check_operators(job);
}

static void release_buffers(cli_job *job)
{
    tl_device device = job->device;
    for (int k = 0; job->device_inputs && k < job->input_count; k++)
        tl_device_free(device, (void *)job->device_inputs[k]);
    for (int k = 0; job->device_outputs && k < job->output_count; k++)
        if (tl_program_updated_input(job->program, k) < 0)
            tl_device_free(device, job->device_outputs[k]);
    free(job->device_inputs);
    free(job->device_outputs);
    job->device_inputs = NULL;
    job->device_outputs = NULL;
}

static void release_program(cli_job *job)
{
    release_buffers(job);
    if (!job->is_saved)
        tl_program_free(job->program);
    job->program = NULL;
    free((void *)job->run.symbols);
    job->run.symbols = NULL;
}

static void free_arrays(tl_array *arrays, int count)
{
    for (int k = 0; k < count; k++)
        tool_array_free(&arrays[k]);
    free(arrays);
}

void cli_job_close(cli_job *job)
{
    if (job->options)
        release_program(job);
    free_arrays(job->inputs, job->input_count);
    free_arrays(job->outputs, job->output_count);
    free_arrays(job->expected, job->output_count);
    tl_onnx_free(job->model);
    cli_outline_free(job->outline);
    free(job->formula);
    free(job->lacks_rank);
    free(job->name);
    free(job->folder);
    *job = (cli_job){0};
}

/* A fetched tensor may be an output already, so its port gets a name of its own. */
static bool add_fetched(const cli_job *job, tl_context *cx)
{
    for (int i = 0; i < job->options->fetched.count; i++) {
        char *port = tool_format("fetched#%d", i);
        tl_output(cx, port, tl_named_tensor(cx, job->options->fetched.at[i]));
        free(port);
    }
    return tool_ok(tl_context_status(cx)) ||
           tool_fail("--fetch: %s; 'tenlo emit --stage graph' shows the names", tool_error());
}

static bool compile_anew(cli_job *job)
{
    release_program(job);
    tl_context *cx = tl_context_create();
    bool ok = cli_job_import(job, cx) && add_fetched(job, cx) &&
              tool_compile(cx, &job->options->build, &job->program);
    tl_context_free(cx);
    job->is_program_stale = false;
    job->compile_count++;
    return ok;
}

bool cli_import(tl_context *cx, const char *path, const cli_options *options,
                const cli_sources *sources, tl_options *compile)
{
    cli_job job;
    bool ok = cli_job_open(&job, path, options) && cli_job_read_sources(&job, sources) &&
              cli_job_import(&job, cx) && tool_choose_schedule(cx, &options->build, compile);
    cli_job_close(&job);
    return ok;
}

bool cli_job_compile(cli_job *job)
{
    release_buffers(job);
    if (!cli_job_fit_for_run(job))
        return false;
    if (job->is_saved)
        return cli_saved_is_dense(job) && cli_job_size_symbols(job);
    bool serves = job->program && tl_program_symbol_count(job->program) && !job->is_program_stale;
    if (!serves && !compile_anew(job))
        return false;
    if (cli_job_size_symbols(job))
        return true;
    /* Such as a computed size of 1 that broadcasts, which only code for fixed sizes does. */
    char *obstacle = tool_format("%s", tool_error());
    job->fixes_sizes = true;
    bool ok = compile_anew(job) && cli_job_size_symbols(job);
    if (ok)
        cli_note_fixed_sizes(obstacle);
    free(obstacle);
    return ok;
}

static bool place_input(cli_job *job, int k)
{
    tl_device device = job->device;
    const tl_array *input = &job->inputs[k];
    void *memory = NULL;
    bool ok = tool_ok(tl_device_alloc(device, input->bytes, &memory));
    job->device_inputs[k] = memory;
    return ok && tool_ok(tl_device_write(device, memory, input->data, input->bytes));
}

bool cli_job_place_inputs(cli_job *job)
{
    if (job->device_inputs)
        return true;
    job->device_inputs = tool_alloc((size_t)job->input_count, sizeof *job->device_inputs);
    bool ok = true;
    for (int k = 0; ok && k < job->input_count; k++)
        ok = place_input(job, k);
    if (!ok)
        release_buffers(job);
    return ok;
}

/* A run calls this for an output whose size it computes. */
static void *allocate_output(void *state, int k, const tl_port *port)
{
    cli_job *job = state;
    tl_device device = job->device;
    tl_array *output = &job->outputs[k];
    size_t had = job->device_outputs[k] ? output->bytes : 0;
    if (had && had == port->bytes && !memcmp(output->dims, port->dims, sizeof port->dims))
        return job->device_outputs[k];
    tl_device_free(device, job->device_outputs[k]);
    job->device_outputs[k] = NULL;
    tool_array_free(output);
    *output = (tl_array){port->dtype, .rank = port->rank};
    for (int d = 0; d < port->rank; d++)
        output->dims[d] = port->dims[d] < 0 ? 0 : port->dims[d];
    if (tool_array_alloc(output))
        tool_ok(tl_device_alloc(device, output->bytes, &job->device_outputs[k]));
    return job->device_outputs[k];
}

static bool place_over_input(cli_job *job, int k, int input)
{
    tool_array_free(&job->outputs[k]);
    job->outputs[k] = job->inputs[input];
    job->outputs[k].data = NULL;
    job->device_outputs[k] = (void *)job->device_inputs[input];
    return tool_array_alloc(&job->outputs[k]);
}

static bool place_output(cli_job *job, int k)
{
    int updated = tl_program_updated_input(job->program, k);
    if (updated >= 0)
        return place_over_input(job, k, updated);
    tl_port port;
    job->run.allocate = allocate_output;
    job->run.state = job;
    return tool_ok(tl_program_output(job->program, k, job->run.symbols, &port)) &&
           (allocate_output(job, k, &port) || !port.bytes);
}

static bool place_outputs(cli_job *job)
{
    if (job->device_outputs)
        return true;
    job->device_outputs = tool_alloc((size_t)job->output_count, sizeof *job->device_outputs);
    bool ok = true;
    for (int k = 0; ok && k < job->output_count; k++)
        ok = place_output(job, k);
    if (!ok)
        release_buffers(job);
    return ok;
}

void cli_job_zero_integers(cli_job *job)
{
    release_buffers(job);
    for (tl_array *input = job->inputs; input < job->inputs + job->input_count; input++)
        if (input->dtype != TL_BOOL && !tool_is_float(input->dtype))
            memset(input->data, 0, tool_element_count(input) * tl_dtype_size(input->dtype));
}

bool cli_job_execute(cli_job *job)
{
    return cli_job_place_inputs(job) && place_outputs(job) &&
           tool_ok(tl_run_with(job->program, job->device_inputs, job->device_outputs, &job->run)) &&
           tool_ok(tl_device_wait(job->device, NULL));
}

bool cli_job_run(cli_job *job)
{
    tl_device device = job->device;
    bool ok = cli_job_place_inputs(job) && place_outputs(job);
    /* The outputs start as all ones, a NaN, so that an element that is never written shows. One in
     * place starts as its input, which an earlier run may have changed. */
    for (int k = 0; ok && k < job->output_count; k++) {
        const tl_array *output = &job->outputs[k];
        memset(output->data, 0xff, output->bytes);
        int updated = tl_program_updated_input(job->program, k);
        const void *start = updated < 0 ? output->data : job->inputs[updated].data;
        ok = tool_ok(tl_device_write(device, job->device_outputs[k], start, output->bytes));
    }
    ok = ok && cli_job_execute(job);
    for (int k = 0; ok && k < job->output_count; k++)
        ok = tool_ok(tl_device_read(device, job->outputs[k].data, job->device_outputs[k],
                                    job->outputs[k].bytes));
    return ok;
}

bool cli_job_interpret(cli_job *job)
{
    cli_options options = *job->options;
    options.build.compile.device = TL_DEVICE_REFERENCE;
    options.build.compile.arch = NULL;
    options.build.tunes = false;
    /* It borrows the model and the inputs, and leaves the job's own program and device alone. */
    cli_job twin = {
        .options = &options,
        .device = TL_DEVICE_REFERENCE,
        .fixes_sizes = true,
        .model = job->model,
        .outline = job->outline,
        .formula = job->formula,
        .input_count = job->input_count,
        .output_count = job->output_count,
        .inputs = job->inputs,
        .lacks_rank = job->lacks_rank,
        .outputs = job->expected,
    };
    bool ok = cli_job_compile(&twin) && cli_job_run(&twin);
    release_program(&twin);
    return ok;
}
