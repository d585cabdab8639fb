/* The steps that the attention operators of both domains share. */
#ifndef TL_FRONTEND_ONNX_OPS_HEADS_H
#define TL_FRONTEND_ONNX_OPS_HEADS_H

#include "frontend/onnx/ops/formula.h"

/* The axes of queries, keys and values. A packed one is [batch, position, head * feature]. */
enum { BATCH, HEAD, POSITION, FEATURE, RANK, PACKED_RANK = RANK - 1 };

/* From the packed form, and back to it. */
tl_tensor *tl_onnx_split_heads(tl_onnx_call *call, tl_tensor *x, int64_t heads);
tl_tensor *tl_onnx_join_heads(tl_context *cx, tl_tensor *x);

/* The size of a head, which must not be symbolic. */
int64_t tl_onnx_fixed_features(tl_onnx_call *call, tl_tensor *x);

/* tl_rotary_embedding, with checks. The angles are [batch, position, pair], and 0 turns all the
 * features. The result has a wide type. */
tl_tensor *tl_onnx_rotate(tl_onnx_call *call, tl_tensor *x, tl_tensor *cosines, tl_tensor *sines,
                          int64_t turned, bool interleaved);

#endif
