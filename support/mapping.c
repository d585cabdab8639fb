#include "support/mapping.h"

#include "support/bytes.h"
#include "support/error.h"
#include "support/heap.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* A read may bring in this much around its address. */
enum { HUGE_PAGE = 2 << 20 };

/* A file's time moves in ticks of milliseconds, or on some file systems of seconds. So one that was
 * just written, and is quick to write again, may keep its time through that. */
static bool may_change_unseen(const struct stat *facts)
{
    enum { LONGEST_TICK_S = 2, QUICK_BYTES = 32 << 20 };
    return facts->st_size <= QUICK_BYTES && facts->st_mtime >= time(NULL) - LONGEST_TICK_S;
}

static uint64_t checksum_of(const tl_mapping *mapping)
{
    uint64_t checksum = tl_checksum(0, (tl_bytes){(const char *)mapping->bytes, mapping->size});
    tl_mapping_drop(mapping, mapping->bytes, mapping->size);
    return checksum;
}

tl_mapping *tl_mapping_create(int file, size_t size, const char *path)
{
    struct stat facts;
    if (fstat(file, &facts) != 0)
        return NULL;
    char absolute[PATH_MAX];
    if (!realpath(path, absolute))
        absolute[0] = '\0';
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    if (bytes == MAP_FAILED)
        return NULL;
    tl_mapping *mapping = tl_heap_alloc(sizeof *mapping + strlen(absolute) + 1);
    if (!mapping) {
        munmap(bytes, size);
        errno = ENOMEM;
        return NULL;
    }
    *mapping = (tl_mapping){bytes, size, .owners = 1, .facts = facts};
    memcpy(mapping->path, absolute, strlen(absolute) + 1);
    mapping->has_checksum = may_change_unseen(&facts);
    if (mapping->has_checksum)
        mapping->checksum = checksum_of(mapping);
    return mapping;
}

static tl_status cannot_read(const char *path)
{
    return tl_fail(errno == ENOMEM ? TL_ERR_MEMORY : TL_ERR_FILE, "cannot read %s: %s", path,
                   strerror(errno));
}

static bool is_lfs_pointer(const tl_mapping *file)
{
    static const char start[] = "version https://git-lfs";
    return file->size >= strlen(start) && memcmp(file->bytes, start, strlen(start)) == 0;
}

static tl_status map(const char *path, int file, const char *what, tl_mapping **mapping)
{
    struct stat facts;
    if (fstat(file, &facts) != 0)
        return cannot_read(path);
    if (!S_ISREG(facts.st_mode))
        return tl_fail(TL_ERR_FILE, "%s is %s, not %s", path,
                       S_ISDIR(facts.st_mode) ? "a folder" : "a pipe or a device", what);
    size_t size = (size_t)facts.st_size;
    if (size == 0)
        return tl_fail(TL_ERR_FILE, "%s is empty, so it is not %s", path, what);
    *mapping = tl_mapping_create(file, size, path);
    if (!*mapping)
        return cannot_read(path);
    if (is_lfs_pointer(*mapping))
        return tl_fail(TL_ERR_FILE,
                       "%s is a Git LFS pointer, not %s: fetch the file with `git lfs pull`", path,
                       what);
    return TL_OK;
}

tl_status tl_mapping_open(const char *path, const char *what, tl_mapping **mapping)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return cannot_read(path);
    tl_status status = map(path, descriptor, what, mapping);
    close(descriptor);
    return status;
}

tl_mapping *tl_mapping_copy(const void *bytes, size_t size)
{
    void *copy = tl_heap_alloc(size);
    tl_mapping *mapping = copy ? tl_heap_alloc(sizeof *mapping + 1) : NULL;
    if (!mapping) {
        tl_heap_free(copy);
        return NULL;
    }
    *mapping = (tl_mapping){memcpy(copy, bytes, size), size, .owners = 1, .is_copy = true};
    mapping->path[0] = '\0';
    return mapping;
}

void tl_mapping_retain(tl_mapping *mapping)
{
    atomic_fetch_add(&mapping->owners, 1);
}

void tl_mapping_release(tl_mapping *mapping)
{
    if (!mapping || atomic_fetch_sub(&mapping->owners, 1) > 1)
        return;
    if (mapping->is_copy)
        tl_heap_free((void *)mapping->bytes);
    else
        munmap((void *)mapping->bytes, mapping->size);
    tl_heap_free(mapping);
}

tl_status tl_mapping_check(const tl_mapping *mapping)
{
    const struct stat *then = &mapping->facts;
    struct stat now;
    if (stat(mapping->path, &now) != 0 || now.st_dev != then->st_dev || now.st_ino != then->st_ino)
        return TL_OK;
    if (now.st_size == then->st_size && now.st_mtim.tv_sec == then->st_mtim.tv_sec &&
        now.st_mtim.tv_nsec == then->st_mtim.tv_nsec &&
        (!mapping->has_checksum || checksum_of(mapping) == mapping->checksum))
        return TL_OK;
    return tl_fail(TL_ERR_FILE, "%s has been written to since it was loaded; load it again",
                   mapping->path);
}

bool tl_mapping_holds(const tl_mapping *mapping, const void *address)
{
    return (uintptr_t)address - (uintptr_t)mapping->bytes < mapping->size;
}

void tl_mapping_drop(const tl_mapping *mapping, const void *at, size_t bytes)
{
    if (mapping->is_copy)
        return;
    size_t offset = (size_t)((const unsigned char *)at - mapping->bytes);
    size_t start = offset - offset % HUGE_PAGE;
    size_t end = (offset + bytes + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
    end = end < mapping->size ? end : mapping->size;
    (void)madvise((void *)(mapping->bytes + start), end - start, MADV_DONTNEED);
}
