/* Files that hold one protobuf message. */
#ifndef TL_FRONTEND_ONNX_FILE_H
#define TL_FRONTEND_ONNX_FILE_H

#include <protobuf-c/protobuf-c.h>

#include "support/error.h"

/* `what` names the message for the user. Pass the result to protobuf_c_message_free_unpacked. */
tl_status tl_onnx_read_message(const char *path, const ProtobufCMessageDescriptor *type,
                               const char *what, ProtobufCMessage **message);
tl_status tl_onnx_write_message(const char *path, const ProtobufCMessage *message);

#endif
