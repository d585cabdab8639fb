#include "tests/fuzz/harness.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A valid input may ask for any amount, and libFuzzer would call that a fault. */
enum { LARGEST_BLOCK = 64 << 20 };

static tl_arena kept;

static void *allocate(void *state, size_t bytes, size_t alignment)
{
    (void)state;
    return bytes > LARGEST_BLOCK ? NULL : aligned_alloc(alignment, bytes);
}

static void release(void *state, void *memory)
{
    (void)state;
    free(memory);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    DEMAND(tl_set_allocator(&(tl_allocator){allocate, release, NULL}) == TL_OK);
    fuzz_prepare();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_one((tl_bytes){(const char *)data, size});
    return 0;
}

void fuzz_fail(const char *condition)
{
    fprintf(stderr, "FAILED: %s; the last error is: %s\n", condition, tl_last_error());
    abort();
}

bool is_taken(tl_status status)
{
    DEMAND(status != TL_ERR_INTERNAL);
    DEMAND(status == TL_OK || *tl_last_error());
    return status == TL_OK;
}

void write_file(const char *path, tl_bytes contents)
{
    unlink(path); /* to truncate it would wait for the disk */
    int file = open(path, O_WRONLY | O_CREAT, 0600);
    DEMAND(write(file, contents.at, contents.count) == (ssize_t)contents.count);
    close(file);
}

void add_seed(tl_bytes contents)
{
    static int count;
    write_file(tl_format(&kept, "seeds/own%d", count++), contents);
}

tl_bytes read_file(const char *path)
{
    struct stat facts;
    int file = open(path, O_RDONLY);
    DEMAND(fstat(file, &facts) == 0);
    size_t size = (size_t)facts.st_size;
    char *contents = tl_alloc(&kept, size + 1, 1);
    DEMAND(read(file, contents, size) == facts.st_size);
    close(file);
    return (tl_bytes){contents, size};
}

const char *only_file_in(const char *folder)
{
    glob_t found;
    DEMAND(glob(tl_format(&kept, "%s/*", folder), 0, NULL, &found) == 0 && found.gl_pathc == 1);
    const char *path = tl_format(&kept, "%s", found.gl_pathv[0]);
    globfree(&found);
    return path;
}

char *as_text(tl_bytes input)
{
    return strndup(input.at, input.count);
}
