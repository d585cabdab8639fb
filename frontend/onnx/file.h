/* Files that hold one protobuf message. */
#ifndef TL_FRONTEND_ONNX_FILE_H
#define TL_FRONTEND_ONNX_FILE_H

#include <protobuf-c/protobuf-c.h>

#include "support/error.h"
#include "support/mapping.h"

/* The raw data of the message's tensors stays in the mapping: see frontend/onnx/outline.h. */
typedef struct tl_onnx_file {
    ProtobufCMessage *message;
    tl_mapping *mapping;
} tl_onnx_file;

/* `what` names the message for the user. After a failure there is nothing to close. */
tl_status tl_onnx_open(const char *path, const ProtobufCMessageDescriptor *type, const char *what,
                       tl_onnx_file *file);
void tl_onnx_close(tl_onnx_file *file);

tl_status tl_onnx_write_message(const char *path, const ProtobufCMessage *message);

#endif
