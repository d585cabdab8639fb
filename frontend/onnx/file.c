#include "frontend/onnx/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "frontend/onnx/outline.h"
#include "support/heap.h"

static tl_status cannot(const char *verb, const char *path, int error)
{
    return tl_fail(error == ENOMEM ? TL_ERR_MEMORY : TL_ERR_FILE, "cannot %s %s: %s", verb, path,
                   strerror(error));
}

static void *allocate(void *state, size_t bytes)
{
    (void)state;
    void *memory = tl_heap_alloc(bytes);
    if (!memory)
        errno = ENOMEM;
    return memory;
}

static void release(void *state, void *memory)
{
    (void)state;
    tl_heap_free(memory);
}

#define ALLOCATOR (&(ProtobufCAllocator){allocate, release, NULL})

/* NULL on failure, with errno set if memory ran out. */
static ProtobufCMessage *unpack(const tl_mapping *mapping, const ProtobufCMessageDescriptor *type)
{
    size_t size;
    if (!tl_onnx_outline(type, mapping->bytes, mapping->size, NULL, &size))
        return NULL;
    uint8_t *outline = allocate(NULL, size + 1);
    if (!outline)
        return NULL;
    tl_onnx_outline(type, mapping->bytes, mapping->size, outline, &size);
    tl_mapping_drop(mapping, mapping->bytes, mapping->size);
    ProtobufCMessage *message = protobuf_c_message_unpack(type, ALLOCATOR, size, outline);
    tl_heap_free(outline);
    return message;
}

static tl_status parse(const char *path, const ProtobufCMessageDescriptor *type, const char *what,
                       tl_onnx_file *file)
{
    size_t size = file->mapping->size;
    static const char lfs[] = "version https://git-lfs";
    if (size >= strlen(lfs) && memcmp(file->mapping->bytes, lfs, strlen(lfs)) == 0)
        return tl_fail(TL_ERR_FILE,
                       "%s is a Git LFS pointer, not %s: fetch the file with `git lfs pull`", path,
                       what);
    errno = 0;
    file->message = unpack(file->mapping, type);
    if (file->message)
        return TL_OK;
    if (errno == ENOMEM)
        return tl_fail(TL_ERR_MEMORY, "out of memory while reading %s", path);
    return tl_fail(TL_ERR_FILE, "%s is truncated, or is not %s: its %zu bytes do not parse", path,
                   what, size);
}

static tl_status map(const char *path, int file, const char *what, tl_mapping **mapping)
{
    struct stat facts;
    if (fstat(file, &facts) != 0)
        return cannot("read", path, errno);
    if (!S_ISREG(facts.st_mode))
        return tl_fail(TL_ERR_FILE, "%s is %s, not %s", path,
                       S_ISDIR(facts.st_mode) ? "a folder" : "a pipe or a device", what);
    size_t size = (size_t)facts.st_size;
    if (size == 0)
        return tl_fail(TL_ERR_FILE, "%s is empty, so it is not %s", path, what);
    *mapping = tl_mapping_create(file, size);
    return *mapping ? TL_OK : cannot("read", path, errno);
}

tl_status tl_onnx_open(const char *path, const ProtobufCMessageDescriptor *type, const char *what,
                       tl_onnx_file *file)
{
    *file = (tl_onnx_file){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return cannot("read", path, errno);
    tl_status status = map(path, descriptor, what, &file->mapping);
    close(descriptor);
    if (file->mapping)
        status = parse(path, type, what, file);
    if (status != TL_OK)
        tl_onnx_close(file);
    return status;
}

void tl_onnx_close(tl_onnx_file *file)
{
    protobuf_c_message_free_unpacked(file->message, ALLOCATOR);
    tl_mapping_release(file->mapping);
    *file = (tl_onnx_file){0};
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
        return cannot("write", path, errno);
    protobuf_c_message_pack_to_buffer(message, &buffer.base);
    bool failed = ferror(buffer.file);
    return fclose(buffer.file) != 0 || failed ? cannot("write", path, errno) : TL_OK;
}
