/* Runs a job on the host's threads. Nothing says when each of them will start, so none has a share
 * of its own: all take bites from the front of what is left. */
#include "runtime/cpu/float_mode.h"
#include "runtime/cpu/pool.h"
#include "support/integer.h"

#include <stdatomic.h>

enum { BITES_PER_THREAD = 2 }; /* of what is left, so bites shrink */

typedef struct shared_job {
    const tl_job *job;
    int threads;
    _Atomic int64_t next; /* task */
} shared_job;

static void take_part(void *data, int self)
{
    shared_job *shared = data;
    const tl_job *job = shared->job;
    uint64_t own_mode = tl_use_default_float_mode();
    for (int64_t first = atomic_load(&shared->next); first < job->tasks;) {
        int64_t bite = tl_div_up(job->tasks - first, (int64_t)shared->threads * BITES_PER_THREAD);
        if (!atomic_compare_exchange_weak(&shared->next, &first, first + bite))
            continue;
        job->function(job->arguments, job->symbols, first, first + bite,
                      job->scratch + (size_t)self * job->scratch_bytes);
        first += bite;
    }
    tl_restore_float_mode(own_mode);
}

void tl_host_pool_run(tl_thread_pool pool, const tl_job *job)
{
    shared_job shared = {job, (int)tl_min64(job->threads, job->tasks), 0};
    pool.run(pool.state, shared.threads, take_part, &shared);
}
