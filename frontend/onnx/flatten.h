/* One list of nodes for a graph with local functions and Ifs. */
#ifndef TL_FRONTEND_ONNX_FLATTEN_H
#define TL_FRONTEND_ONNX_FLATTEN_H

#include "frontend/onnx/model.h"

/* Fills the model's nodes, whose values are not yet resolved, and its initializers.
 *
 * A call gives way to its function's nodes. An If becomes a gate, which holds its condition; the
 * nodes of both branches, each guarded by the gate; and the If itself, which now reads the gate,
 * the results of the first branch and those of the second. Inner names get a prefix of their own.
 *
 * The body of a Loop or a Scan is likewise guarded, by a gate that holds nothing until that node is
 * imported. The node also reads the body's inputs and results.
 */
void tl_onnx_flatten(tl_onnx_model *model);

#endif
