/* Importing a branch or a body, from inside a function that tenlo/control.h calls. */
#ifndef TL_FRONTEND_ONNX_OPS_SUBGRAPH_H
#define TL_FRONTEND_ONNX_OPS_SUBGRAPH_H

#include "frontend/onnx/importer.h"

/* Imports the nodes whose guard is `when`, given the body's inputs, and writes the tensors that the
 * node has as its inputs from `first` on. Those of no axes are constant if the import knows them.
 * It never raises: a failure is left in the context. */
void tl_onnx_import_subgraph(tl_onnx_call *call, bool when, const tl_onnx_slot *inputs, int first,
                             int count, tl_tensor **results);

#endif
