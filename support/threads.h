/* Short-lived threads, for the compiler's own work. */
#ifndef TL_SUPPORT_THREADS_H
#define TL_SUPPORT_THREADS_H

/* Calls work(state) on up to `count` threads at once, the caller's among them, and waits for all.
 * Fewer take part if no more can be started, so each should take from the work that is left. */
void tl_on_threads(int count, void (*work)(void *), void *state);

#endif
