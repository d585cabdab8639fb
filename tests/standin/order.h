/* Which steps of a block happen before which.
 *
 * A stamp names a span of one actor's work, between two hand-offs. Stamps only grow, and a barrier
 * of the whole block starts a new stretch of them: all that is older than the stretch happened
 * before everything in it, so nothing has to be cleared. Within a stretch, each thread has a vector
 * clock. A stamp can also name a set of spans, which is how a byte remembers its readers. */
#ifndef TL_STANDIN_ORDER_H
#define TL_STANDIN_ORDER_H

#include "driver.h"

typedef int32_t tl_emu_stamp;

enum {
    TL_EMU_WARPGROUP = 128,
    TL_EMU_MAX_WARPGROUPS = TL_EMU_MAX_THREADS / TL_EMU_WARPGROUP,
    TL_EMU_MAX_BARRIERS = 64,
    /* The actors: each warpgroup's tensor cores, the TMA loads of each mbarrier, and the threads.
     */
    TL_EMU_FIRST_LOADER = TL_EMU_MAX_WARPGROUPS,
    TL_EMU_FIRST_THREAD = TL_EMU_FIRST_LOADER + TL_EMU_MAX_BARRIERS,
    TL_EMU_MAX_ACTORS = TL_EMU_FIRST_THREAD + TL_EMU_MAX_THREADS
};

/* The latest span of each actor that is known to be over. */
typedef struct tl_emu_clock {
    tl_emu_stamp seen[TL_EMU_MAX_ACTORS];
} tl_emu_clock;

/* Returns whether stamps started again from 1, which leaves the older ones without meaning. */
bool tl_emu_order_block(int thread_count);
void tl_emu_order_barrier(void);

/* The first stamp of this stretch, and a thread's present span. */
tl_emu_stamp tl_emu_order_stretch(void);
tl_emu_stamp tl_emu_order_own(int thread);

/* A new span of an actor that is no thread, and news of such a span for a thread. */
tl_emu_stamp tl_emu_order_span(int actor);
void tl_emu_order_tell(int thread, tl_emu_stamp span);

/* A hand-off: what a thread knows as it releases, another knows once it has acquired. */
void tl_emu_order_release(int thread, tl_emu_clock *to);
void tl_emu_order_acquire(int thread, const tl_emu_clock *from);

tl_emu_stamp tl_emu_order_add(tl_emu_stamp set, tl_emu_stamp span);

/* The actor of a span in the set that need not have ended before the thread's present; or -1. */
int tl_emu_order_rival(int thread, tl_emu_stamp set);

#endif
