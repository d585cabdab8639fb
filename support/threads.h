/* Threads for the compiler's own work. */
#ifndef TL_SUPPORT_THREADS_H
#define TL_SUPPORT_THREADS_H

#include <tenlo/host.h>

/* Calls work(state) on up to `count` threads at once, and waits for all. They are those of the
 * host's pool if it has a `run`, and else the caller's and short-lived ones. Fewer may take part,
 * so each should take from the work that is left. */
void tl_on_threads(tl_thread_pool pool, int count, void (*work)(void *), void *state);

#endif
