/* ONNX's stored tensors. */
#ifndef TL_FRONTEND_ONNX_TENSOR_H
#define TL_FRONTEND_ONNX_TENSOR_H

#include <tenlo/onnx.h>

#include "frontend/onnx/schema.pb-c.h"
#include "frontend/onnx/types.h"
#include "support/arena.h"

enum { TL_ONNX_EXTERNAL = 1 }; /* a tensor's data_location */

/* The data points into the message or its file wherever they have it in the right form, so it
 * may be read-only and misaligned. `what` is the subject of a failure's message. */
tl_array tl_onnx_decode(tl_arena *arena, const TlPb__Tensor *tensor, const char *what);
/* The same, but elements that share a byte stay so, and the array has fewer bytes than elements. */
tl_array tl_onnx_decode_packed(tl_arena *arena, const TlPb__Tensor *tensor, const char *what);

/* What a tensor's type and shape take, or 0 if tl_onnx_decode would refuse them. */
size_t tl_onnx_stored_bytes(const TlPb__Tensor *tensor);

/* Whether a host's array is consistent. */
tl_status tl_onnx_check_array(const tl_array *array);

/* "f32[2, 3]". A negative size is shown by its name. */
const char *tl_onnx_describe(tl_arena *arena, tl_dtype dtype, tl_ints dims,
                             const char *const *names);

#endif
