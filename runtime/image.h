/* A compiled program that is tied to no process, and its stored form. The compile cache,
 * ahead-of-time libraries and saved programs all hold these. */
#ifndef TL_RUNTIME_IMAGE_H
#define TL_RUNTIME_IMAGE_H

#include "runtime/plan.h"
#include "support/bytes.h"

typedef struct tl_image {
    tl_plan plan;   /* without its threads, its pool, its code and its kernels' functions */
    tl_pieces code; /* object files, or one cubin */
    /* To store or when read, one per constant. Weights are large, so their data may be kept
     * elsewhere, and this notes where. Zero has the data stored with the image. */
    uint64_t *places;
    struct tl_image *stages; /* in place of the plan's, if it has any */
} tl_image;

/* Both raise, and their results live in the arena. Stored bytes need no alignment. A constant that
 * has a place is read with NULL as its data. Reading trusts the numbers that it finds, so bytes
 * from a file must pass a checksum first. */
tl_bytes tl_image_write(tl_arena *arena, const tl_image *image);
tl_image tl_image_read(tl_arena *arena, tl_bytes stored);

#endif
