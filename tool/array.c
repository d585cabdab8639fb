#include "tool/array.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static tool_label describe(tl_dtype dtype, int rank, const int64_t *dims, const char *const *names)
{
    tool_label label = {{0}};
    FILE *text = fmemopen(label.text, sizeof label.text - 1, "w");
    if (!text)
        return label;
    fprintf(text, "%s[%s", tl_dtype_name(dtype), rank < 0 ? "..." : "");
    for (int d = 0; d < rank; d++) {
        const char *name = names ? names[d] : NULL;
        fprintf(text, "%s%s", d ? ", " : "", name ? name : "");
        if (dims[d] >= 0)
            fprintf(text, "%s%" PRId64, name ? "=" : "", dims[d]);
    }
    fputs("]", text);
    fclose(text);
    return label;
}

tool_label tool_describe(const tl_array *array)
{
    return describe(array->dtype, array->rank, array->dims, NULL);
}

tool_label tool_describe_port(const tl_onnx_port *port)
{
    return describe(port->dtype, port->rank, port->dims, port->dim_names);
}

bool tool_is_float(tl_dtype dtype)
{
    return dtype == TL_F16 || dtype == TL_BF16 || dtype == TL_F32 || dtype == TL_F64;
}

bool tool_same_type_and_shape(const tl_array *a, const tl_array *b)
{
    return a->dtype == b->dtype && a->rank == b->rank &&
           memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0;
}

size_t tool_element_count(const tl_array *array)
{
    return array->bytes / tl_dtype_size(array->dtype);
}

/* A 16-bit float, whose exponent takes the bits that the sign and the fraction leave. */
static double short_float(uint16_t bits, int fraction_bits)
{
    int top = (1 << (15 - fraction_bits)) - 1, bias = top / 2;
    int exponent = bits >> fraction_bits & top, fraction = bits & ((1 << fraction_bits) - 1);
    double magnitude;
    if (exponent == top)
        magnitude = fraction ? NAN : INFINITY;
    else if (exponent == 0)
        magnitude = ldexp(fraction, 1 - bias - fraction_bits);
    else
        magnitude = ldexp(fraction + (1 << fraction_bits), exponent - bias - fraction_bits);
    return bits >> 15 ? -magnitude : magnitude;
}

double tool_element(const tl_array *array, size_t i)
{
    const void *data = array->data;
    switch (array->dtype) {
    case TL_BOOL: return ((const uint8_t *)data)[i] != 0;
    case TL_I8: return ((const int8_t *)data)[i];
    case TL_I16: return ((const int16_t *)data)[i];
    case TL_I32: return ((const int32_t *)data)[i];
    case TL_I64: return (double)((const int64_t *)data)[i];
    case TL_U8: return ((const uint8_t *)data)[i];
    case TL_U16: return ((const uint16_t *)data)[i];
    case TL_U32: return ((const uint32_t *)data)[i];
    case TL_U64: return (double)((const uint64_t *)data)[i];
    case TL_F16: return short_float(((const uint16_t *)data)[i], 10);
    case TL_BF16: return short_float(((const uint16_t *)data)[i], 7);
    case TL_F32: return ((const float *)data)[i];
    case TL_F64: return ((const double *)data)[i];
    }
    return NAN;
}

tool_label tool_show_element(const tl_array *array, size_t i)
{
    tool_label label;
    if (array->dtype == TL_I64)
        snprintf(label.text, sizeof label.text, "%" PRId64, ((const int64_t *)array->data)[i]);
    else if (array->dtype == TL_U64)
        snprintf(label.text, sizeof label.text, "%" PRIu64, ((const uint64_t *)array->data)[i]);
    else
        snprintf(label.text, sizeof label.text, "%.*g", tool_is_float(array->dtype) ? 9 : 10,
                 tool_element(array, i));
    return label;
}

bool tool_array_measure(tl_array *array)
{
    array->bytes = tl_dtype_size(array->dtype);
    for (int d = 0; d < array->rank; d++)
        if (__builtin_mul_overflow(array->bytes, (size_t)array->dims[d], &array->bytes))
            return tool_fail("%s is too large for memory", tool_describe(array).text);
    return true;
}

bool tool_array_alloc(tl_array *array)
{
    if (!tool_array_measure(array))
        return false;
    array->data = calloc(array->bytes ? array->bytes : 1, 1);
    return array->data || tool_fail("out of memory for %s", tool_describe(array).text);
}

void tool_array_free(tl_array *array)
{
    free(array->data);
    *array = (tl_array){0};
}

static bool read_tensor_proto(const char *path, tl_array *array, char **name)
{
    char *stored_name;
    if (!tool_ok(tl_onnx_read_named_tensor(path, &stored_name, array)))
        return false;
    if (name && *stored_name)
        *name = tool_format("%s", stored_name);
    tl_device_free(TL_DEVICE_CPU, stored_name);
    void *read = array->data;
    bool copied = tool_array_alloc(array);
    if (copied)
        memcpy(array->data, read, array->bytes);
    tl_device_free(TL_DEVICE_CPU, read);
    return copied;
}

bool tool_array_read(const char *path, tl_array *array, char **name)
{
    if (name)
        *name = NULL;
    tool_array_free(array);
    return tool_is_npy(path) ? tool_npy_read(path, array) : read_tensor_proto(path, array, name);
}
