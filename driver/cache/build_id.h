/* Tells one build of a program or shared library from another. */
#ifndef TL_DRIVER_CACHE_BUILD_ID_H
#define TL_DRIVER_CACHE_BUILD_ID_H

#include "support/arena.h"
#include "support/library.h"

/* For the one that holds a function: the ID that its linker gave it, or else its file's size and
 * times. NULL if neither can be had. */
const char *tl_build_id(tl_arena *arena, tl_function *function);

#endif
