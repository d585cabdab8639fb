#include "support/fork.h"

#include <pthread.h>

/* A fork is the writer, and goes first, or a stream of compiles could put it off for ever. */
#define OPEN_GATE PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP

static pthread_rwlock_t gate = OPEN_GATE;

static void close_gate(void)
{
    pthread_rwlock_wrlock(&gate);
}

/* Unlocking would hand it to waiting threads that the child lacks. */
static void reset_in_child(void)
{
    gate = (pthread_rwlock_t)OPEN_GATE;
}

static void watch_for_forks(void)
{
    pthread_atfork(close_gate, tl_allow_forks, reset_in_child);
}

void tl_hold_forks(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_for_forks);
    pthread_rwlock_rdlock(&gate);
}

void tl_allow_forks(void)
{
    pthread_rwlock_unlock(&gate);
}
