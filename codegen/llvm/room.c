#include "codegen/llvm/room.h"

#include <sys/mman.h>

/* glibc maps 128 MiB to find a place for a thread's next heap. The rest is for a stack, and for
 * what LLVM needs whatever its input. */
#define BYTES_PER_THREAD ((size_t)144 << 20)

/* This fails just where malloc would: at a limit on address space or data, or where the system
 * does not overcommit. No page is touched. */
static bool can_map(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return memory != MAP_FAILED && munmap(memory, bytes) == 0;
}

int tl_llvm_find_room(tl_arena *arena, int threads, size_t bytes_each)
{
    size_t share = BYTES_PER_THREAD + bytes_each;
    while (threads > 0 && !can_map((size_t)threads * share))
        threads /= 2;
    if (!threads)
        tl_raise(arena, TL_ERR_MEMORY,
                 "out of memory: LLVM may need %zu MiB more, which the process cannot map",
                 share >> 20);
    return threads;
}
