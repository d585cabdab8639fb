/* cp.async. A copy arrives only at the wait that covers it, and only for the thread that waits. */
#include "block.h"

#include <string.h>

typedef struct copy {
    int group, bytes;
    size_t offset;
    const void *source; /* NULL for zeros */
} copy;

static tl_emu_queue queues[TL_EMU_MAX_THREADS];

void tl_emu_copy_block(void)
{
    for (int thread = 0; thread < tl_emu_thread_count(); thread++)
        tl_emu_queue_clear(&queues[thread]);
}

void tl_emu_copy_async(void *shared, const void *global, int bytes, int valid)
{
    size_t offset = tl_emu_shared_offset(shared, bytes, bytes, TL_EMU_CALLER);
    tl_emu_check_aligned(global, bytes, TL_EMU_CALLER);
    if (valid)
        tl_emu_check_global_read(global, bytes, TL_EMU_CALLER);
    tl_emu_shared_start_fill(offset, bytes, TL_EMU_CALLER);
    copy started = {0, bytes, offset, valid ? global : NULL};
    tl_emu_queue_add(&queues[tl_emu_running()], &started, sizeof started);
}

void tl_emu_copy_commit(void)
{
    queues[tl_emu_running()].committed++;
}

void tl_emu_copy_wait(int keep)
{
    static const unsigned char zeros[16];
    for (const copy *c; (c = tl_emu_queue_take(&queues[tl_emu_running()], sizeof *c, keep));) {
        memcpy(tl_emu_cluster_memory() + c->offset, c->source ? c->source : zeros, c->bytes);
        tl_emu_shared_end_fill(c->offset, c->bytes, 0);
    }
}
