/* Steps that several operators' formulas share. Like the DSL, they pass a NULL tensor along. */
#ifndef TL_FRONTEND_ONNX_OPS_FORMULA_H
#define TL_FRONTEND_ONNX_OPS_FORMULA_H

#include "frontend/dsl/context.h"
#include "frontend/onnx/rule.h"
#include "ir/core/node.h"

/* Images are [batch, channel, spatial...]. */
enum { TL_ONNX_CHANNELS = 1, TL_ONNX_FIRST_SPATIAL = 2 };

/* The build function of a row that names a unary op of the DSL. */
tl_tensor *tl_onnx_unary(tl_onnx_call *call);
/* That of a row with a formula, which gets input 0 in a wide type. The result is rounded once. */
tl_tensor *tl_onnx_wide(tl_onnx_call *call);

/* The approximation of GELU by tanh. */
tl_tensor *tl_onnx_tanh_gelu(tl_context *cx, tl_tensor *x);

/* 0, 1, ... as an i64 vector. */
tl_tensor *tl_onnx_count_up(tl_context *cx, tl_extent extent);

tl_tensor *tl_onnx_reverse(tl_context *cx, tl_tensor *x, int axis);

/* The other axes keep their order. */
tl_tensor *tl_onnx_move_axis(tl_context *cx, tl_tensor *x, int from, int to);

/* x at one position of an axis, which it loses. */
tl_tensor *tl_onnx_pick(tl_context *cx, tl_tensor *x, int axis, int64_t position);

/* x with one axis cut in two, of which the outer has `count` positions. */
tl_tensor *tl_onnx_split_axis(tl_onnx_call *call, tl_tensor *x, int axis, int64_t count);

/* The `extent` positions of an axis from the scalar `start` on. Those outside x hold zero. */
tl_tensor *tl_onnx_shifted(tl_context *cx, tl_tensor *x, int axis, tl_tensor *start,
                           tl_extent extent);

/* x with all but its last `kept` axes merged into one, and y with that axis split as those of x. */
tl_tensor *tl_onnx_as_batch(tl_context *cx, tl_tensor *x, int kept);
tl_tensor *tl_onnx_from_batch(tl_context *cx, tl_tensor *y, tl_tensor *x, int kept);

/* out[..., i, ...] = x[..., indices[..., i, ...], ...], in the shape of the indices. */
tl_tensor *tl_onnx_take_along(tl_context *cx, tl_tensor *x, tl_tensor *indices, int axis);

/* Indices into an axis of x as i64, with the negative ones counted from its end. */
tl_tensor *tl_onnx_from_front(tl_context *cx, tl_tensor *indices, tl_tensor *x, int axis);

/* Indices, which must be i32 or i64, as i64. */
tl_tensor *tl_onnx_as_indices(tl_onnx_call *call, tl_tensor *indices);
/* The same, and a run fails unless each lies on the axis of x. None counts from the end. */
tl_tensor *tl_onnx_positions(tl_onnx_call *call, tl_tensor *indices, tl_tensor *x, int axis);

/* Demands that an axis has elements, if the extent `wanted` is to be made from them. */
void tl_onnx_need_elements(tl_onnx_call *call, tl_tensor *x, int axis, tl_extent wanted);

/* Input k, which must have from `least` to `most` axes. */
tl_tensor *tl_onnx_ranked_arg(tl_onnx_call *call, int k, int least, int most);

/* The same for one that must hold floats. It comes as f32 or f64. */
tl_tensor *tl_onnx_float_arg(tl_onnx_call *call, int k, int least, int most);

/* x, whose axis must have the given extent. `what` names the two in a message. */
tl_tensor *tl_onnx_with_extent(tl_onnx_call *call, tl_tensor *x, int axis, tl_extent extent,
                               const char *what);

/* x, which must have the given shape. `name` is its name in a message. */
tl_tensor *tl_onnx_with_shape(tl_onnx_call *call, tl_tensor *x, tl_shape shape, const char *name);

/* Input k, which must be a vector of the given length. */
tl_tensor *tl_onnx_vector_arg(tl_onnx_call *call, int k, tl_extent length);

/* Takes an integer attribute of which only one value, its default, is supported. */
void tl_onnx_attr_only(tl_onnx_call *call, const char *name, int64_t supported);

/* A required attribute that counts something. */
int64_t tl_onnx_attr_count(tl_onnx_call *call, const char *name);
/* The same for an optional one. */
int64_t tl_onnx_attr_positive(tl_onnx_call *call, const char *name, int64_t fallback);
/* A required list of sizes. */
tl_shape tl_onnx_attr_shape(tl_onnx_call *call, const char *name);

/* For a known input that holds one integer. A size may be symbolic, and is not negative. */
int64_t tl_onnx_arg_int(tl_onnx_call *call, int k);
tl_extent tl_onnx_arg_size(tl_onnx_call *call, int k);

typedef struct tl_onnx_numbers {
    const double *at;
    int count;
} tl_onnx_numbers;

/* `what` names the array in a message. */
tl_onnx_numbers tl_onnx_numbers_of(tl_onnx_call *call, const tl_array *array, const char *what);
/* For a known input of any type: two numbers per axis at most, or just one in all. */
tl_onnx_numbers tl_onnx_arg_numbers(tl_onnx_call *call, int k);
double tl_onnx_arg_number(tl_onnx_call *call, int k);

#endif
