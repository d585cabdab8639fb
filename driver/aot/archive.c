#include "driver/aot/archive.h"

#include <ar.h>
#include <endian.h>
#include <string.h>

static size_t stored_size(size_t contents)
{
    return sizeof(struct ar_hdr) + contents + contents % 2;
}

static void add_file(tl_arena *arena, tl_pieces *archive, const char *name,
                     const tl_pieces *contents)
{
    size_t size = tl_pieces_size(contents);
    const char *header = tl_format(arena, "%-16s%-12d%-6d%-6d%-8o%-10zu" ARFMAG,
                                   tl_format(arena, "%s/", name), 0, 0, 0, 0644, size);
    TL_ASSERT(arena, strlen(header) == sizeof(struct ar_hdr));
    TL_PUSH(arena, archive, tl_bytes_of_text(header));
    tl_pieces_append(arena, archive, contents);
    TL_PUSH(arena, archive, (tl_bytes){"\n", size % 2});
}

/* The number of symbols, the offset of the member that defines each, and their names. */
static tl_bytes index_of(tl_arena *arena, const tl_member *members, int count)
{
    tl_buffer names = {.arena = arena}, index = names;
    uint32_t symbols = 0;
    for (int i = 0; i < count; i++)
        for (int k = 0; k < members[i].symbols.count; k++, symbols++)
            tl_buffer_add(&names, members[i].symbols.at[k], strlen(members[i].symbols.at[k]) + 1);

    tl_buffer_add(&index, &(uint32_t){htobe32(symbols)}, sizeof(uint32_t));
    size_t offset = SARMAG + stored_size((1 + symbols) * sizeof(uint32_t) + names.count);
    for (int i = 0; i < count; i++) {
        TL_ASSERT(arena, offset <= UINT32_MAX);
        for (int k = 0; k < members[i].symbols.count; k++)
            tl_buffer_add(&index, &(uint32_t){htobe32((uint32_t)offset)}, sizeof(uint32_t));
        offset += stored_size(tl_pieces_size(&members[i].contents));
    }
    tl_buffer_add(&index, names.at, names.count);
    return TL_BYTES_OF(index);
}

tl_pieces tl_archive(tl_arena *arena, const tl_member *members, int count)
{
    tl_pieces archive = {0};
    TL_PUSH(arena, &archive, tl_bytes_of_text(ARMAG));
    add_file(arena, &archive, "", &TL_PIECES(index_of(arena, members, count)));
    for (int i = 0; i < count; i++)
        add_file(arena, &archive, members[i].name, &members[i].contents);
    return archive;
}
