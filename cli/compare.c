/* Comparing a job's outputs with what is expected, given how its model rounds. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"
#include "tool/array.h"

/* Converters to 16-bit floats often leave the ports in f32. */
static tl_dtype coarsest_type(const tl_onnx_model *model, tl_dtype output)
{
    if (output == TL_BF16 || tl_onnx_computes_in(model, TL_BF16))
        return TL_BF16;
    return tl_onnx_computes_in(model, TL_F16) ? TL_F16 : output;
}

static bool rounds_to_levels(const char *op)
{
    static const char *const parts[] = {"QuantizeLinear", "QLinear", "QGemm", "DynamicQuantize",
                                        "MatMulNBits"};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        if (strstr(op, parts[i]))
            return true;
    return false;
}

/* A rounding error ahead of a quantiser moves a value by a whole level, and each later one spreads
 * that. Two correct runtimes then differ by noise, of at most this share of a result's deviation.
 */
static double quantisation_noise(const tl_onnx_model *model)
{
    static const double per_quantiser = 0.01, most = 0.25;
    int quantisers = 0;
    tl_onnx_operator op;
    for (int i = 0; i < tl_onnx_operator_count(model); i++)
        if (tl_onnx_operator_at(model, i, &op) == TL_OK && rounds_to_levels(op.name))
            quantisers += op.node_count;
    return fmin(per_quantiser * quantisers, most);
}

/* Wider integers are indices and counts, where a near miss is a miss. */
static bool differ_by_noise(const tl_array *actual, const tl_array *expected, double noise)
{
    tl_dtype dtype = expected->dtype;
    bool holds_levels = dtype != TL_BOOL && tl_dtype_size(dtype) <= 2;
    if (noise == 0 || !tool_same_type_and_shape(actual, expected) ||
        !(holds_levels || tool_is_float(dtype)))
        return false;
    size_t count = tool_element_count(expected);
    long double mean = 0, variation = 0, gaps = 0;
    for (size_t i = 0; i < count; i++)
        mean += tool_element(expected, i) / (long double)count;
    for (size_t i = 0; i < count; i++) {
        long double want = tool_element(expected, i), gap = tool_element(actual, i) - want;
        variation += (want - mean) * (want - mean);
        gaps += gap * gap;
    }
    return isfinite(gaps) && gaps <= noise * noise * variation;
}

static bool compare_output(const cli_job *job, int k, tool_tolerance tolerance, double *error)
{
    const tl_array *actual = &job->outputs[k], *expected = &job->expected[k];
    bool is_default = tolerance.relative < 0 && tolerance.absolute < 0;
    tl_dtype precision = coarsest_type(job->model, expected->dtype);
    return tool_compare_as(actual, expected, precision, tolerance, error) ||
           (is_default && differ_by_noise(actual, expected, quantisation_noise(job->model)));
}

bool cli_job_compare(const cli_job *job, tool_tolerance tolerance, double *error)
{
    char *first = NULL;
    *error = 0;
    for (int k = 0; k < job->output_count; k++) {
        tl_onnx_port port = {.name = ""};
        double worst = INFINITY;
        cli_job_output(job, k, &port);
        bool has_both = job->expected[k].data && job->outputs[k].data;
        bool agrees = has_both && compare_output(job, k, tolerance, &worst);
        if (!agrees && !first)
            first = has_both
                        ? tool_format("output '%s': %s", port.name, tool_error())
                        : tool_format("output '%s' has nothing to be compared with", port.name);
        *error = fmax(*error, worst);
    }
    bool agree = !first || tool_fail("%s", first);
    free(first);
    return agree;
}
