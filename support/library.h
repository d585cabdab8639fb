/* Binds the functions of a library that is loaded at run time. */
#ifndef TL_SUPPORT_LIBRARY_H
#define TL_SUPPORT_LIBRARY_H

#include <stddef.h>

/* Any function, to be cast before it is called. */
typedef void tl_function(void);

/* A function, and the offset of its pointer in a struct of them. */
typedef struct tl_import {
    const char *name;
    size_t offset;
} tl_import;

/* A header may define a function's name as a macro for a versioned symbol, while the bare symbol
 * lives on with an older signature. Both of these see the name after expansion. */
#define TL_IMPORT_FIELD(function) __typeof__(function) *(function);
#define TL_IMPORT(table, function) {TL_IMPORT_NAME(function), offsetof(table, function)},
#define TL_IMPORT_NAME(function) #function

/* Fills the struct from a dlopen handle. Returns the name of a missing function, or NULL. */
const char *tl_library_bind(void *library, const tl_import *imports, int count, void *table);

#endif
