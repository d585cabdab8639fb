/* What a host may supply in place of tenlo's own: a log, an allocator and threads.
 * docs/embedding.md has examples. */
#ifndef TENLO_HOST_H
#define TENLO_HOST_H

#include <tenlo/base.h>

/* A failure is never logged: it is a status. */
typedef enum tl_log_level {
    TL_LOG_WARNING, /* the call goes on, but slower than it might, or in a way that surprises */
    TL_LOG_INFO     /* what was done, such as reading a program from the cache */
} tl_log_level;

/* Gets one line without its newline, valid during the call. It may be called on several threads at
 * once, and must not call tenlo. */
typedef void tl_logger(void *state, tl_log_level level, const char *message);

/* For the whole process, so call it while no other thread is inside tenlo. With NULL, which is the
 * default, messages are dropped. */
TL_API void tl_set_logger(tl_logger *logger, void *state);

/* Both functions may be called on several threads at once. */
typedef struct tl_allocator {
    /* `alignment` is a power of two of at least 16, and `bytes` is a multiple of it, never zero.
     * NULL makes the call that needed the memory return TL_ERR_MEMORY. */
    void *(*allocate)(void *state, size_t bytes, size_t alignment);
    void (*release)(void *state, void *memory); /* never given NULL */
    void *state;
} tl_allocator;

/* For the whole process, so call it while no other thread is inside tenlo. It is refused while
 * anything that tenlo allocated is alive. Copies the structure; NULL restores the C library's.
 * LLVM, NVRTC and the CUDA driver keep to their own allocators. */
TL_API tl_status tl_set_allocator(const tl_allocator *allocator);

/* The host's threads, for tl_options.pool. */
typedef struct tl_thread_pool {
    /* Calls task(data, i) once for each i from 0 to count - 1, and returns when all have returned.
     * They never wait for each other to start, so any order and any number of threads will do. */
    void (*run)(void *state, int count, void (*task)(void *data, int i), void *data);
    void *state;
} tl_thread_pool;

#endif
