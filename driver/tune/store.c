#include "driver/tune/store.h"

#include "lowering/schedule/fingerprint.h"
#include "support/file.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define FIRST_LINE "tenlo tuning 2\n"

enum { LONGEST_FILE = 1 << 15 };

static char *path_for(tl_arena *arena, const char *folder, const char *key)
{
    return tl_format(arena, "%s/%s.txt", folder, tl_digest(arena, key));
}

static const char *contents_for(tl_arena *arena, const char *key, const char *record)
{
    return tl_format(arena, FIRST_LINE "%s%schecksum %s\n", key, record, tl_digest(arena, record));
}

const char *tl_store_read(tl_arena *arena, const char *folder, const char *key)
{
    char *contents = tl_alloc(arena, LONGEST_FILE + 1, 1);
    int file = open(path_for(arena, folder, key), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return NULL;
    ssize_t length = read(file, contents, LONGEST_FILE);
    close(file);

    ssize_t frame = (ssize_t)strlen(contents_for(arena, key, ""));
    if (length < frame)
        return NULL;
    const char *record = tl_format(arena, "%.*s", (int)(length - frame),
                                   contents + strlen(FIRST_LINE) + strlen(key));
    return strcmp(contents, contents_for(arena, key, record)) == 0 ? record : NULL;
}

void tl_store_write(tl_arena *arena, const char *folder, const char *key, const char *record)
{
    tl_bytes contents = tl_bytes_of_text(contents_for(arena, key, record));
    tl_file_replace(arena, path_for(arena, folder, key), &TL_PIECES(contents), true);
}
