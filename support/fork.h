/* A child inherits the locks that other threads held at the fork, and would wait on them for ever.
 * So fork() waits while any thread is inside a library whose locks we cannot reset. */
#ifndef TL_SUPPORT_FORK_H
#define TL_SUPPORT_FORK_H

/* Any number of threads may be between the two. They do not nest, and nothing between them may
 * raise or wait for another thread to get there. */
void tl_hold_forks(void);
void tl_allow_forks(void);

#endif
