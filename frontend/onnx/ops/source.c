/* Operators that make a tensor from attributes or shapes. */
#include <math.h>

#include "frontend/onnx/rule.h"
#include "support/integer.h"
#include "support/vec.h"

static tl_tensor *constant(tl_onnx_call *call)
{
    static const char *const forms[] = {"value", "value_float", "value_floats", "value_int",
                                        "value_ints"};
    for (int i = 0; i < TL_COUNT(forms); i++)
        if (tl_onnx_has_attr(call, forms[i]))
            return tl_onnx_known_result(call, tl_onnx_attr_array(call, forms[i]));
    tl_onnx_refuse(call, TL_ERR_UNSUPPORTED, "its value must be a dense tensor of numbers");
}

static tl_tensor *constant_of_shape(tl_onnx_call *call)
{
    const tl_array *value = tl_onnx_attr_array(call, "value");
    if (value && value->bytes != tl_dtype_size(value->dtype))
        tl_onnx_refuse(call, TL_ERR_SHAPE, "attribute 'value' must hold one element");
    tl_tensor *element = value ? tl_constant(call->cx, NULL, value->dtype, TL_NONE, value->data)
                               : tl_constant(call->cx, NULL, TL_F32, TL_NONE, &(float){0});
    return tl_expand(call->cx, element, tl_onnx_arg_sizes(call, 0));
}

static bool is_fixed(tl_shape shape)
{
    for (int d = 0; d < shape.count; d++)
        if (shape.at[d] < 0)
            return false;
    return true;
}

/* A symbolic size can be computed with at run time, but cannot decide a shape. */
static void check_foldable(tl_onnx_call *call, tl_shape shape)
{
    if (call->folding && !is_fixed(shape))
        tl_onnx_refuse(call, TL_ERR_UNSUPPORTED,
                       "a shape is computed from a symbolic dimension: fix its size first");
}

static int shape_bound(tl_onnx_call *call, const char *name, int fallback, int rank)
{
    int64_t axis = tl_onnx_attr_int(call, name, fallback);
    return (int)(axis < 0 ? tl_max64(axis + rank, 0) : tl_min64(axis, rank));
}

static tl_tensor *shape(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_shape all = tl_onnx_arg_shape(call, 0);
    int start = shape_bound(call, "start", 0, all.count);
    int count = (int)tl_max64(shape_bound(call, "end", all.count, all.count) - start, 0);
    tl_shape part = {count ? all.at + start : NULL, count};
    check_foldable(call, part);
    if (is_fixed(part))
        return tl_constant(cx, NULL, TL_I64, TL_SHAPE(count), part.at);
    tl_tensor *sizes[TL_MAX_RANK];
    for (int d = 0; d < count; d++)
        sizes[d] = tl_unsqueeze(cx, tl_cast(cx, tl_extent_value(cx, part.at[d]), TL_I64), 0);
    return tl_concat(cx, (tl_list){sizes, count}, 0);
}

static tl_tensor *size(tl_onnx_call *call)
{
    tl_shape all = tl_onnx_arg_shape(call, 0);
    check_foldable(call, all);
    return tl_cast(call->cx, tl_onnx_element_count(call->cx, all, 0, all.count), TL_I64);
}

static double known_number(tl_onnx_call *call, int k)
{
    const tl_array *array = tl_onnx_known_arg(call, k);
    switch (array->dtype) {
    case TL_I16: return *(const int16_t *)array->data;
    case TL_I32: return *(const int32_t *)array->data;
    case TL_I64: return (double)*(const int64_t *)array->data;
    case TL_F32: return *(const float *)array->data;
    case TL_F64: return *(const double *)array->data;
    default:
        tl_onnx_refuse(call, TL_ERR_TYPE, "the type %s is not allowed",
                       tl_dtype_name(array->dtype));
    }
}

static tl_tensor *range(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *start = tl_onnx_scalar_arg(call, 0), *delta = tl_onnx_scalar_arg(call, 2);
    tl_onnx_scalar_arg(call, 1);
    double first = known_number(call, 0), limit = known_number(call, 1);
    double step = known_number(call, 2), count = ceil((limit - first) / step);
    bool exact = tl_onnx_is_float(tl_dtype_of(start)) || fmax(fabs(first), fabs(limit)) < 0x1p52;
    if (!exact || !(fabs(count) < 0x1p52))
        tl_onnx_refuse(call, TL_ERR_ARGUMENT, "cannot count from %g to %g in steps of %g", first,
                       limit, step);
    tl_tensor *i = tl_index(cx, "i", (tl_extent)fmax(count, 0));
    tl_tensor *offset = tl_mul(cx, tl_cast(cx, i, tl_dtype_of(start)), delta);
    return tl_compute(cx, TL_LIST(i), tl_add(cx, start, offset));
}

const tl_onnx_rule tl_onnx_source_rules[] = {
    {"Constant", .build = constant},
    {"ConstantOfShape", constant_of_shape, .known = TL_ARG(0)},
    {"Range", range, .known = TL_ARG(0) | TL_ARG(1) | TL_ARG(2)},
    {"Shape", shape, .unread = TL_ARG(0)},
    {"Size", size, .unread = TL_ARG(0)},
    {0},
};
