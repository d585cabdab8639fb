/* Where a job's inputs come from: a folder, named files, or chance. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/commands.h"
#include "tool/array.h"

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

/* A numbered file of a folder. */
typedef struct tensor_file {
    tl_array array;
    char *name; /* NULL if it has none */
    bool is_placed;
} tensor_file;

/* The inputs or the outputs of a model, and the files for them. */
typedef struct side {
    const cli_job *job;
    tl_status (*port_at)(const cli_job *, int, tl_onnx_port *);
    const char *stem, *folder;
    tl_array *arrays;
    int count;
} side;

/* Reads STEM_K.npy or STEM_K.pb. The array stays empty if there is neither. */
static bool read_numbered(const side *s, int k, tensor_file *file)
{
    char *npy = tool_format("%s/%s_%d.npy", s->folder, s->stem, k);
    char *pb = tool_format("%s/%s_%d.pb", s->folder, s->stem, k);
    bool ok = true;
    if (exists(npy) && exists(pb))
        ok = tool_fail("both %s and %s exist: remove one", npy, pb);
    else if (exists(npy) || exists(pb))
        ok = tool_array_read(exists(npy) ? npy : pb, &file->array, &file->name);
    free(npy);
    free(pb);
    return ok;
}

static bool is_named(const side *s, int k, const char *name)
{
    tl_onnx_port port;
    return name && s->port_at(s->job, k, &port) == TL_OK && strcmp(port.name, name) == 0;
}

static void place(const side *s, tensor_file *file, int k)
{
    s->arrays[k] = file->array;
    file->array = (tl_array){0};
    file->is_placed = true;
}

/* The search starts at the file's own number, since a model may list an output twice. */
static bool place_by_name(const side *s, tensor_file *file, int number)
{
    bool is_known = false;
    for (int i = 0; i < s->count && !file->is_placed; i++) {
        int k = (number + i) % s->count;
        if (!is_named(s, k, file->name))
            continue;
        is_known = true;
        if (!s->arrays[k].data)
            place(s, file, k);
    }
    return !is_known || file->is_placed ||
           tool_fail("%s has two files for the %s '%s'", s->folder, s->stem, file->name);
}

static bool place_by_number(const side *s, tensor_file *file, int k)
{
    tl_onnx_port port;
    if (!tool_ok(s->port_at(s->job, k, &port)))
        return false;
    if (file->array.data && s->arrays[k].data)
        return tool_fail("%s: %s_%d names no %s of the model, and another file is named '%s'",
                         s->folder, s->stem, k, s->stem, port.name);
    if (file->array.data)
        place(s, file, k);
    return true;
}

/* `number` is that of the file that is missing. */
static bool check_filled(const side *s, int k, int number)
{
    tl_onnx_port port;
    return s->arrays[k].data ||
           (tool_ok(s->port_at(s->job, k, &port)) &&
            tool_fail("%s has no %s_%d.npy or %s_%d.pb for the %s '%s', %s", s->folder, s->stem,
                      number, s->stem, number, s->stem, port.name, tool_describe_port(&port).text));
}

/* A file that has the name of a port is for that port, and any other for the port of its number. */
static bool read_all(const side *s)
{
    tensor_file *files = tool_alloc((size_t)s->count + 1, sizeof *files);
    tl_onnx_port port;
    bool ok = true;
    for (int k = 0; k < s->count; k++)
        tool_array_free(&s->arrays[k]);
    for (int k = 0; ok && k < s->count; k++)
        ok = tool_ok(s->port_at(s->job, k, &port)) && read_numbered(s, k, &files[k]) &&
             place_by_name(s, &files[k], k);
    for (int k = 0; ok && k < s->count; k++)
        ok = place_by_number(s, &files[k], k);
    int missing = 0;
    while (missing < s->count && files[missing].is_placed)
        missing++;
    for (int k = 0; ok && k < s->count; k++)
        ok = check_filled(s, k, missing);
    ok = ok && read_numbered(s, s->count, &files[s->count]);
    if (ok && files[s->count].array.data)
        ok = tool_fail("%s holds an %s_%d, but the model has %d %s%s", s->folder, s->stem, s->count,
                       s->count, s->stem, s->count == 1 ? "" : "s");
    for (int k = 0; k <= s->count; k++) {
        tool_array_free(&files[k].array);
        free(files[k].name);
    }
    free(files);
    return ok;
}

static bool read_folder(cli_job *job, const char *folder)
{
    struct stat facts;
    if (stat(folder, &facts) != 0 || !S_ISDIR(facts.st_mode))
        return tool_fail("there is no folder %s", folder);
    return read_all(&(side){job, cli_job_input, "input", folder, job->inputs, job->input_count});
}

static bool read_set(cli_job *job, int set, bool with_outputs)
{
    if (!job->folder)
        return tool_fail(
            "a case is a folder with model.onnx or model.tl, and test_data_set_0, not a file");
    char *folder = tool_format("%s/test_data_set_%d", job->folder, set);
    side outputs = {job, cli_job_output, "output", folder, job->expected, job->output_count};
    bool ok = read_folder(job, folder) && (!with_outputs || read_all(&outputs));
    free(folder);
    return ok;
}

bool cli_job_read_data_set(cli_job *job, int set)
{
    return read_set(job, set, true);
}

bool cli_job_read_set_inputs(cli_job *job, int set)
{
    return read_set(job, set, false);
}

static bool no_such_input(const cli_job *job, const char *assignment)
{
    tool_fail("the model has no input '%.*s'; it takes%s", (int)strcspn(assignment, "="),
              assignment, job->input_count ? "" : " none");
    tl_onnx_port port;
    for (int k = 0; k < job->input_count && cli_job_input(job, k, &port) == TL_OK; k++)
        tool_fail("%s%s '%s' %s", tool_error(), k ? "," : "", port.name,
                  tool_describe_port(&port).text);
    return false;
}

/* A name and a path may both hold '=', so the longest name of the model's that fits is taken. */
static bool read_named(cli_job *job, const char *assignment)
{
    int found = -1;
    size_t longest = 0;
    for (int k = 0; k < job->input_count; k++) {
        tl_onnx_port port;
        if (!tool_ok(cli_job_input(job, k, &port)))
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
        return tool_fail("input '%.*s' is given twice", (int)longest, assignment);
    return tool_array_read(assignment + longest + 1, &job->inputs[found], NULL);
}

void cli_check_sources(const cli_sources *sources)
{
    if (sources->folder && sources->named.count)
        tool_usage_error("give either --input or --inputs, not both");
    for (int i = 0; i < sources->named.count; i++) {
        const char *text = sources->named.at[i], *equals = strchr(text, '=');
        if (!equals || equals == text || !equals[1])
            tool_usage_error("--input takes NAME=FILE, not '%s'", text);
    }
}

bool cli_job_read_sources(cli_job *job, const cli_sources *sources)
{
    for (int i = 0; i < sources->named.count; i++)
        if (!read_named(job, sources->named.at[i]))
            return false;
    return !sources->folder || read_folder(job, sources->folder);
}

bool cli_job_read_sources_or_own(cli_job *job, const cli_sources *sources)
{
    if (!job->folder || sources->folder || sources->named.count)
        return cli_job_read_sources(job, sources);
    return cli_job_read_set_inputs(job, 0);
}

bool cli_job_has_inputs(const cli_job *job)
{
    for (int k = 0; k < job->input_count; k++) {
        tl_onnx_port port;
        if (!tool_ok(cli_job_input(job, k, &port)))
            return false;
        if (!job->inputs[k].data)
            return tool_fail("input '%s' is missing: the model expects %s", port.name,
                             tool_describe_port(&port).text);
    }
    return true;
}

/* Floats lie between -1 and 1. Integers are 0 or 1, which also serve as indices and masks. */
static void fill_at_random(tl_array *array, unsigned short state[3])
{
    size_t width = tl_dtype_size(array->dtype), count = tool_element_count(array);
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
    if (!cli_job_has_sizes(job))
        return false;
    for (int k = 0; k < job->input_count; k++) {
        tl_onnx_port port;
        if (!tool_ok(cli_job_input(job, k, &port)))
            return false;
        if (port.rank < 0 || port.dtype == TL_ONNX_UNDECLARED)
            return tool_fail(
                "input '%s' lacks a type or a shape, so it cannot be random: use a case",
                port.name);
        if (port.needs_value)
            return tool_fail("input '%s' decides a shape, so it cannot be random: use a case",
                             port.name);
        for (int d = 0; d < port.rank; d++)
            if (port.dims[d] < 0)
                return tool_fail("input '%s' is %s: give a size with --dim %s=SIZE", port.name,
                                 tool_describe_port(&port).text, port.dim_names[d]);
        tl_array *input = &job->inputs[k];
        tool_array_free(input);
        *input = (tl_array){port.dtype, .rank = port.rank};
        memcpy(input->dims, port.dims, sizeof port.dims);
        if (!tool_array_alloc(input))
            return false;
        fill_at_random(input, state);
    }
    return true;
}
