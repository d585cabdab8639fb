#include "support/bytes.h"

#include <string.h>

tl_bytes tl_bytes_of_text(const char *text)
{
    return (tl_bytes){text, strlen(text)};
}

void tl_pieces_append(tl_arena *arena, tl_pieces *pieces, const tl_pieces *more)
{
    for (int i = 0; i < more->count; i++)
        TL_PUSH(arena, pieces, more->at[i]);
}

size_t tl_pieces_size(const tl_pieces *pieces)
{
    size_t size = 0;
    for (int i = 0; i < pieces->count; i++)
        size += pieces->at[i].count;
    return size;
}

size_t tl_buffer_add(tl_buffer *buffer, const void *data, size_t count)
{
    size_t offset = buffer->count;
    if (count > buffer->capacity - offset) {
        buffer->capacity = 2 * offset + count;
        char *larger = tl_alloc(buffer->arena, buffer->capacity, 1);
        buffer->at = offset ? memcpy(larger, buffer->at, offset) : larger;
    }
    if (data && count)
        memcpy(buffer->at + offset, data, count);
    buffer->count += count;
    return offset;
}

/* One to one in each argument, so a change to a single word always shows. */
static uint64_t mix(uint64_t sum, uint64_t word)
{
    sum = (sum ^ word) * 0x9E3779B97F4A7C15u;
    return sum ^ sum >> 32;
}

uint64_t tl_checksum(uint64_t so_far, tl_bytes bytes)
{
    uint64_t sum = mix(so_far, bytes.count), word;
    size_t at = 0;
    for (; bytes.count - at >= sizeof word; at += sizeof word) {
        memcpy(&word, bytes.at + at, sizeof word);
        sum = mix(sum, word);
    }
    for (; at < bytes.count; at++)
        sum = mix(sum, (unsigned char)bytes.at[at]);
    return sum;
}
