/* Memory that is freed all at once, and the way out when it runs short.
 *
 * Compiler code allocates only from an arena, so it can be abandoned at any point without a leak.
 * A failure therefore jumps to the innermost tl_protect, and the code between checks nothing. Every
 * entry from the host sets its own tl_protect, so a jump never crosses a frame of the host's or of
 * another library's. */
#ifndef TL_SUPPORT_ARENA_H
#define TL_SUPPORT_ARENA_H

#include "support/error.h"

enum { TL_SIZE_CLASSES = 48 };

/* All zero is an empty arena. */
typedef struct tl_arena {
    struct tl_chunk *chunks;
    char *next, *end;
    void *spare[TL_SIZE_CLASSES]; /* returned blocks, by log2 of their size */
    struct tl_trap *trap;
} tl_arena;

void tl_arena_free(tl_arena *arena);

/* Runs work(state). It gets the default floating-point environment. Returns TL_OK, or the status
 * that it raised, with tl_last_error set. */
tl_status tl_protect(tl_arena *arena, void (*work)(void *), void *state);

_Noreturn void tl_raise(tl_arena *arena, tl_status status, const char *format, ...) TL_PRINTF(3);

/* Raises a status other than TL_OK, keeping the message that came with it. */
void tl_raise_if(tl_arena *arena, tl_status status);

/* For our own bugs. */
#define TL_ASSERT(arena, condition)                                                                \
    ((condition) ? (void)0                                                                         \
                 : tl_raise(arena, TL_ERR_INTERNAL, "internal error in %s: expected %s", __func__, \
                            #condition))

/* Zeroed, and aligned for any scalar. */
void *tl_alloc(tl_arena *arena, size_t count, size_t size);
#define TL_NEW(arena, type, count) ((type *)tl_alloc(arena, count, sizeof(type)))

char *tl_format(tl_arena *arena, const char *format, ...) TL_PRINTF(2);

/* Zeroed blocks that containers hand back as they grow, to be used again. */
void *tl_block_take(tl_arena *arena, size_t bytes);
void *tl_block_copy(tl_arena *arena, const void *block, size_t bytes); /* NULL gives NULL */
void tl_block_return(tl_arena *arena, void *block, size_t bytes);

#endif
