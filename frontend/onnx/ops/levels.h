/* The steps of linear quantisation, where a level q stands for (q - zero point) * scale. A zero
 * point may be NULL in all of them. */
#ifndef TL_FRONTEND_ONNX_OPS_LEVELS_H
#define TL_FRONTEND_ONNX_OPS_LEVELS_H

#include "frontend/onnx/ops/formula.h"

/* ---- Narrow types ---- */

bool tl_onnx_is_narrow_float(tl_onnx_type type);
/* The numbers that a tensor of the type holds: f32 for narrow floats, and else x itself. */
tl_tensor *tl_onnx_numbers_in(tl_context *cx, tl_tensor *x, tl_onnx_type type);
/* The codes of a narrow float, by the node's attributes `saturate` and `round_mode`. */
tl_tensor *tl_onnx_to_narrow_float(tl_onnx_call *call, tl_tensor *x, tl_onnx_type type);

/* ---- Levels ---- */

/* Refuses unless input k, if it is there, has the type of the levels. */
void tl_onnx_check_zero_type(tl_onnx_call *call, int k, tl_onnx_type levels);

/* q - zero, as i32. */
tl_tensor *tl_onnx_centre(tl_onnx_call *call, tl_tensor *q, tl_tensor *zero);
/* level * scale, in the scale's wide type. */
tl_tensor *tl_onnx_scaled(tl_context *cx, tl_tensor *level, tl_tensor *scale);
/* The level that lies nearest to so many steps from the zero point. It saturates. */
tl_tensor *tl_onnx_to_levels(tl_context *cx, tl_tensor *steps, tl_tensor *zero, tl_dtype dtype);

/* The scale and zero point that fit the range of x into u8, and its levels. */
typedef struct tl_onnx_quantized {
    tl_tensor *levels, *scale, *zero;
} tl_onnx_quantized;

tl_onnx_quantized tl_onnx_quantize_range(tl_context *cx, tl_tensor *x);

/* ---- Inputs ---- */

/* Input k, which must be i8 or u8. */
tl_tensor *tl_onnx_byte_arg(tl_onnx_call *call, int k);
/* Input k as a wide float of rank 0. */
tl_tensor *tl_onnx_scale_arg(tl_onnx_call *call, int k);
/* Input k with rank 0, or NULL if it is left out. */
tl_tensor *tl_onnx_zero_arg(tl_onnx_call *call, int k);
/* Input k is a scale or zero point of a matrix, with one value in all or one for each row or
 * column. It is made to broadcast to the matrix, and is NULL if it is left out. */
tl_tensor *tl_onnx_per_row_arg(tl_onnx_call *call, int k, tl_tensor *matrix);
tl_tensor *tl_onnx_per_column_arg(tl_onnx_call *call, int k, tl_tensor *matrix);

/* ---- Products ---- */

/* The exact product of the levels, as i32. */
tl_tensor *tl_onnx_level_product(tl_onnx_call *call, tl_onnx_quantized a, tl_onnx_quantized b);
/* What a unit of that product stands for. */
tl_tensor *tl_onnx_product_scale(tl_onnx_call *call, tl_onnx_quantized a, tl_onnx_quantized b);
/* Sums with the given scale as levels, whose scale is input k and whose zero point is the next. */
tl_tensor *tl_onnx_requantize(tl_onnx_call *call, tl_tensor *sums, tl_tensor *scale, int k);

/* The two operators that ONNX Runtime's domain has too (quantize.c). */
tl_tensor *tl_onnx_quantize_linear(tl_onnx_call *call);
tl_tensor *tl_onnx_dequantize_linear(tl_onnx_call *call);

#endif
