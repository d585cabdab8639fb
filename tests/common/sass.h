/* What ptxas makes of CUDA C. It needs the toolkit, but no GPU. */
#ifndef TESTS_COMMON_SASS_H
#define TESTS_COMMON_SASS_H

typedef struct machine_code {
    char *log;  /* of NVRTC and ptxas */
    char *sass; /* an instruction a line */
} machine_code;

/* Compiles a whole file, and fails the test on a warning, a spill, a stack frame or a C75xx line.
 * Skips the test without a toolkit, or without nvdisasm, which is looked for where scripts/test
 * installs it, in the toolkit and on the PATH. */
machine_code clean_machine_code(const char *source, const char *arch);
/* The same check, without the disassembly. */
void compile_cleanly(const char *source, const char *arch);
void free_machine_code(machine_code *code);

/* The part of that check which needs only the log. */
void expect_clean_log(const char *log, const char *source);

#endif
