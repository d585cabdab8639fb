/* Operators that ONNX has dropped, and that models of older opsets still use. Upsample is with
 * Resize. */
#include "frontend/onnx/ops/formula.h"

static tl_tensor *number(tl_onnx_call *call, const char *name, double fallback)
{
    return tl_float(call->cx, tl_onnx_attr_float(call, name, fallback));
}

static tl_tensor *required_number(tl_onnx_call *call, const char *name)
{
    tl_onnx_require_attr(call, name);
    return number(call, name, 0);
}

static tl_tensor *affine(tl_onnx_call *call, tl_tensor *x)
{
    tl_tensor *scaled = tl_mul(call->cx, x, number(call, "alpha", 1));
    return tl_add(call->cx, scaled, number(call, "beta", 0));
}

static tl_tensor *scale(tl_onnx_call *call, tl_tensor *x)
{
    return tl_mul(call->cx, x, number(call, "scale", 1));
}

static tl_tensor *image_scaler(tl_onnx_call *call, tl_tensor *x)
{
    tl_context *cx = call->cx;
    tl_onnx_ranked_arg(call, 0, 4, 4);
    const tl_array *given = tl_onnx_attr_array(call, "bias");
    if (!given || !given->bytes)
        return scale(call, x);
    tl_tensor *bias =
        tl_constant(cx, NULL, given->dtype, (tl_shape){given->dims, given->rank}, given->data);
    bias = tl_along(cx, tl_cast(cx, bias, tl_dtype_of(x)), TL_ONNX_CHANNELS, tl_rank(x));
    tl_onnx_check_broadcast(call, "the bias", bias, tl_shape_of(cx, x));
    return tl_add(cx, scale(call, x), bias);
}

static tl_tensor *scaled_tanh(tl_onnx_call *call, tl_tensor *x)
{
    tl_context *cx = call->cx;
    tl_tensor *y = tl_tanh(cx, tl_mul(cx, x, required_number(call, "beta")));
    return tl_mul(cx, y, required_number(call, "alpha"));
}

/* Past 40, log(1 + exp(x)) rounds to x even in f64. */
static tl_tensor *parametric_softplus(tl_onnx_call *call, tl_tensor *x)
{
    tl_context *cx = call->cx;
    tl_tensor *y = tl_softplus(cx, tl_mul(cx, x, required_number(call, "beta")), 1, 40);
    return tl_mul(cx, y, required_number(call, "alpha"));
}

/* `border` is left, top, right and bottom. `scale` is a height and width, for the last two. */
static tl_tensor *crop(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_onnx_ranked_arg(call, 0, 4, 4);
    tl_ints border = tl_onnx_attr_ints(call, "border"), size = tl_onnx_attr_ints(call, "scale");
    if (border.count != 4 || (size.count != 0 && size.count != 2))
        tl_onnx_refuse(call, TL_ERR_SHAPE, "'border' must have 4 entries, and 'scale' 2 or none");
    for (int d = 0, axis = TL_ONNX_FIRST_SPATIAL; d < 2; d++, axis++) {
        tl_tensor *start = tl_extent_value(cx, border.at[1 - d]);
        tl_tensor *stop =
            size.count ? tl_add(cx, start, tl_extent_value(cx, size.at[d]))
                       : tl_sub(cx, tl_length(cx, x, axis), tl_extent_value(cx, border.at[3 - d]));
        tl_assume_at_most(cx, "the crop and the image", tl_as_extent(cx, stop),
                          tl_dim(cx, x, axis));
        x = tl_slice(cx, x, axis, border.at[1 - d], tl_as_extent(cx, stop), 1);
    }
    return x;
}

/* It is what Slice became in opset 10. */
static tl_tensor *dynamic_slice(tl_onnx_call *call)
{
    call->opset = 10;
    return tl_onnx_find_rule("", "Slice")->build(call);
}

static tl_tensor *scatter(tl_onnx_call *call)
{
    return tl_onnx_find_rule("", "ScatterElements")->build(call);
}

const tl_onnx_rule tl_onnx_retired_rules[] = {
    {"Affine", tl_onnx_wide, .formula = affine},
    {"Crop", .build = crop},
    {"DynamicSlice", dynamic_slice, .known = TL_ARG(1) | TL_ARG(2) | TL_ARG(3)},
    {"ImageScaler", tl_onnx_wide, .formula = image_scaler},
    {"ParametricSoftplus", tl_onnx_wide, .formula = parametric_softplus},
    {"Scale", tl_onnx_wide, .formula = scale},
    {"ScaledTanh", tl_onnx_wide, .formula = scaled_tanh},
    {"Scatter", .build = scatter},
    {0},
};
