#include "frontend/onnx/ops/heads.h"

#include <inttypes.h>

#include "frontend/composite/rotary.h"

tl_tensor *tl_onnx_split_heads(tl_onnx_call *call, tl_tensor *x, int64_t heads)
{
    return tl_transpose(call->cx, tl_onnx_split_axis(call, x, 2, heads), HEAD, POSITION);
}

tl_tensor *tl_onnx_join_heads(tl_context *cx, tl_tensor *x)
{
    return tl_flatten(cx, tl_transpose(cx, x, HEAD, POSITION), 2, 3);
}

int64_t tl_onnx_fixed_features(tl_onnx_call *call, tl_tensor *x)
{
    int64_t features = tl_dim(call->cx, x, -1);
    if (!x || features < 0)
        tl_onnx_refuse(call, TL_ERR_UNSUPPORTED, "the size of a head is symbolic: fix it first");
    return features;
}

tl_tensor *tl_onnx_rotate(tl_onnx_call *call, tl_tensor *x, tl_tensor *cosines, tl_tensor *sines,
                          int64_t turned, bool interleaved)
{
    tl_context *cx = call->cx;
    int64_t features = tl_onnx_fixed_features(call, x);
    turned = turned ? turned : features;
    if (turned < 0 || turned > features || turned % 2)
        tl_onnx_refuse(call, TL_ERR_SHAPE,
                       "cannot turn %" PRId64 " of %" PRId64 " features in pairs", turned,
                       features);
    cosines = tl_unsqueeze(cx, tl_widened(cx, cosines), HEAD);
    sines = tl_unsqueeze(cx, tl_widened(cx, sines), HEAD);
    tl_shape pairs =
        TL_SHAPE(tl_dim(cx, x, BATCH), tl_dim(cx, x, HEAD), tl_dim(cx, x, POSITION), turned / 2);
    tl_onnx_check_broadcast(call, "cos_cache", cosines, pairs);
    tl_onnx_check_broadcast(call, "sin_cache", sines, pairs);
    return tl_rotary_embedding(cx, tl_widened(cx, x), cosines, sines, turned, interleaved);
}
