/* The process's worker threads, which all programs share. */
#ifndef TL_RUNTIME_CPU_POOL_H
#define TL_RUNTIME_CPU_POOL_H

#include "runtime/plan.h"

enum { TL_MAX_THREADS = 1024 };

typedef struct tl_job {
    tl_cpu_kernel *function;
    void *const *arguments;
    const int64_t *symbols;
    int64_t tasks;
    int threads;   /* at most; the caller's included */
    char *scratch; /* thread t has the bytes from t * scratch_bytes on */
    size_t scratch_bytes;
} tl_job;

/* Workers start when a job first needs them, and have ended when the last release returns. */
void tl_pool_retain(void);
void tl_pool_release(void);

/* Runs every task, on the calling thread alone if no worker is to be had. */
void tl_pool_run(const tl_job *job);
/* The same on the host's threads, which needs no tl_pool_retain. */
void tl_host_pool_run(tl_thread_pool pool, const tl_job *job);

#endif
