/* The file of a saved program, which every later release must read: the header, an image, and then
 * the constants as the setup launches left them. A constant's place counts from the image's end. */
#ifndef TL_RUNTIME_SAVED_FORMAT_H
#define TL_RUNTIME_SAVED_FORMAT_H

#include <stdint.h>

#define TL_SAVED_KIND "tenlo saved "
#define TL_SAVED_MAGIC TL_SAVED_KIND "1\n"

enum {
    TL_SAVED_ALIGNMENT = 64,        /* in the file, of the image's end and of each constant */
    TL_SAVED_BLOCK_BYTES = 64 << 10 /* the checksum takes the file in blocks of this size */
};

/* Little-endian. */
typedef struct tl_saved_header {
    char magic[16];
    uint64_t checksum; /* of all that follows it */
    uint64_t file_bytes, image_bytes;
} tl_saved_header;

#endif
