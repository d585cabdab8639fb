/* Operators that make a tensor from attributes or shapes. */
#include "frontend/dsl/context.h"
#include "frontend/onnx/rule.h"
#include "support/integer.h"
#include "support/vec.h"

static tl_tensor *copy_of(tl_context *cx, const tl_array *array)
{
    return tl_constant(cx, NULL, array->dtype, (tl_shape){array->dims, array->rank}, array->data);
}

/* Each value has a position in the flattened tensor, or a row of them with one for each axis. */
static tl_tensor *sparse_constant(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_onnx_sparse s = tl_onnx_attr_sparse(call, "sparse_value");
    bool flat = s.indices.rank == 1;
    if (s.values.rank != 1 || s.indices.dtype != TL_I64 || s.indices.dims[0] != s.values.dims[0] ||
        !(flat || (s.indices.rank == 2 && s.indices.dims[1] == s.dims.count)))
        tl_onnx_refuse(call, TL_ERR_SHAPE, "its indices must give one position for each value");
    tl_tensor *zeros = tl_expand(cx, tl_cast(cx, tl_int(cx, 0), s.values.dtype), s.dims);
    zeros = flat ? tl_reshape(cx, zeros, TL_SHAPE(-1)) : zeros;
    tl_tensor *i = tl_index(cx, "i", s.values.dims[0]), *position[TL_MAX_RANK];
    tl_tensor *indices = copy_of(cx, &s.indices);
    for (int d = 0; d < tl_rank(zeros); d++)
        position[d] = tl_at(cx, indices, flat ? TL_LIST(i) : TL_LIST(i, tl_int(cx, d)));
    tl_tensor *dense = tl_scatter(cx, zeros, TL_LIST(i), (tl_list){position, tl_rank(zeros)},
                                  tl_at(cx, copy_of(cx, &s.values), TL_LIST(i)));
    return tl_reshape(cx, dense, s.dims);
}

static tl_tensor *constant(tl_onnx_call *call)
{
    static const char *const forms[] = {"value", "value_float", "value_floats", "value_int",
                                        "value_ints"};
    for (int i = 0; i < TL_COUNT(forms); i++)
        if (tl_onnx_has_attr(call, forms[i]))
            return tl_onnx_known_result(call, tl_onnx_attr_array(call, forms[i]));
    if (tl_onnx_has_attr(call, "sparse_value"))
        return sparse_constant(call);
    tl_onnx_refuse(call, TL_ERR_UNSUPPORTED, "its value must be a tensor of numbers");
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
    tl_tensor *sizes[TL_MAX_RANK];
    for (int d = 0; d < count; d++)
        sizes[d] = tl_extent_value(cx, all.at[start + d]);
    return tl_onnx_stack(cx, TL_I64, (tl_list){sizes, count});
}

static tl_tensor *size(tl_onnx_call *call)
{
    tl_shape all = tl_onnx_arg_shape(call, 0);
    return tl_cast(call->cx, tl_onnx_element_count(call->cx, all, 0, all.count), TL_I64);
}

static tl_tensor *count_floats(tl_context *cx, tl_tensor *start, tl_tensor *limit, tl_tensor *delta)
{
    tl_tensor *span = tl_sub(cx, tl_cast(cx, limit, TL_F64), tl_cast(cx, start, TL_F64));
    return tl_ceil(cx, tl_div(cx, span, tl_cast(cx, delta, TL_F64)));
}

static tl_tensor *count_integers(tl_context *cx, tl_tensor *start, tl_tensor *limit,
                                 tl_tensor *delta)
{
    tl_tensor *step = tl_cast(cx, delta, TL_I64);
    tl_tensor *span = tl_sub(cx, tl_cast(cx, limit, TL_I64), tl_cast(cx, start, TL_I64));
    span = tl_maximum(cx, tl_where(cx, tl_lt(cx, step, tl_int(cx, 0)), tl_neg(cx, span), span),
                      tl_int(cx, 0));
    step = tl_abs(cx, step);
    return tl_div(cx, tl_add(cx, span, tl_sub(cx, step, tl_int(cx, 1))), step);
}

static tl_tensor *range(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *start = tl_onnx_scalar_arg(call, 0), *limit = tl_onnx_scalar_arg(call, 1);
    tl_tensor *delta = tl_onnx_scalar_arg(call, 2);
    tl_dtype dtype = tl_dtype_of(start);
    if (!tl_onnx_arg_is_data(call, 2) && tl_onnx_amount(call, tl_eq(cx, delta, tl_int(cx, 0))) == 1)
        tl_onnx_refuse(call, TL_ERR_ARGUMENT, "cannot count in steps of 0");
    tl_tensor *count =
        (tl_onnx_is_float(dtype) ? count_floats : count_integers)(cx, start, limit, delta);
    tl_tensor *i = tl_index(
        cx, "i", tl_onnx_size(call, tl_maximum(cx, tl_cast(cx, count, TL_I64), tl_int(cx, 0))));
    tl_onnx_attr_dtype(call, "stash_type", TL_F32); /* 16-bit floats always count in f32 */
    tl_dtype wide = dtype == TL_F16 || dtype == TL_BF16 ? TL_F32 : dtype;
    tl_tensor *first = tl_cast(cx, tl_evaluate(cx, start), wide);
    tl_tensor *offset = tl_mul(cx, tl_cast(cx, i, wide), tl_cast(cx, tl_evaluate(cx, delta), wide));
    return tl_compute(cx, TL_LIST(i), tl_cast(cx, tl_add(cx, first, offset), dtype));
}

const tl_onnx_rule tl_onnx_source_rules[] = {
    {"Constant", .build = constant},
    {"ConstantOfShape", constant_of_shape, .known = TL_ARG(0)},
    {"Range", range, .known = TL_ARG(0) | TL_ARG(1) | TL_ARG(2)},
    {"Shape", shape, .unread = TL_ARG(0), .narrow = TL_ARG(0)},
    {"Size", size, .unread = TL_ARG(0), .narrow = TL_ARG(0)},
    {0},
};
