/* The steps of window.c that quantised operators share. Both read the node's attributes. */
#ifndef TL_FRONTEND_ONNX_OPS_WINDOW_H
#define TL_FRONTEND_ONNX_OPS_WINDOW_H

#include "frontend/onnx/rule.h"

/* The bias may be NULL. */
tl_tensor *tl_onnx_convolve(tl_onnx_call *call, tl_tensor *x, tl_tensor *weight, tl_tensor *bias);
tl_tensor *tl_onnx_average_pool(tl_onnx_call *call, tl_tensor *x);

#endif
