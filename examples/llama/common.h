/* What the example's files share. Any failure ends the program with a message. */
#ifndef LLAMA_COMMON_H
#define LLAMA_COMMON_H

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Bytes that need not end with a zero. */
typedef struct text {
    const char *at;
    size_t length;
} text;

/* The arguments of "%.*s". */
#define SHOWN(t) (int)((t).length < 64 ? (t).length : 64), (t).at

static inline text text_of(const char *string)
{
    return (text){string, strlen(string)};
}

static inline int compare_texts(text a, text b)
{
    return a.length == b.length ? memcmp(a.at, b.at, a.length) : a.length < b.length ? -1 : 1;
}

__attribute__((format(printf, 1, 2))) static inline _Noreturn void die(const char *message, ...)
{
    va_list arguments;
    va_start(arguments, message);
    fflush(stdout);
    fputs("llama: ", stderr);
    vfprintf(stderr, message, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _Exit(1);
}

static inline void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count + 1, size);
    if (!memory)
        die("out of memory");
    return memory;
}

#endif
