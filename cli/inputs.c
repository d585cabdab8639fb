/* Where a job's inputs come from: a folder, named files, or chance. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/array.h"
#include "cli/commands.h"

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

/* Reads STEM_K.npy or STEM_K.pb. The array stays empty if there is neither. */
static bool read_numbered(const char *folder, const char *stem, int k, tl_array *array)
{
    char *npy = cli_format("%s/%s_%d.npy", folder, stem, k);
    char *pb = cli_format("%s/%s_%d.pb", folder, stem, k);
    bool ok = true;
    cli_array_free(array);
    if (exists(npy) && exists(pb))
        ok = cli_fail("both %s and %s exist: remove one", npy, pb);
    else if (exists(npy) || exists(pb))
        ok = cli_array_read(exists(npy) ? npy : pb, array);
    free(npy);
    free(pb);
    return ok;
}

static bool read_all(const cli_job *job, const char *folder, const char *stem, tl_array *arrays,
                     int count, tl_status (*port_at)(const tl_onnx_model *, int, tl_onnx_port *))
{
    for (int k = 0; k < count; k++) {
        tl_onnx_port port;
        if (!cli_ok(port_at(job->model, k, &port)) || !read_numbered(folder, stem, k, &arrays[k]))
            return false;
        if (!arrays[k].data)
            return cli_fail("%s has no %s_%d.npy or %s_%d.pb for the %s '%s', %s", folder, stem, k,
                            stem, k, stem, port.name, cli_describe_port(&port).text);
    }
    tl_array surplus = {0};
    bool ok = read_numbered(folder, stem, count, &surplus);
    if (surplus.data)
        ok = cli_fail("%s holds an %s_%d, but the model has %d %s%s", folder, stem, count, count,
                      stem, count == 1 ? "" : "s");
    cli_array_free(&surplus);
    return ok;
}

static bool read_folder(cli_job *job, const char *folder)
{
    struct stat facts;
    if (stat(folder, &facts) != 0 || !S_ISDIR(facts.st_mode))
        return cli_fail("there is no folder %s", folder);
    return read_all(job, folder, "input", job->inputs, job->input_count, tl_onnx_input);
}

bool cli_job_read_data_set(cli_job *job, int set)
{
    if (!job->folder)
        return cli_fail("a case is a folder with model.onnx and test_data_set_0, not a file");
    char *folder = cli_format("%s/test_data_set_%d", job->folder, set);
    bool ok = read_folder(job, folder) &&
              read_all(job, folder, "output", job->expected, job->output_count, tl_onnx_output);
    free(folder);
    return ok;
}

static bool no_such_input(const cli_job *job, const char *assignment)
{
    cli_fail("the model has no input '%.*s'; it takes%s", (int)strcspn(assignment, "="), assignment,
             job->input_count ? "" : " none");
    tl_onnx_port port;
    for (int k = 0; k < job->input_count && tl_onnx_input(job->model, k, &port) == TL_OK; k++)
        cli_fail("%s%s '%s' %s", cli_error(), k ? "," : "", port.name,
                 cli_describe_port(&port).text);
    return false;
}

/* A name and a path may both hold '=', so the longest name of the model's that fits is taken. */
static bool read_named(cli_job *job, const char *assignment)
{
    int found = -1;
    size_t longest = 0;
    for (int k = 0; k < job->input_count; k++) {
        tl_onnx_port port;
        if (!cli_ok(tl_onnx_input(job->model, k, &port)))
            return false;
        size_t length = strlen(port.name);
        if (length > longest && strncmp(assignment, port.name, length) == 0 &&
            assignment[length] == '=') {
            found = k;
            longest = length;
        }
    }
    if (found < 0)
        return no_such_input(job, assignment);
    if (job->inputs[found].data)
        return cli_fail("input '%.*s' is given twice", (int)longest, assignment);
    return cli_array_read(assignment + longest + 1, &job->inputs[found]);
}

void cli_check_sources(const cli_sources *sources)
{
    if (sources->folder && sources->named.count)
        cli_usage_error("give either --input or --inputs, not both");
    for (int i = 0; i < sources->named.count; i++) {
        const char *text = sources->named.at[i], *equals = strchr(text, '=');
        if (!equals || equals == text || !equals[1])
            cli_usage_error("--input takes NAME=FILE, not '%s'", text);
    }
}

bool cli_job_read_sources(cli_job *job, const cli_sources *sources)
{
    for (int i = 0; i < sources->named.count; i++)
        if (!read_named(job, sources->named.at[i]))
            return false;
    return !sources->folder || read_folder(job, sources->folder);
}

bool cli_job_has_inputs(const cli_job *job)
{
    for (int k = 0; k < job->input_count; k++) {
        tl_onnx_port port;
        if (!cli_ok(tl_onnx_input(job->model, k, &port)))
            return false;
        if (!job->inputs[k].data)
            return cli_fail("input '%s' is missing: the model expects %s", port.name,
                            cli_describe_port(&port).text);
    }
    return true;
}

/* Floats lie between -1 and 1. Integers are 0 or 1, which also serve as indices and masks. */
static void fill_at_random(tl_array *array, unsigned short state[3])
{
    size_t width = tl_dtype_size(array->dtype), count = cli_element_count(array);
    for (size_t i = 0; i < count; i++) {
        double wide = 2 * erand48(state) - 1;
        float single = (float)wide;
        uint32_t bits;
        memcpy(&bits, &single, sizeof bits);
        uint64_t element = wide < 0;
        switch (array->dtype) {
        case TL_F16: element = element << 15 | (0x2c00 + (bits & 0xfff)); break; /* from 1/16 */
        case TL_BF16: element = bits >> 16; break;
        case TL_F32: element = bits; break;
        case TL_F64: memcpy(&element, &wide, sizeof wide); break;
        default: break;
        }
        memcpy((char *)array->data + i * width, &element, width);
    }
}

bool cli_job_random_inputs(cli_job *job)
{
    unsigned short state[3] = {1, 2, 3};
    for (int k = 0; k < job->input_count; k++) {
        tl_onnx_port port;
        if (!cli_ok(tl_onnx_input(job->model, k, &port)))
            return false;
        if (port.needs_value)
            return cli_fail("input '%s' decides a shape, so it cannot be random: use a case",
                            port.name);
        for (int d = 0; d < port.rank; d++)
            if (port.dims[d] < 0)
                return cli_fail("input '%s' is %s: give a size with --dim %s=SIZE", port.name,
                                cli_describe_port(&port).text, port.dim_names[d]);
        tl_array *input = &job->inputs[k];
        cli_array_free(input);
        *input = (tl_array){port.dtype, .rank = port.rank};
        memcpy(input->dims, port.dims, sizeof port.dims);
        if (!cli_array_alloc(input))
            return false;
        fill_at_random(input, state);
    }
    return true;
}
