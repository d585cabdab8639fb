/* The compile cache: a folder with one file per image. Trouble with it is logged, and is no
 * failure. These raise only if memory runs out, or if the back end's compiler is missing. */
#ifndef TL_DRIVER_CACHE_CACHE_H
#define TL_DRIVER_CACHE_CACHE_H

#include "driver/cache/key.h"
#include "runtime/image.h"

/* Where one compile's image is, or will be. All zero stands for no cache. */
typedef struct tl_cache_entry {
    tl_arena *arena;
    const char *folder, *path;
    size_t limit;
    tl_cache_key key;
} tl_cache_entry;

/* For a pipeline that has its options and target, and has not run. */
tl_cache_entry tl_cache_locate(const tl_pipeline *pipeline);

bool tl_cache_read(const tl_cache_entry *entry, tl_image *image);
void tl_cache_write(const tl_cache_entry *entry, const tl_image *image);

#endif
