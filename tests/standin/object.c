/* Compiles CUDA C with the host's C++ compiler, through a cache that processes share. */
#include "object.h"

#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const char shim[] = TL_EMU_SOURCES "/shim.h";

typedef struct command {
    const char *words[48];
    int count;
} command;

#define ADD(c, ...) add_words(c, (const char *[]){__VA_ARGS__, NULL})

static void add_words(command *c, const char *const *words)
{
    while (*words)
        c->words[c->count++] = *words++;
}

/* Whether the command succeeded. Its standard output goes to the given descriptor. */
static bool run(const command *c, int output)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    pid_t child;
    int error = posix_spawnp(&child, c->words[0], &actions, NULL, (char **)c->words, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error)
        return false;
    int status = -1;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return status == 0;
}

/* All of the compiler's command but the files. */
static command compiler(bool checked)
{
    command c = {0};
    ADD(&c, TL_EMU_CXX, "-std=c++17", "-DTL_STANDIN", "-include", shim);
    ADD(&c, "-O1", "-g1", "-w", "-pipe", "-ffp-contract=off", "-fno-strict-aliasing");
    ADD(&c, "-fno-math-errno", "-fno-exceptions", "-fno-asynchronous-unwind-tables", "-fno-plt");
    ADD(&c, "-fPIC", "-fvisibility=hidden", "-shared", "-nostdlib", "-Wl,--no-as-needed");
    if (__builtin_cpu_supports("fma"))
        ADD(&c, "-mfma");
    if (checked)
        ADD(&c, "-fsanitize=thread,alignment,bounds", "-fno-sanitize-recover=all",
            "--param=tsan-instrument-func-entry-exit=0");
    return c;
}

/* ---- The cache's key: FNV-1a of all that shapes the object ---- */

static uint64_t hash_bytes(uint64_t hash, const char *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        hash = (hash ^ (unsigned char)bytes[i]) * 0x100000001b3;
    return hash;
}

static uint64_t hash_file(uint64_t hash, const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return hash;
    char chunk[4096];
    for (size_t count; (count = fread(chunk, 1, sizeof chunk, file));)
        hash = hash_bytes(hash, chunk, count);
    fclose(file);
    return hash;
}

static uint64_t cache_key(const command *c, const char *text)
{
    uint64_t hash = hash_bytes(0xcbf29ce484222325, text, strlen(text));
    for (int i = 0; i < c->count; i++)
        hash = hash_bytes(hash, c->words[i], strlen(c->words[i]) + 1);
    hash = hash_file(hash, shim);
    hash = hash_file(hash, TL_EMU_SOURCES "/abi.h");
    hash = hash_file(hash, TL_EMU_SOURCES "/twins.h");
    return hash_file(hash, TL_EMU_HOOKS);
}

/* ---- Building ---- */

/* The source, and after it the table of its kernels. NULL if memory ran out. */
static char *with_table(const char *source)
{
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    if (!out)
        return NULL;
    fprintf(out, "%s\nTL_EMU_API constexpr tl_emu_kernel tl_emu_kernels[] = {\n", source);
    for (const char *at = source; (at = strstr(at, "__global__")); at++) {
        char name[256], bound[32] = "1024", parenthesis[2];
        int skipped = 0;
        sscanf(at, "__global__ void %n__launch_bounds__ ( %31[0-9]%n", &skipped, bound, &skipped);
        const char *rest = at + skipped;
        if (skipped && strchr(",) ", *rest))
            rest = strchr(rest, ')') + 1;
        int clustered = 0;
        sscanf(rest, " TL_CLUSTER %n", &clustered);
        if (skipped && sscanf(rest + clustered, " %255[A-Za-z0-9_] %1[(]", name, parenthesis) == 2)
            fprintf(out, "    tl_emu_entry<%s>::row(\"%s\", %s, %d),\n", name, name, bound,
                    clustered ? TL_EMU_MAX_CLUSTER : 1);
    }
    fputs("    {}};\n", out);
    fclose(out);
    return text;
}

/* Each file appears whole, by a rename, so another process can build the same one meanwhile. */
static bool publish_source(const char *text, const char *path)
{
    char draft[] = TL_EMU_CACHE "/draft-XXXXXX";
    int descriptor = mkstemp(draft);
    if (descriptor < 0)
        return false;
    bool done = dprintf(descriptor, "%s", text) >= 0;
    done = !close(descriptor) && done && !rename(draft, path);
    if (!done)
        unlink(draft);
    return done;
}

static bool publish_library(command c, const tl_emu_object *object, const char *path)
{
    char draft[] = TL_EMU_CACHE "/draft-XXXXXX";
    int descriptor = mkstemp(draft);
    if (descriptor < 0)
        return false;
    close(descriptor);
    ADD(&c, "-o", draft, "-x", "c++", object->source_path, "-x", "none", TL_EMU_DRIVER);
    if (object->checked)
        ADD(&c, TL_EMU_HOOKS);
    bool done = run(&c, STDERR_FILENO) && !rename(draft, path);
    if (!done)
        unlink(draft);
    return done;
}

CUresult tl_emu_object_open(tl_emu_object *object, const char *source)
{
    char *text = with_table(source);
    if (!text)
        return CUDA_ERROR_OUT_OF_MEMORY;
    object->checked = !tl_emu_switch("TENLO_STANDIN_CHECKS", "off");
    command c = compiler(object->checked);
    uint64_t key = cache_key(&c, text);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%016" PRIx64 ".so", TL_EMU_CACHE, key);
    snprintf(object->source_path, sizeof object->source_path, "%s/%016" PRIx64 ".cu", TL_EMU_CACHE,
             key);

    mkdir(TL_EMU_CACHE, 0777);
    bool built = !access(path, R_OK) ||
                 (publish_source(text, object->source_path) && publish_library(c, object, path));
    free(text);
    if (!built)
        return tl_emu_report(CUDA_ERROR_INVALID_IMAGE, "cannot compile %s with %s",
                             object->source_path, TL_EMU_CXX);
    object->library = dlopen(path, RTLD_NOW);
    if (!object->library)
        return tl_emu_report(CUDA_ERROR_INVALID_IMAGE, "%s", dlerror());
    object->kernels = dlsym(object->library, "tl_emu_kernels");
    return CUDA_SUCCESS;
}

void tl_emu_object_close(tl_emu_object *object)
{
    dlclose(object->library);
}

/* ---- Source lines ---- */

int tl_emu_object_line(const tl_emu_object *object, const void *instruction)
{
    Dl_info library;
    FILE *frames = dladdr(instruction, &library) ? tmpfile() : NULL;
    if (!frames)
        return 0;
    char offset[32], frame[PATH_MAX + 64];
    snprintf(offset, sizeof offset, "%tx", (const char *)instruction - (char *)library.dli_fbase);
    command c = {0};
    ADD(&c, "addr2line", "--inlines", "-e", library.dli_fname, offset);
    int line = 0;
    size_t length = strlen(object->source_path);
    if (run(&c, fileno(frames)) && !fseek(frames, 0, SEEK_SET))
        while (fgets(frame, sizeof frame, frames))
            if (!strncmp(frame, object->source_path, length))
                line = (int)strtol(frame + length + 1, NULL, 10);
    fclose(frames);
    return line;
}

void tl_emu_object_quote(const tl_emu_object *object, int line)
{
    FILE *file = line > 0 ? fopen(object->source_path, "re") : NULL;
    if (!file) {
        fprintf(stderr, "  in %s\n", object->source_path);
        return;
    }
    char *text = NULL;
    size_t capacity = 0;
    for (int number = 1; number <= line && getline(&text, &capacity, file) > 0; number++)
        if (number == line)
            fprintf(stderr, "  %s:%d: %s", object->source_path, line, text + strspn(text, " "));
    free(text);
    fclose(file);
}
