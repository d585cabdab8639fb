/* Option structs that start with their own size, so that hosts and library may differ in age. */
#ifndef TL_SUPPORT_OPTIONS_H
#define TL_SUPPORT_OPTIONS_H

#include "support/error.h"

/* Copies the host's struct, which may be NULL, into ours, which is then valid in its turn. Fields
 * that it lacks become zero, and fields that we lack must be zero. `macro` is the initialiser that
 * an error recommends. */
tl_status tl_options_read(void *ours, size_t our_size, const void *given, const char *macro);

#endif
