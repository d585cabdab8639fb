/* One ahead-of-time library in a process, and its way from stored image to program. */
#ifndef TL_RUNTIME_AOT_LIBRARY_H
#define TL_RUNTIME_AOT_LIBRARY_H

#include "runtime/aot/contents.h"
#include "runtime/plan.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct tl_aot_library {
    const tl_aot_contents *contents;
    tl_cpu_kernel *const *functions; /* one per kernel, on a CPU */
    pthread_mutex_t lock;            /* held while it loads */
    _Atomic(tl_program *) program;
} tl_aot_library;

/* Does nothing if the library is loaded and `may_be_loaded`. */
tl_status tl_aot_load(tl_aot_library *library, const char *weights_path, int threads,
                      bool may_be_loaded);

#endif
