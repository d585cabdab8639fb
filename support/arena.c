#include "support/arena.h"

#include "support/heap.h"

#include <fenv.h>
#include <setjmp.h>
#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { CHUNK_BYTES = 64 * 1024, ALIGNMENT = alignof(max_align_t) };

/* Under ASan each allocation is a block of its own, so that an overrun shows. */
#if defined(__SANITIZE_ADDRESS__) || defined(FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
enum { MOST_SHARED_BYTES = 0 };
#else
enum { MOST_SHARED_BYTES = CHUNK_BYTES / 4 };
#endif

struct tl_chunk {
    struct tl_chunk *previous;
    max_align_t data[];
};

struct tl_trap {
    jmp_buf landing;
    volatile tl_status status;
};

void tl_arena_free(tl_arena *arena)
{
    while (arena->chunks) {
        struct tl_chunk *chunk = arena->chunks;
        arena->chunks = chunk->previous;
        tl_heap_free(chunk);
    }
    *arena = (tl_arena){0};
}

tl_status tl_protect(tl_arena *arena, void (*work)(void *), void *state)
{
    struct tl_trap trap, *outer = arena->trap;
    trap.status = TL_OK;
    arena->trap = &trap;
    /* The host's rounding, flushing and traps must not reach the constants that we fold. */
    fenv_t host_environment;
    fegetenv(&host_environment);
    fesetenv(FE_DFL_ENV);
    if (!setjmp(trap.landing))
        work(state);
    fesetenv(&host_environment);
    arena->trap = outer;
    return trap.status;
}

static _Noreturn void unwind(tl_arena *arena, tl_status status)
{
    arena->trap->status = status;
    longjmp(arena->trap->landing, 1);
}

void tl_raise(tl_arena *arena, tl_status status, const char *format, ...)
{
    char message[TL_MESSAGE_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    unwind(arena, tl_fail(status, "%s", message));
}

void tl_raise_if(tl_arena *arena, tl_status status)
{
    if (status != TL_OK)
        unwind(arena, status);
}

static char *add_chunk(tl_arena *arena, size_t bytes)
{
    struct tl_chunk *chunk = tl_heap_zeroed(1, sizeof *chunk + bytes);
    if (!chunk)
        unwind(arena, TL_ERR_MEMORY);
    /* A large chunk is a constant, which is written once, or a table, which is read at random. On
     * small pages the first is mostly faults, and the second mostly misses in the TLB. */
    tl_heap_prefer_huge_pages(chunk->data, bytes);
    chunk->previous = arena->chunks;
    arena->chunks = chunk;
    return (char *)chunk->data;
}

void *tl_alloc(tl_arena *arena, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes >> (TL_SIZE_CLASSES - 1))
        tl_raise(arena, TL_ERR_MEMORY, "out of memory: %zu items of %zu bytes", count, size);
    bytes = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (bytes > MOST_SHARED_BYTES)
        return add_chunk(arena, bytes);
    if (!arena->next || bytes > (size_t)(arena->end - arena->next)) {
        arena->next = add_chunk(arena, CHUNK_BYTES);
        arena->end = arena->next + CHUNK_BYTES;
    }
    arena->next += bytes;
    return arena->next - bytes;
}

char *tl_format(tl_arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = tl_alloc(arena, size, 1);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

static int size_class(size_t bytes)
{
    return bytes <= ALIGNMENT ? __builtin_ctz(ALIGNMENT) : 64 - __builtin_clzll(bytes - 1);
}

void *tl_block_take(tl_arena *arena, size_t bytes)
{
    int class = size_class(bytes);
    if (class >= TL_SIZE_CLASSES || !arena->spare[class])
        return tl_alloc(arena, 2, (size_t)1 << (class - 1));
    void **block = arena->spare[class];
    arena->spare[class] = *block;
    return memset(block, 0, bytes);
}

void *tl_block_copy(tl_arena *arena, const void *block, size_t bytes)
{
    return block ? memcpy(tl_block_take(arena, bytes), block, bytes) : NULL;
}

void tl_block_return(tl_arena *arena, void *block, size_t bytes)
{
    if (!block)
        return;
    int class = size_class(bytes);
    *(void **)block = arena->spare[class];
    arena->spare[class] = block;
}
