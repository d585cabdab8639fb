/* prelude_probe OUT [MODEL]
 *
 * Runs every probe on the GPU, and keeps each output in the folder OUT. MODEL is such a folder from
 * the stand-in, to compare with. Prints a line for each probe, and fails if one does. */
#include "tests/bundle/probes.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SECONDS_EACH = 25 }; /* longer than a barrier waits before it traps */

typedef struct progress {
    int next, failures;
} progress;

static bool transfer(const char *folder, const probe *p, uint32_t *words, bool writes)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s.bin", folder, p->name);
    FILE *file = fopen(path, writes ? "wb" : "rb");
    size_t count = !file    ? 0
                   : writes ? fwrite(words, sizeof *words, PROBE_WORDS, file)
                            : fread(words, sizeof *words, PROBE_WORDS, file);
    if (file && !fclose(file) && count == PROBE_WORDS)
        return true;
    printf("failed: %s: cannot %s %s\n", p->name, writes ? "write" : "read", path);
    return false;
}

static bool matches(const probe *p, const uint32_t *found, const uint32_t *expected)
{
    int count = 0, first = 0;
    for (int i = 0; i < PROBE_WORDS; i++)
        if (found[i] != expected[i] && !count++)
            first = i;
    if (count)
        printf("failed: %s: %d words differ; word %d is %08x, and the model's is %08x\n", p->name,
               count, first, found[first], expected[first]);
    return !count;
}

static bool try_probe(const probe *p, const char *out, const char *model)
{
    static uint32_t found[PROBE_WORDS], expected[PROBE_WORDS];
    if (!run_probe(p, found)) {
        printf("skipped: %s: this GPU lacks its instructions\n", p->name);
        return true;
    }
    if (!transfer(out, p, found, true) ||
        (model && !(transfer(model, p, expected, false) && matches(p, found, expected))))
        return false;
    printf("ok: %s\n", p->name);
    return true;
}

/* A fault ruins a process's use of the GPU, so a new child goes on after each. */
static void try_remaining(progress *shared, const char *out, const char *model)
{
    pid_t child = fork();
    if (!child) {
        for (; shared->next < probe_count; shared->next++) {
            alarm(SECONDS_EACH);
            shared->failures += !try_probe(&probes[shared->next], out, model);
        }
        exit(0);
    }
    int status = 0;
    if (child > 0)
        waitpid(child, &status, 0);
    if (shared->next < probe_count) {
        bool hung = WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM;
        printf("failed: %s: %s\n", probes[shared->next++].name,
               hung ? "it timed out" : "it ended the process");
        shared->failures++;
    }
}

int main(int argc, char **argv)
{
    if (argc != 2 && argc != 3) {
        fputs("usage: prelude_probe OUT [MODEL]\n", stderr);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    mkdir(argv[1], 0777);
    progress *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) {
        perror("prelude_probe");
        return 1;
    }
    while (shared->next < probe_count)
        try_remaining(shared, argv[1], argv[2]);
    return shared->failures != 0;
}
