#include "frontend/onnx/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static tl_status cannot(const char *verb, const char *path, int error)
{
    return tl_fail(TL_ERR_FILE, "cannot %s %s: %s", verb, path, strerror(error));
}

static tl_status parse(const char *path, const uint8_t *bytes, size_t size,
                       const ProtobufCMessageDescriptor *type, const char *what,
                       ProtobufCMessage **message)
{
    static const char lfs[] = "version https://git-lfs";
    if (size >= strlen(lfs) && memcmp(bytes, lfs, strlen(lfs)) == 0)
        return tl_fail(TL_ERR_FILE,
                       "%s is a Git LFS pointer, not %s: fetch the file with `git lfs pull`", path,
                       what);
    errno = 0;
    *message = protobuf_c_message_unpack(type, NULL, size, bytes);
    if (*message)
        return TL_OK;
    if (errno == ENOMEM)
        return tl_fail(TL_ERR_MEMORY, "out of memory while reading %s", path);
    return tl_fail(TL_ERR_FILE, "%s is truncated, or is not %s: its %zu bytes do not parse", path,
                   what, size);
}

/* The file is mapped, so that the parser's copy of the weights is the only one on the heap. */
static tl_status map_and_parse(const char *path, int file, const ProtobufCMessageDescriptor *type,
                               const char *what, ProtobufCMessage **message)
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
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    if (bytes == MAP_FAILED)
        return cannot("read", path, errno);
    tl_status status = parse(path, bytes, size, type, what, message);
    munmap(bytes, size);
    return status;
}

tl_status tl_onnx_read_message(const char *path, const ProtobufCMessageDescriptor *type,
                               const char *what, ProtobufCMessage **message)
{
    *message = NULL;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return cannot("read", path, errno);
    tl_status status = map_and_parse(path, file, type, what, message);
    close(file);
    return status;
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
