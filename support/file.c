#include "support/file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

const char *tl_user_cache_folder(tl_arena *arena, const char *name)
{
    const char *cache = secure_getenv("XDG_CACHE_HOME"), *home = secure_getenv("HOME");
    if (cache && cache[0] == '/')
        return tl_format(arena, "%s/tenlo/%s", cache, name);
    return home && home[0] == '/' ? tl_format(arena, "%s/.cache/tenlo/%s", home, name) : NULL;
}

/* Returns the first failure, which explains the most. */
static int make_folders_for(char *path, mode_t mode)
{
    int error = 0;
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(path, mode) != 0 && errno != EEXIST && !error)
            error = errno;
        *slash = '/';
    }
    return error;
}

static int write_all(int file, tl_bytes bytes)
{
    for (size_t done = 0; done < bytes.count;) {
        ssize_t count = write(file, bytes.at + done, bytes.count - done);
        if (count < 0 && errno != EINTR)
            return errno;
        done += count > 0 ? (size_t)count : 0;
    }
    return 0;
}

static int write_through_draft(char *draft, const char *path, const tl_pieces *contents,
                               bool is_private)
{
    int folder_error = make_folders_for(draft, is_private ? 0700 : 0777);
    int file = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, is_private ? 0600 : 0666);
    if (file < 0)
        return errno == ENOENT && folder_error ? folder_error : errno;

    int error = 0;
    for (int i = 0; i < contents->count && !error; i++)
        error = write_all(file, contents->at[i]);
    if (close(file) != 0 && !error)
        error = errno;
    if (!error && rename(draft, path) != 0)
        error = errno;
    if (error)
        unlink(draft);
    return error;
}

int tl_file_replace(tl_arena *arena, const char *path, const tl_pieces *contents, bool is_private)
{
    /* To write past this limit would end the process. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && tl_pieces_size(contents) > limit.rlim_cur)
        return EFBIG;

    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    long thread = syscall(SYS_gettid); /* the wheel's C library has no gettid */
    char *draft = tl_format(arena, "%s.%ld-%ld", path, thread, now.tv_nsec);

    /* Ctrl-C and its kin wait, so that they leave no draft behind. */
    sigset_t endings, before;
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &endings, &before);
    int error = write_through_draft(draft, path, contents, is_private);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}
