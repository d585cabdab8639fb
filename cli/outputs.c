/* The files that a run leaves in its folder: all of its results or none, and never older ones. */
#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/commands.h"
#include "tool/array.h"

const char *const cli_endings[] = {[CLI_NPY] = "npy", [CLI_PB] = "pb", NULL};

/* ---- Earlier results ---- */

/* STEM_K.npy or STEM_K.pb */
static bool is_numbered(const char *name, const char *stem)
{
    size_t length = strlen(stem);
    if (strncmp(name, stem, length) != 0 || name[length] != '_')
        return false;
    const char *number = name + length + 1, *ending = number + strspn(number, "0123456789");
    return ending > number && (strcmp(ending, ".npy") == 0 || strcmp(ending, ".pb") == 0);
}

static bool is_same_file(const char *path, const struct stat *file)
{
    struct stat facts;
    return stat(path, &facts) == 0 && facts.st_dev == file->st_dev && facts.st_ino == file->st_ino;
}

static bool is_source(const char *path, const cli_sources *sources)
{
    struct stat file;
    if (stat(path, &file) != 0)
        return false;
    bool found = false;
    for (int i = 0; i < sources->named.count; i++) /* a name may hold '=' too */
        for (const char *at = sources->named.at[i]; (at = strchr(at, '='));)
            found |= is_same_file(++at, &file);
    DIR *listing = sources->folder ? opendir(sources->folder) : NULL;
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        char *input = tool_format("%s/%s", sources->folder, entry->d_name);
        found |= is_numbered(entry->d_name, "input") && is_same_file(input, &file);
        free(input);
    }
    if (listing)
        closedir(listing);
    return found;
}

bool cli_remove_outputs(const char *folder, const cli_sources *spared)
{
    DIR *listing = opendir(folder);
    bool ok = true;
    for (const struct dirent *entry; ok && listing && (entry = readdir(listing));) {
        char *path = tool_format("%s/%s", folder, entry->d_name);
        if (is_numbered(entry->d_name, "output") && !is_source(path, spared) && unlink(path) != 0 &&
            errno != EISDIR)
            ok = tool_fail("cannot remove the earlier result %s: %s", path, strerror(errno));
        free(path);
    }
    if (listing)
        closedir(listing);
    return ok;
}

/* ---- Signals, which wait until the drafts are gone ---- */

static const int fatal_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
enum { FATAL_SIGNALS = sizeof fatal_signals / sizeof *fatal_signals };

static volatile sig_atomic_t pending_signal;

static void note_signal(int number)
{
    pending_signal = number;
}

static void defer_signals(struct sigaction *before)
{
    for (int i = 0; i < FATAL_SIGNALS; i++)
        if (sigaction(fatal_signals[i], NULL, &before[i]) == 0 && before[i].sa_handler != SIG_IGN)
            sigaction(fatal_signals[i], &(struct sigaction){.sa_handler = note_signal}, NULL);
}

static void deliver_signals(const struct sigaction *before)
{
    for (int i = 0; i < FATAL_SIGNALS; i++)
        sigaction(fatal_signals[i], &before[i], NULL);
    if (pending_signal)
        raise(pending_signal);
}

/* ---- This run's results ---- */

static bool make_folders(const char *folder)
{
    char *path = tool_format("%s/", folder);
    bool ok = true;
    for (char *slash = strchr(path + 1, '/'); ok && slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        struct stat facts;
        int error = mkdir(path, 0777) == 0 ? 0 : errno;
        if (error && (stat(path, &facts) != 0 || !S_ISDIR(facts.st_mode)))
            ok = tool_fail("cannot create the folder %s: %s", path, strerror(error));
        *slash = '/';
    }
    free(path);
    return ok;
}

typedef struct output_file {
    char *path, *draft;
} output_file;

static bool write_draft(const cli_job *job, int k, const output_file *file, cli_file_format form)
{
    struct stat facts;
    if (stat(file->path, &facts) == 0 && S_ISDIR(facts.st_mode))
        return tool_fail("cannot write %s: it is a folder", file->path);
    if (form == CLI_NPY)
        return tool_npy_write(file->draft, &job->outputs[k]);
    tl_onnx_port port;
    return tool_ok(cli_job_output(job, k, &port)) &&
           tool_ok(tl_onnx_write_tensor(file->draft, port.name, &job->outputs[k]));
}

/* The files get their names only once all are complete, so a failure leaves none behind. */
bool cli_job_write_outputs(const cli_job *job, const char *folder, cli_file_format form)
{
    int count = job->output_count, placed = 0;
    output_file *files = tool_alloc((size_t)count, sizeof *files);
    struct sigaction handlers[FATAL_SIGNALS];
    defer_signals(handlers);
    bool ok = make_folders(folder);
    for (int k = 0; k < count; k++) {
        files[k].path = tool_format("%s/output_%d.%s", folder, k, cli_endings[form]);
        files[k].draft = tool_format("%s/.output_%d.%ld", folder, k, (long)getpid());
        ok = ok && write_draft(job, k, &files[k], form) &&
             (!pending_signal || tool_fail("%s", strsignal(pending_signal)));
    }
    while (ok && placed < count) {
        if (rename(files[placed].draft, files[placed].path) == 0)
            placed++;
        else
            ok = tool_fail("cannot write %s: %s", files[placed].path, strerror(errno));
    }
    for (int k = 0; k < count; k++) {
        if (!ok)
            unlink(k < placed ? files[k].path : files[k].draft);
        free(files[k].path);
        free(files[k].draft);
    }
    free(files);
    deliver_signals(handlers);
    return ok;
}
