/* Broadcasting between sizes that are only known at run time. The DSL takes two such sizes to be
 * equal, but in a model either may be 1. */
#ifndef TL_FRONTEND_ONNX_OPS_BROADCAST_H
#define TL_FRONTEND_ONNX_OPS_BROADCAST_H

#include "frontend/onnx/rule.h"

/* The operands, with views in place of those whose symbolic sizes may have to repeat. Their last
 * `skipped` axes take no part. */
tl_list tl_onnx_broadcast(tl_onnx_call *call, tl_list operands, int skipped);
/* The same for an x that must not change the shape. It passes a NULL tensor along. */
tl_tensor *tl_onnx_broadcast_to(tl_onnx_call *call, tl_tensor *x, tl_shape shape);
/* The pieces of a concatenation, whose sizes on the other axes need agree only where they are not
 * empty. */
tl_list tl_onnx_align_pieces(tl_onnx_call *call, tl_list pieces, int axis);
/* A reshape that trades a size for the one that it was broadcast to shows that the two are equal,
 * which keeps its indices simple. */
void tl_onnx_note_reshape(tl_onnx_call *call, tl_tensor *x, tl_shape shape);

#endif
