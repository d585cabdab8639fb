/* Linked into every checked kernel. The kernel is compiled as if for TSan and UBSan, which makes
 * the compiler call a function before each access; these take the place of the sanitizers'
 * runtimes. All are hidden, so a host that has the real runtimes neither sees nor replaces them. */
#include "abi.h"

#include <stddef.h>

#define CALLER __builtin_return_address(0)

#define HOOKS(bytes)                                                                               \
    void __tsan_read##bytes(const void *at)                                                        \
    {                                                                                              \
        tl_emu_check_read(at, bytes, CALLER);                                                      \
    }                                                                                              \
    void __tsan_write##bytes(const void *at)                                                       \
    {                                                                                              \
        tl_emu_check_write(at, bytes, CALLER);                                                     \
    }

HOOKS(1)
HOOKS(2)
HOOKS(4)
HOOKS(8)
HOOKS(16)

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
