#include "support/threads.h"

#include <pthread.h>
#include <signal.h>

/* LLVM recurses, and some C libraries give a thread very little stack by default. */
enum { MOST_HELPERS = 63, STACK_BYTES = 8 << 20 };

typedef struct task {
    void (*work)(void *);
    void *state;
} task;

static void *help(void *given)
{
    const task *t = given;
    t->work(t->state);
    return NULL;
}

/* Returns how many have started. They block every signal, since those are the host's. */
static int start_helpers(pthread_t *helpers, int count, task *t)
{
    pthread_attr_t attributes;
    if (count < 1 || pthread_attr_init(&attributes) != 0)
        return 0;
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int started = 0;
    while (started < count && pthread_create(&helpers[started], &attributes, help, t) == 0)
        started++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

static void help_in_pool(void *given, int which)
{
    (void)which;
    help(given);
}

void tl_on_threads(tl_thread_pool pool, int count, void (*work)(void *), void *state)
{
    task t = {work, state};
    if (pool.run && count > 1) {
        pool.run(pool.state, count, help_in_pool, &t);
        return;
    }
    pthread_t helpers[MOST_HELPERS];
    int started = start_helpers(helpers, count > MOST_HELPERS ? MOST_HELPERS : count - 1, &t);
    work(state);
    while (started)
        pthread_join(helpers[--started], NULL);
}
