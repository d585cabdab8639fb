/* Comparing results with what is expected. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/array.h"

/* A long sum of terms of both signs is off by a share of the terms' size even where it comes out
 * near zero. So by default a share of the tensor's scale is allowed as an absolute error. */
typedef struct allowance {
    double relative, absolute, share_of_scale;
} allowance;

static allowance allowance_for(tl_dtype dtype)
{
    switch (dtype) {
    case TL_BF16: return (allowance){5e-2, 1e-3, 5e-2};
    case TL_F16: return (allowance){1e-2, 1e-3, 1e-2};
    default: return (allowance){1e-3, 1e-5, 1e-4};
    }
}

enum { LEAST_EXPONENT = DBL_MIN_EXP - DBL_MANT_DIG, EXPONENTS = DBL_MAX_EXP - LEAST_EXPONENT };

typedef struct spread {
    double rms;
    double lower_decile; /* of the magnitudes other than zero, rounded up to a power of two */
} spread;

/* Of the finite elements. */
static spread spread_of(const tl_array *array)
{
    size_t histogram[EXPONENTS] = {0}, finite = 0, nonzero = 0, count = cli_element_count(array);
    long double squares = 0;
    for (size_t i = 0; i < count; i++) {
        double x = cli_element(array, i);
        finite += isfinite(x) != 0;
        if (!isfinite(x) || x == 0)
            continue;
        squares += (long double)x * x;
        histogram[ilogb(x) - LEAST_EXPONENT]++;
        nonzero++;
    }
    if (!nonzero)
        return (spread){0};
    int bin = 0;
    for (size_t below = histogram[0]; below * 10 < nonzero; below += histogram[bin])
        bin++;
    return (spread){(double)sqrtl(squares / finite), ldexp(2, bin + LEAST_EXPONENT)};
}

static cli_tolerance fill_defaults(cli_tolerance given, tl_dtype dtype, spread expected)
{
    allowance usual = allowance_for(dtype);
    /* The cap keeps a few huge elements from excusing errors in all the others. */
    double scale = fmin(expected.rms, 32 * expected.lower_decile);
    if (given.absolute < 0)
        given.absolute =
            fmax(usual.absolute, given.relative < 0 ? usual.share_of_scale * scale : 0);
    if (given.relative < 0)
        given.relative = usual.relative;
    return given;
}

static cli_label show_position(const tl_array *array, size_t i)
{
    cli_label label = {{0}};
    size_t stride = cli_element_count(array);
    for (int d = 0, length = 0; d < array->rank; d++) {
        stride /= (size_t)array->dims[d];
        length += sprintf(label.text + length, "%s%zu", d ? ", " : "", i / stride);
        i %= stride;
    }
    return label;
}

static bool same_type_and_shape(const tl_array *a, const tl_array *b)
{
    return a->dtype == b->dtype && a->rank == b->rank &&
           memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0;
}

/* A double cannot tell all 64-bit integers apart. */
static bool same_integer(const tl_array *a, const tl_array *b, size_t i)
{
    if (tl_dtype_size(a->dtype) == sizeof(uint64_t))
        return ((const uint64_t *)a->data)[i] == ((const uint64_t *)b->data)[i];
    return cli_element(a, i) == cli_element(b, i);
}

/* The default tolerance is that of `precision`. */
static bool compare(const tl_array *actual, const tl_array *expected, tl_dtype precision,
                    cli_tolerance tolerance, double *error)
{
    *error = INFINITY;
    if (!same_type_and_shape(actual, expected))
        return cli_fail("it is %s, but %s is expected", cli_describe(actual).text,
                        cli_describe(expected).text);
    spread sizes = spread_of(expected);
    tolerance = fill_defaults(tolerance, precision, sizes);
    bool floats = cli_is_float(expected->dtype);
    size_t count = cli_element_count(expected), wrong = 0, first = 0;
    *error = 0;
    for (size_t i = 0; i < count; i++) {
        double got = cli_element(actual, i), want = cli_element(expected, i);
        if (floats ? got == want || (isnan(got) && isnan(want)) : same_integer(actual, expected, i))
            continue;
        bool finite = isfinite(got) && isfinite(want);
        double gap = fabs(got - want);
        *error = fmax(*error, finite ? gap / (fabs(want) + sizes.rms) : INFINITY);
        if (floats && finite && gap <= tolerance.absolute + tolerance.relative * fabs(want))
            continue;
        if (wrong++ == 0)
            first = i;
    }
    return !wrong ||
           cli_fail("%zu of %zu elements differ; at [%s] it is %s, but %s is expected", wrong,
                    count, show_position(actual, first).text, cli_show_element(actual, first).text,
                    cli_show_element(expected, first).text);
}

bool cli_compare(const tl_array *actual, const tl_array *expected, cli_tolerance tolerance,
                 double *error)
{
    return compare(actual, expected, expected->dtype, tolerance, error);
}

/* Converters to 16-bit floats often leave the ports in f32. */
static tl_dtype coarsest_type(const tl_onnx_model *model, tl_dtype output)
{
    if (output == TL_BF16 || tl_onnx_computes_in(model, TL_BF16))
        return TL_BF16;
    return tl_onnx_computes_in(model, TL_F16) ? TL_F16 : output;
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
        if (tl_onnx_operator_at(model, i, &op) == TL_OK &&
            (!strcmp(op.name, "QuantizeLinear") || !strcmp(op.name, "DynamicQuantizeLinear")))
            quantisers += op.node_count;
    return fmin(per_quantiser * quantisers, most);
}

/* Wider integers are indices and counts, where a near miss is a miss. */
static bool differ_by_noise(const tl_array *actual, const tl_array *expected, double noise)
{
    tl_dtype dtype = expected->dtype;
    bool holds_levels = dtype != TL_BOOL && tl_dtype_size(dtype) <= 2;
    if (noise == 0 || !same_type_and_shape(actual, expected) ||
        !(holds_levels || cli_is_float(dtype)))
        return false;
    size_t count = cli_element_count(expected);
    long double mean = 0, variation = 0, gaps = 0;
    for (size_t i = 0; i < count; i++)
        mean += cli_element(expected, i) / (long double)count;
    for (size_t i = 0; i < count; i++) {
        long double want = cli_element(expected, i), gap = cli_element(actual, i) - want;
        variation += (want - mean) * (want - mean);
        gaps += gap * gap;
    }
    return isfinite(gaps) && gaps <= noise * noise * variation;
}

static bool compare_output(const cli_job *job, int k, cli_tolerance tolerance, double *error)
{
    const tl_array *actual = &job->outputs[k], *expected = &job->expected[k];
    bool is_default = tolerance.relative < 0 && tolerance.absolute < 0;
    tl_dtype precision = coarsest_type(job->model, expected->dtype);
    return compare(actual, expected, precision, tolerance, error) ||
           (is_default && differ_by_noise(actual, expected, quantisation_noise(job->model)));
}

bool cli_job_compare(const cli_job *job, cli_tolerance tolerance, double *error)
{
    char *first = NULL;
    *error = 0;
    for (int k = 0; k < job->output_count; k++) {
        tl_onnx_port port = {.name = ""};
        double worst = INFINITY;
        tl_onnx_output(job->model, k, &port);
        bool has_both = job->expected[k].data && job->outputs[k].data;
        bool agrees = has_both && compare_output(job, k, tolerance, &worst);
        if (!agrees && !first)
            first = has_both ? cli_format("output '%s': %s", port.name, cli_error())
                             : cli_format("output '%s' has nothing to be compared with", port.name);
        *error = fmax(*error, worst);
    }
    bool agree = !first || cli_fail("%s", first);
    free(first);
    return agree;
}
