#include "tool/compare.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#include "tool/array.h"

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
    size_t histogram[EXPONENTS] = {0}, finite = 0, nonzero = 0, count = tool_element_count(array);
    long double squares = 0;
    for (size_t i = 0; i < count; i++) {
        double x = tool_element(array, i);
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

static tool_tolerance fill_defaults(tool_tolerance given, tl_dtype dtype, spread expected)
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

static tool_label show_position(const tl_array *array, size_t i)
{
    tool_label label = {{0}};
    size_t stride = tool_element_count(array);
    for (int d = 0, length = 0; d < array->rank; d++) {
        stride /= (size_t)array->dims[d];
        length += sprintf(label.text + length, "%s%zu", d ? ", " : "", i / stride);
        i %= stride;
    }
    return label;
}

/* A double cannot tell all 64-bit integers apart. */
static bool same_integer(const tl_array *a, const tl_array *b, size_t i)
{
    if (tl_dtype_size(a->dtype) == sizeof(uint64_t))
        return ((const uint64_t *)a->data)[i] == ((const uint64_t *)b->data)[i];
    return tool_element(a, i) == tool_element(b, i);
}

bool tool_compare_as(const tl_array *actual, const tl_array *expected, tl_dtype precision,
                     tool_tolerance tolerance, double *error)
{
    *error = INFINITY;
    if (!tool_same_type_and_shape(actual, expected))
        return tool_fail("it is %s, but %s is expected", tool_describe(actual).text,
                         tool_describe(expected).text);
    spread sizes = spread_of(expected);
    tolerance = fill_defaults(tolerance, precision, sizes);
    bool floats = tool_is_float(expected->dtype);
    size_t count = tool_element_count(expected), wrong = 0, first = 0;
    *error = 0;
    for (size_t i = 0; i < count; i++) {
        double got = tool_element(actual, i), want = tool_element(expected, i);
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
    return !wrong || tool_fail("%zu of %zu elements differ; at [%s] it is %s, but %s is expected",
                               wrong, count, show_position(actual, first).text,
                               tool_show_element(actual, first).text,
                               tool_show_element(expected, first).text);
}

bool tool_compare(const tl_array *actual, const tl_array *expected, tool_tolerance tolerance,
                  double *error)
{
    return tool_compare_as(actual, expected, expected->dtype, tolerance, error);
}
