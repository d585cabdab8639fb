/* The steps of window.c that other operators share. They read the node's attributes. */
#ifndef TL_FRONTEND_ONNX_OPS_WINDOW_H
#define TL_FRONTEND_ONNX_OPS_WINDOW_H

#include "frontend/onnx/rule.h"

/* The bias may be NULL. */
tl_tensor *tl_onnx_convolve(tl_onnx_call *call, tl_tensor *x, tl_tensor *weight, tl_tensor *bias);
tl_tensor *tl_onnx_average_pool(tl_onnx_call *call, tl_tensor *x);

/* The spatial extents of the weight. */
tl_ints tl_onnx_kernel_size(tl_onnx_call *call, tl_tensor *x, tl_tensor *weight);
/* The strides, dilations and pads of an operator without auto_pad, for n spatial axes. */
tl_window tl_onnx_plain_window(tl_onnx_call *call, int n);
/* How many such windows of a size fit spatial axis d, which has the given extent. */
tl_extent tl_onnx_window_count(tl_context *cx, const tl_window *window, int d, tl_extent extent,
                               tl_extent size);

#endif
