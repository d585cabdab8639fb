/* Tensors whose elements lie in files beside the model. */
#ifndef TL_FRONTEND_ONNX_EXTERNAL_H
#define TL_FRONTEND_ONNX_EXTERNAL_H

#include "frontend/onnx/model.h"

/* Maps the files that the model's tensors name, and points each tensor's raw data into its file.
 * A model without a path may name none. */
void tl_onnx_map_external_data(tl_onnx_model *model, const char *model_path);

/* Raises if the model's file, or one of those, has changed since it was mapped. */
void tl_onnx_check_files(tl_arena *arena, const tl_onnx_model *model);

/* The file of the model's that holds an address, or NULL. */
tl_mapping *tl_onnx_file_holding(const tl_onnx_model *model, const void *address);

#endif
