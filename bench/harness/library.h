/* Loading a vendor's library at run time. What can fail does so with tool_error. */
#ifndef TL_BENCH_HARNESS_LIBRARY_H
#define TL_BENCH_HARNESS_LIBRARY_H

#include <stdbool.h>

/* `function` is the address of a function pointer. A list of these ends with a row of zeros. */
typedef struct bench_symbol {
    const char *name;
    void *function;
} bench_symbol;

/* A pointer to a function that a header declares, and its row. The header may define the name as a
 * macro for a versioned symbol, so both see it after expansion. */
#define BENCH_FIELD(function) __typeof__(function) *(function);
#define BENCH_SYMBOL(table, function) {BENCH_NAME(function), &(table).function},
#define BENCH_NAME(function) #function

/* Finds all the symbols in a library, or in those that it needs. */
bool bench_bind(void *library, const bench_symbol *symbols);

/* Opens `file`, or if that is NULL the first that loads of the NULL-terminated `usual`, and finds
 * all the symbols in it. Returns the handle of dlopen, or NULL. */
void *bench_load(const char *file, const char *const *usual, const bench_symbol *symbols);

#endif
