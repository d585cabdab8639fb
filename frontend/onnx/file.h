/* Files that hold one protobuf message. */
#ifndef TL_FRONTEND_ONNX_FILE_H
#define TL_FRONTEND_ONNX_FILE_H

#include <protobuf-c/protobuf-c.h>

#include "support/arena.h"
#include "support/mapping.h"

/* `what` and `mapping` are as for tl_mapping_open. The message lies in the arena, and its bulk in
 * the mapping: see frontend/onnx/outline.h. */
ProtobufCMessage *tl_onnx_open(tl_arena *arena, const char *path,
                               const ProtobufCMessageDescriptor *type, const char *what,
                               tl_mapping **mapping);
/* The same for a file that is open, and has that name in a message. */
ProtobufCMessage *tl_onnx_parse(tl_arena *arena, const tl_mapping *file, const char *name,
                                const ProtobufCMessageDescriptor *type, const char *what);
/* A message that lies within such a file. NULL if the bytes are malformed. */
ProtobufCMessage *tl_onnx_unpack(tl_arena *arena, const ProtobufCMessageDescriptor *type,
                                 ProtobufCBinaryData bytes, size_t *total_fields);
/* Adds to a total, as that does, and raises once it is past the limit. */
void tl_onnx_count_fields(tl_arena *arena, size_t *total, size_t more);

tl_status tl_onnx_write_message(const char *path, const ProtobufCMessage *message);

#endif
