#include "driver/tune_store.h"

#include "lowering/schedule/fingerprint.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FIRST_LINE "tenlo tuning 2\n"

enum { LONGEST_FILE = 1 << 15 };

const char *tl_store_default_folder(tl_arena *arena)
{
    const char *cache = secure_getenv("XDG_CACHE_HOME"), *home = secure_getenv("HOME");
    if (cache && cache[0] == '/')
        return tl_format(arena, "%s/tenlo/tuning", cache);
    return home && home[0] == '/' ? tl_format(arena, "%s/.cache/tenlo/tuning", home) : NULL;
}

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

static void make_folders_for(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

void tl_store_write(tl_arena *arena, const char *folder, const char *key, const char *record)
{
    const char *contents = contents_for(arena, key, record);
    char *path = path_for(arena, folder, key), *draft = tl_format(arena, "%s.XXXXXX", path);
    make_folders_for(path);
    int file = mkostemp(draft, O_CLOEXEC);
    if (file < 0)
        return;
    bool is_whole = write(file, contents, strlen(contents)) == (ssize_t)strlen(contents);
    if (close(file) != 0 || !is_whole || rename(draft, path) != 0)
        unlink(draft);
}
