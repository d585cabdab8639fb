/* Comparing results with what is expected. */
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "cli/array.h"

/* A long sum of terms of both signs is off by a share of the terms' size even where it comes out
 * near zero. So by default this share of the tensor's scale is allowed as an absolute error. */
static const double share_of_scale = 1e-4;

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
    bool coarse = tl_dtype_size(dtype) == 2;
    /* The cap keeps a few huge elements from excusing errors in all the others. */
    double scale = fmin(expected.rms, 32 * expected.lower_decile);
    if (given.absolute < 0)
        given.absolute =
            fmax(coarse ? 1e-3 : 1e-5, given.relative < 0 ? share_of_scale * scale : 0);
    if (given.relative < 0)
        given.relative = coarse ? 1e-2 : 1e-3;
    return given;
}

static cli_label show_element(const tl_array *array, size_t i)
{
    cli_label label;
    if (array->dtype == TL_I64)
        snprintf(label.text, sizeof label.text, "%" PRId64, ((const int64_t *)array->data)[i]);
    else if (array->dtype == TL_U64)
        snprintf(label.text, sizeof label.text, "%" PRIu64, ((const uint64_t *)array->data)[i]);
    else
        snprintf(label.text, sizeof label.text, "%.*g", cli_is_float(array->dtype) ? 9 : 10,
                 cli_element(array, i));
    return label;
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

bool cli_compare(const tl_array *actual, const tl_array *expected, cli_tolerance tolerance,
                 double *error)
{
    *error = INFINITY;
    if (!same_type_and_shape(actual, expected))
        return cli_fail("it is %s, but %s is expected", cli_describe(actual).text,
                        cli_describe(expected).text);
    spread sizes = spread_of(expected);
    tolerance = fill_defaults(tolerance, expected->dtype, sizes);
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
    return !wrong || cli_fail("%zu of %zu elements differ; at [%s] it is %s, but %s is expected",
                              wrong, count, show_position(actual, first).text,
                              show_element(actual, first).text, show_element(expected, first).text);
}

bool cli_job_compare(const cli_job *job, cli_tolerance tolerance, double *error)
{
    bool agree = true;
    *error = 0;
    for (int k = job->output_count - 1; k >= 0; k--) { /* so the first difference is reported */
        tl_onnx_port port;
        double worst = INFINITY;
        if (!cli_ok(tl_onnx_output(job->model, k, &port)))
            return false;
        if (!job->expected[k].data || !job->outputs[k].data)
            agree = cli_fail("output '%s' has nothing to be compared with", port.name);
        else if (!cli_compare(&job->outputs[k], &job->expected[k], tolerance, &worst))
            agree = cli_fail("output '%s': %s", port.name, cli_error());
        *error = fmax(*error, worst);
    }
    return agree;
}
