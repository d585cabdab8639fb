/* Reads generated text. */
#ifndef TESTS_COMMON_PTX_H
#define TESTS_COMMON_PTX_H

int occurrences(const char *text, const char *words);

/* The instructions, such as "ld.global", that move 16 bytes. */
int ptx_wide_accesses(const char *ptx, const char *opcode);

#endif
