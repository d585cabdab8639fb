/* Operators that draw random numbers. A program keeps no state, so each run draws the same ones. */
#include "frontend/composite/random.h"

#include <string.h>

#include "frontend/onnx/importer.h"
#include "frontend/onnx/ops/formula.h"

/* For a node without a seed. As floats these are NaNs, so no seed gives the same key. */
static uint32_t own_key(const tl_onnx_call *call)
{
    return UINT32_C(0x7fc00000) + (uint32_t)call->node->position;
}

static tl_tensor *salted(const tl_onnx_call *call, uint32_t number)
{
    tl_tensor *key = tl_cast(call->cx, tl_int(call->cx, number), TL_U32),
              *salt = call->importer->salt;
    return salt ? tl_xor(call->cx, key, salt) : key;
}

static tl_tensor *key_of(tl_onnx_call *call)
{
    if (!tl_onnx_has_attr(call, "seed"))
        return salted(call, own_key(call));
    float seed = (float)tl_onnx_attr_float(call, "seed", 0);
    uint32_t key;
    memcpy(&key, &seed, sizeof key);
    return salted(call, key);
}

static tl_dtype wide_type(tl_dtype dtype)
{
    return dtype == TL_F64 ? TL_F64 : TL_F32;
}

/* The result of a node that is given them as attributes, or else takes them from its input. */
typedef struct draw {
    tl_dtype dtype;
    tl_shape shape;
} draw;

static draw read_draw(tl_onnx_call *call)
{
    draw d = {.dtype = TL_F32};
    if (call->rule->unread) {
        d = (draw){tl_onnx_arg_dtype(call, 0), tl_onnx_arg_shape(call, 0)};
    } else {
        d.shape = tl_onnx_attr_shape(call, "shape");
    }
    d.dtype = tl_onnx_attr_dtype(call, "dtype", d.dtype);
    if (!tl_onnx_is_float(d.dtype))
        tl_onnx_refuse(call, TL_ERR_TYPE, "it draws floats, not %s", tl_dtype_name(d.dtype));
    return d;
}

static tl_tensor *stretched(tl_context *cx, tl_tensor *x, double scale, double start,
                            tl_dtype dtype)
{
    x = tl_mul(cx, tl_widened(cx, x), tl_float(cx, scale));
    return tl_cast(cx, tl_add(cx, x, tl_float(cx, start)), dtype);
}

static tl_tensor *uniform(tl_onnx_call *call)
{
    draw d = read_draw(call);
    double low = tl_onnx_attr_float(call, "low", 0), high = tl_onnx_attr_float(call, "high", 1);
    tl_tensor *x = tl_random_uniform(call->cx, key_of(call), d.dtype, d.shape);
    return stretched(call->cx, x, high - low, low, d.dtype);
}

static tl_tensor *normal(tl_onnx_call *call)
{
    draw d = read_draw(call);
    double mean = tl_onnx_attr_float(call, "mean", 0), scale = tl_onnx_attr_float(call, "scale", 1);
    tl_tensor *x = tl_random_normal(call->cx, key_of(call), wide_type(d.dtype), d.shape);
    return stretched(call->cx, x, scale, mean, d.dtype);
}

static tl_tensor *bernoulli(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *p = tl_onnx_float_arg(call, 0, 0, TL_MAX_RANK);
    tl_tensor *u = tl_random_uniform(cx, key_of(call), tl_dtype_of(p), tl_shape_of(cx, p));
    return tl_cast(cx, tl_lt(cx, u, p),
                   tl_onnx_attr_dtype(call, "dtype", tl_onnx_arg_dtype(call, 0)));
}

/* A sample is the number of classes whose running weight a uniform draw reaches. */
static tl_tensor *multinomial(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *logits = tl_onnx_float_arg(call, 0, 2, 2);
    tl_dtype dtype = tl_onnx_attr_dtype(call, "dtype", TL_I32);
    if (dtype != TL_I32 && dtype != TL_I64)
        tl_onnx_refuse(call, TL_ERR_TYPE, "it draws i32 or i64, not %s", tl_dtype_name(dtype));
    tl_shape shape = TL_SHAPE(tl_dim(cx, logits, 0), tl_onnx_attr_positive(call, "sample_size", 1));
    tl_onnx_need_elements(call, logits, 1, shape.at[0]);
    tl_tensor *weights = tl_exp(cx, tl_sub(cx, logits, tl_max(cx, logits, TL_SHAPE(1), true)));
    tl_tensor *running = tl_scan(cx, TL_SUM, tl_cast(cx, weights, TL_F64), 1);
    tl_tensor *draws = tl_mul(cx, tl_random_uniform(cx, key_of(call), TL_F64, shape),
                              tl_max(cx, running, TL_SHAPE(1), true));
    tl_tensor *reached = tl_le(cx, tl_unsqueeze(cx, running, 1), tl_unsqueeze(cx, draws, 2));
    return tl_sum(cx, tl_cast(cx, reached, dtype), TL_SHAPE(2), false);
}

/* The share of the elements that it drops, which is none outside training. */
static double dropout_ratio(tl_onnx_call *call)
{
    if (call->opset < 12) {
        double ratio = tl_onnx_attr_float(call, "ratio", 0.5);
        return call->opset < 7 && !tl_onnx_attr_int(call, "is_test", 0) ? ratio : 0;
    }
    double ratio = tl_onnx_has_arg(call, 1) ? tl_onnx_arg_number(call, 1) : 0.5;
    return tl_onnx_has_arg(call, 2) && tl_onnx_arg_number(call, 2) != 0 ? ratio : 0;
}

static tl_tensor *dropout(tl_onnx_call *call)
{
    tl_context *cx = call->cx;
    tl_tensor *x = tl_onnx_arg(call, 0);
    double ratio = dropout_ratio(call);
    uint64_t seed =
        call->opset < 12 ? own_key(call) : (uint64_t)tl_onnx_attr_int(call, "seed", own_key(call));
    if (!(ratio >= 0 && ratio < 1))
        tl_onnx_refuse(call, TL_ERR_ARGUMENT, "the ratio is %g, but must be from 0 to below 1",
                       ratio);
    tl_dtype mask_type = call->opset < 10 ? tl_dtype_of(x) : TL_BOOL;
    tl_shape shape = tl_shape_of(cx, x);
    if (ratio == 0) {
        tl_onnx_set_result(call, 1, tl_expand(cx, tl_cast(cx, tl_int(cx, 1), mask_type), shape));
        tl_onnx_forward(call, 0, 0);
        return NULL;
    }
    tl_tensor *u =
        tl_random_uniform(cx, salted(call, (uint32_t)(seed ^ seed >> 32)), TL_F32, shape);
    tl_tensor *kept = tl_ge(cx, u, tl_float(cx, ratio)), *wide = tl_widened(cx, x);
    tl_onnx_set_result(call, 1, tl_cast(cx, kept, mask_type));
    tl_tensor *y = tl_mul(cx, wide, tl_cast(cx, kept, tl_dtype_of(wide)));
    return tl_cast(cx, tl_mul(cx, y, tl_float(cx, 1 / (1 - ratio))), tl_dtype_of(x));
}

const tl_onnx_rule tl_onnx_random_rules[] = {
    {"Bernoulli", .build = bernoulli},
    {"Dropout", dropout, .known = TL_ARG(1) | TL_ARG(2)},
    {"Multinomial", .build = multinomial},
    {"RandomNormal", .build = normal},
    {"RandomNormalLike", normal, .unread = TL_ARG(0)},
    {"RandomUniform", .build = uniform},
    {"RandomUniformLike", uniform, .unread = TL_ARG(0)},
    {0},
};
