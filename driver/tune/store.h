/* The winners on disk, one file for each key. No trouble with a file is an error. */
#ifndef TL_DRIVER_TUNE_STORE_H
#define TL_DRIVER_TUNE_STORE_H

#include "support/arena.h"

/* What was last written under a key, or NULL if that is missing or damaged. Both are whole lines.
 */
const char *tl_store_read(tl_arena *arena, const char *folder, const char *key);

/* A reader finds the old record or the new, never a part of one. */
void tl_store_write(tl_arena *arena, const char *folder, const char *key, const char *record);

#endif
