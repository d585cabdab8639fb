#include "tests/common/sass.h"

#include "driver/nvrtc.h"
#include "tests/common/hand_plan.h"
#include "tests/common/ptx.h"

#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NO_SUCH_COMMAND = 127 };

typedef struct job {
    tl_arena arena;
    const char *source, *arch;
    tl_nvrtc_result result;
} job;

static void compile(void *state)
{
    job *j = state;
    j->result = tl_nvrtc_compile(&j->arena, j->source, j->arch);
}

/* A cubin ends with one of its two tables of headers. */
static size_t cubin_bytes(const void *cubin)
{
    Elf64_Ehdr header;
    memcpy(&header, cubin, sizeof header);
    size_t sections = header.e_shoff + (size_t)header.e_shnum * header.e_shentsize;
    size_t segments = header.e_phoff + (size_t)header.e_phnum * header.e_phentsize;
    return sections > segments ? sections : segments;
}

/* NULL without nvdisasm. */
static char *disassemble(const void *cubin)
{
    char path[] = "/tmp/tenlo-cubin-XXXXXX", *command, *sass = NULL;
    int file = mkstemp(path);
    assert_int_equal(write(file, cubin, cubin_bytes(cubin)), cubin_bytes(cubin));
    close(file);
    assert_true(asprintf(&command, "PATH='%s':$PATH nvdisasm -c %s", CUDA_TOOLS_PATH, path) > 0);
    FILE *output = popen(command, "r"); // NOLINT(cert-env33-c): the shell searches the path
    assert_non_null(output);
    size_t capacity = 0;
    ssize_t length = getdelim(&sass, &capacity, 0, output);
    int status = pclose(output);
    unlink(path);
    free(command);
    if (WEXITSTATUS(status) == NO_SUCH_COMMAND) {
        free(sass);
        return NULL;
    }
    assert_true(!status && length > 0);
    return sass;
}

void expect_clean_log(const char *log, const char *source)
{
    int kernels = occurrences(source, "__global__");
    int clean = occurrences(log, " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads");
    if (!kernels || clean < kernels || clean != occurrences(log, "bytes stack frame") ||
        strstr(log, "(C75") || strstr(log, "warning"))
        fail_msg("%s", log);
}

static void run_cleanly(job *j)
{
    if (!TENLO_WITH_CUDA) {
        print_message("skipped: this build has no CUDA toolkit\n");
        skip();
    }
    expect_ok(tl_protect(&j->arena, compile, j));
    expect_clean_log(j->result.log, j->source);
}

void compile_cleanly(const char *source, const char *arch)
{
    job j = {.source = source, .arch = arch};
    run_cleanly(&j);
    tl_arena_free(&j.arena);
}

machine_code clean_machine_code(const char *source, const char *arch)
{
    job j = {.source = source, .arch = arch};
    run_cleanly(&j);
    machine_code code = {strdup(j.result.log), disassemble(j.result.cubin)};
    tl_arena_free(&j.arena);
    if (!code.sass) {
        free_machine_code(&code);
        print_message("skipped: there is no nvdisasm, which scripts/test installs\n");
        skip();
    }
    return code;
}

void free_machine_code(machine_code *code)
{
    free(code->log);
    free(code->sass);
    *code = (machine_code){0};
}
