/* Writing files that other processes may be reading. */
#ifndef TL_SUPPORT_FILE_H
#define TL_SUPPORT_FILE_H

#include "support/bytes.h"

/* tenlo/NAME in the user's cache folder, or NULL if the environment names none. */
const char *tl_user_cache_folder(tl_arena *arena, const char *name);

/* Replaces a file at one stroke, by way of a draft whose name starts with the file's. Makes the
 * folders on the way. What it creates is for the owner alone if `is_private`. Returns 0 or an errno
 * value, and then the file is as it was. */
int tl_file_replace(tl_arena *arena, const char *path, const tl_pieces *contents, bool is_private);

#endif
