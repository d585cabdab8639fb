/* A message without its bulk. The parser copies all that it reads, so it is given an outline, in
 * which a tensor's raw_data and an attribute's graph only say where in the file their bytes are. */
#ifndef TL_FRONTEND_ONNX_OUTLINE_H
#define TL_FRONTEND_ONNX_OUTLINE_H

#include <stdbool.h>

#include "frontend/onnx/schema.pb-c.h"

/* Measures the outline, and writes it unless `outline` is NULL. False if the bytes are malformed.
 * It stops early once `fields`, which it counts, is past TL_MOST_ONNX_FIELDS. */
bool tl_onnx_outline(const ProtobufCMessageDescriptor *type, const uint8_t *bytes, size_t size,
                     uint8_t *outline, size_t *outline_size, size_t *fields);

/* For such a field of a message that was parsed from an outline. The bytes may lie at any
 * alignment. */
ProtobufCBinaryData tl_onnx_place(ProtobufCBinaryData field);

#endif
