/* Binary data: borrowed, in pieces, or growing in an arena. */
#ifndef TL_SUPPORT_BYTES_H
#define TL_SUPPORT_BYTES_H

#include "support/vec.h"

typedef struct tl_bytes {
    const char *at;
    size_t count;
} tl_bytes;

/* Without its zero byte. */
tl_bytes tl_bytes_of_text(const char *text);

typedef TL_VEC(tl_bytes) tl_pieces;

/* Pieces that cannot grow. */
#define TL_PIECES(...)                                                                             \
    ((tl_pieces){(tl_bytes[]){__VA_ARGS__}, .count = TL_COUNT(((tl_bytes[]){__VA_ARGS__}))})

void tl_pieces_append(tl_arena *arena, tl_pieces *pieces, const tl_pieces *more);
size_t tl_pieces_size(const tl_pieces *pieces);

/* Start one as (tl_buffer){.arena = arena}. */
typedef struct tl_buffer {
    tl_arena *arena;
    char *at;
    size_t count, capacity;
} tl_buffer;

/* Returns the offset at which the data starts. NULL stands for zeros. */
size_t tl_buffer_add(tl_buffer *buffer, const void *data, size_t count);

#define TL_BYTES_OF(buffer) ((tl_bytes){(buffer).at, (buffer).count})

/* Detects damage, and no more. Stored formats hold these, so the function never changes. */
uint64_t tl_checksum(uint64_t so_far, tl_bytes bytes);

#endif
