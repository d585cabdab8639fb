#include "frontend/onnx/file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "frontend/onnx/outline.h"
#include "support/heap.h"
#include "support/limits.h"

static tl_status cannot_write(const char *path, int error)
{
    return tl_fail(error == ENOMEM ? TL_ERR_MEMORY : TL_ERR_FILE, "cannot write %s: %s", path,
                   strerror(error));
}

typedef struct parser_memory {
    tl_arena *arena;
    size_t wanted;
    void *block;
    bool ran_out;
} parser_memory;

static void take_block(void *state)
{
    parser_memory *memory = state;
    memory->block = tl_alloc(memory->arena, memory->wanted, 1);
}

/* A failure must not jump over the parser's frames. */
static void *allocate(void *state, size_t bytes)
{
    parser_memory *memory = state;
    memory->wanted = bytes;
    memory->ran_out = memory->ran_out || tl_protect(memory->arena, take_block, memory) != TL_OK;
    return memory->ran_out ? NULL : memory->block;
}

static void leave_to_arena(void *state, void *block)
{
    (void)state, (void)block;
}

void tl_onnx_count_fields(tl_arena *arena, size_t *total, size_t more)
{
    *total += more;
    if (*total > TL_MOST_ONNX_FIELDS)
        tl_raise(arena, TL_ERR_UNSUPPORTED,
                 "its nodes, names and attributes come to more than %d fields, which is the limit",
                 TL_MOST_ONNX_FIELDS);
}

ProtobufCMessage *tl_onnx_unpack(tl_arena *arena, const ProtobufCMessageDescriptor *type,
                                 ProtobufCBinaryData bytes, size_t *total_fields)
{
    size_t size, fields;
    if (!bytes.data || !tl_onnx_outline(type, bytes.data, bytes.len, NULL, &size, &fields))
        return NULL;
    tl_onnx_count_fields(arena, total_fields, fields);
    uint8_t *outline = tl_heap_alloc(size + 1);
    parser_memory memory = {arena, .ran_out = !outline};
    ProtobufCMessage *message = NULL;
    if (outline && tl_onnx_outline(type, bytes.data, bytes.len, outline, &size, &fields))
        message = protobuf_c_message_unpack(
            type, &(ProtobufCAllocator){allocate, leave_to_arena, &memory}, size, outline);
    tl_heap_free(outline);
    tl_raise_if(arena, memory.ran_out ? TL_ERR_MEMORY : TL_OK);
    return message;
}

ProtobufCMessage *tl_onnx_open(tl_arena *arena, const char *path,
                               const ProtobufCMessageDescriptor *type, const char *what,
                               tl_mapping **mapping)
{
    tl_raise_if(arena, tl_mapping_open(path, what, mapping));
    TL_ASSERT(arena, *mapping);
    return tl_onnx_parse(arena, *mapping, path, type, what);
}

ProtobufCMessage *tl_onnx_parse(tl_arena *arena, const tl_mapping *file, const char *name,
                                const ProtobufCMessageDescriptor *type, const char *what)
{
    ProtobufCMessage *message = tl_onnx_unpack(
        arena, type, (ProtobufCBinaryData){file->size, (uint8_t *)file->bytes}, &(size_t){0});
    tl_mapping_drop(file, file->bytes, file->size);
    if (!message)
        tl_raise(arena, TL_ERR_FILE, "%s is truncated, or is not %s: its %zu bytes do not parse",
                 name, what, file->size);
    return message;
}

typedef struct file_buffer {
    ProtobufCBuffer base;
    FILE *file;
} file_buffer;

static void append(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes)
{
    if (size)
        fwrite(bytes, 1, size, ((file_buffer *)buffer)->file);
}

tl_status tl_onnx_write_message(const char *path, const ProtobufCMessage *message)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    if (size > INT32_MAX)
        return tl_fail(TL_ERR_UNSUPPORTED,
                       "cannot write %s: %zu bytes are past protobuf's limit of 2 GiB", path, size);
    file_buffer buffer = {{append}, fopen(path, "wbe")};
    if (!buffer.file)
        return cannot_write(path, errno);
    protobuf_c_message_pack_to_buffer(message, &buffer.base);
    bool failed = ferror(buffer.file);
    return fclose(buffer.file) != 0 || failed ? cannot_write(path, errno) : TL_OK;
}
