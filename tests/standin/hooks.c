/* Linked into every checked kernel. The kernel is compiled as if for TSan and UBSan, which makes
 * the compiler call a function before each access; these take the place of the sanitizers'
 * runtimes. All are hidden, so a host that has the real runtimes neither sees nor replaces them. */
#include "abi.h"

#include <stddef.h>

#define CALLER __builtin_return_address(0)

#define HOOKS(prefix, bytes)                                                                       \
    void prefix##read##bytes(const void *at)                                                       \
    {                                                                                              \
        tl_emu_check_read(at, bytes, CALLER);                                                      \
    }                                                                                              \
    void prefix##write##bytes(const void *at)                                                      \
    {                                                                                              \
        tl_emu_check_write(at, bytes, CALLER);                                                     \
    }

HOOKS(__tsan_, 1)
HOOKS(__tsan_, 2)
HOOKS(__tsan_, 4)
HOOKS(__tsan_, 8)
HOOKS(__tsan_, 16)
HOOKS(__tsan_unaligned_, 2)
HOOKS(__tsan_unaligned_, 4)
HOOKS(__tsan_unaligned_, 8)
HOOKS(__tsan_unaligned_, 16)

void __tsan_init(void)
{
}

void __tsan_read_range(const void *at, size_t bytes)
{
    tl_emu_check_read(at, bytes, CALLER);
}

void __tsan_write_range(const void *at, size_t bytes)
{
    tl_emu_check_write(at, bytes, CALLER);
}

/* Clang copies and clears structs by calling these, from version 15 under TSan's names. */
void *memcpy(void *to, const void *from, size_t bytes)
{
    tl_emu_check_read(from, bytes, CALLER);
    tl_emu_check_write(to, bytes, CALLER);
    for (size_t i = 0; i < bytes; i++)
        ((char *)to)[i] = ((const char *)from)[i];
    return to;
}

void *memset(void *to, int value, size_t bytes)
{
    tl_emu_check_write(to, bytes, CALLER);
    for (size_t i = 0; i < bytes; i++)
        ((char *)to)[i] = (char)value;
    return to;
}

void *__tsan_memcpy(void *, const void *, size_t) __attribute__((alias("memcpy")));
void *__tsan_memset(void *, int, size_t) __attribute__((alias("memset")));

typedef struct type_mismatch {
    const char *file;
    unsigned line, column;
    const void *type;
    unsigned char log_alignment;
} type_mismatch;

void __ubsan_handle_type_mismatch_v1_abort(const type_mismatch *access, const void *at)
{
    tl_emu_misaligned(at, 1U << access->log_alignment, CALLER);
}

void __ubsan_handle_out_of_bounds_abort(void)
{
    tl_emu_bad_index(CALLER);
}
