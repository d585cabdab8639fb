/* What the models of instructions share. All of it is called on a thread of the running block, and
 * `caller` is a return address in the kernel. The blocks of a cluster run as one: threads are
 * numbered on through them all, and so are the offsets in their shared memory. */
#ifndef TL_STANDIN_BLOCK_H
#define TL_STANDIN_BLOCK_H

#include "grid.h"
#include "order.h"

#define TL_EMU_CALLER __builtin_return_address(0)

/* The address of a block's shared memory, in its own space. What comes before is the system's. */
enum { TL_EMU_SHARED_BASE = 1024 };

/* XORs the number of a 16-byte chunk in a span of 32, 64 or 128 bytes with that of its 128-byte
 * row. A span of 16 changes nothing. */
static inline size_t tl_emu_swizzle(size_t offset, unsigned span)
{
    return offset ^ (offset >> 3 & (span - 16));
}

/* ---- grid.c ---- */

const tl_emu_grid *tl_emu_the_grid(void);
int tl_emu_running(void);
int tl_emu_thread_count(void);
/* The running thread's block within its cluster, and where a block's shared memory starts. */
int tl_emu_cluster_rank(void);
size_t tl_emu_shared_origin(int block);
unsigned char *tl_emu_cluster_memory(void);
/* Traps unless a block is in this cluster, and has a thread left. */
void tl_emu_need_block(int block, const void *caller);

/* Ends the launch with a report. Without a caller, that quotes the line of the last wait. */
_Noreturn void tl_emu_trap(CUresult error, const void *caller, const char *format, ...)
    TL_EMU_PRINTF(3);

/* A trap for a broken rule of synchronisation. Once a self-test has given up a wait, the rest of
 * its launch breaks them all, and this returns. */
void tl_emu_misuse(const void *caller, const char *format, ...) TL_EMU_PRINTF(2);
void tl_emu_give_up(void);
bool tl_emu_gave_up(void);

/* The hardware faults that TENLO_STANDIN_FAULT can plant. */
typedef enum tl_emu_defect { TL_EMU_BAD_MMA, TL_EMU_BAD_WGMMA, TL_EMU_BAD_BARRIER } tl_emu_defect;
bool tl_emu_has_defect(tl_emu_defect defect);

/* Doubles an array, or traps. */
void *tl_emu_grow(void *items, int *capacity, size_t item_bytes);

/* Sleeps at a place, which is any address, until that is woken. Returns true if instead no thread
 * could run, and tl_emu_barrier_to_rouse named the place. `what` is, say, "a shuffle". */
bool tl_emu_sleep(const void *place, const char *what, int line);
void tl_emu_wake(const void *place);

typedef enum tl_emu_team {
    TL_EMU_BY_WARP,
    TL_EMU_BY_WARPGROUP,
    TL_EMU_BY_BLOCK,
    TL_EMU_BY_CLUSTER
} tl_emu_team;

/* The threads that have met, and what each of them brought. */
typedef struct tl_emu_party {
    int first, count;
    void *const *operands;
} tl_emu_party;

/* Waits for the thread's whole team to reach the same instruction. The last to arrive calls `act`,
 * if there is one, which does the work of them all. */
void tl_emu_meet(tl_emu_team team, const char *what, int line, void *operands,
                 void (*act)(tl_emu_party party));

/* ---- queue.c: asynchronous work, in groups that are committed and then waited for ---- */

typedef struct tl_emu_queue {
    unsigned char *items; /* each starts with an int, the number of its group */
    int first, end, capacity, committed;
} tl_emu_queue;

void tl_emu_queue_clear(tl_emu_queue *queue);
void tl_emu_queue_add(tl_emu_queue *queue, const void *item, size_t bytes);
/* Removes the oldest item, unless it is uncommitted or in one of the last `keep` groups. */
void *tl_emu_queue_take(tl_emu_queue *queue, size_t bytes, int keep);

/* ---- check.c: bounds, and races in global memory ---- */

void tl_emu_check_launch(const tl_emu_grid *grid);
void tl_emu_check_block(void);
void tl_emu_check_thread(int thread, const unsigned char *stack);
void tl_emu_check_end(void);

/* Lets the kernel use a buffer that it reaches through a tensor map. */
void tl_emu_check_grant(const tl_emu_buffer *buffer);

/* Traps if the kernel before this one may still be running. */
void tl_emu_check_earlier_ended(const void *caller);

void tl_emu_check_aligned(const void *at, unsigned alignment, const void *caller);
/* Traps unless the bytes are in shared memory, and returns their offset there. */
size_t tl_emu_shared_offset(const void *at, size_t bytes, unsigned alignment, const void *caller);
/* Checks a read that must be of global memory. */
void tl_emu_check_global_read(const void *at, size_t bytes, const void *caller);

/* ---- check_shared.c: races in shared memory ---- */

void tl_emu_shared_block(void);
void tl_emu_shared_thread(int thread);

void tl_emu_shared_read(size_t offset, size_t bytes, const void *caller);
void tl_emu_shared_write(size_t offset, size_t bytes, const void *caller);
/* Checks a read, but leaves no trace of it. */
void tl_emu_shared_peek(size_t offset, size_t bytes, const void *caller);

/* A copy into shared memory, which fills it with NaN until it ends. One by TMA gives its span. */
void tl_emu_shared_start_fill(size_t offset, size_t bytes, const void *caller);
void tl_emu_shared_end_fill(size_t offset, size_t bytes, tl_emu_stamp tma_span);

/* A use by wgmma or TMA for `count` threads, which needs ordinary stores to have been fenced. */
void tl_emu_shared_check_fenced(size_t offset, size_t bytes, int first, int count,
                                const void *caller);
/* Such a use that reads for a while, in whole chunks of 16 bytes. */
void tl_emu_shared_start_read(size_t offset, size_t bytes, int first, int count,
                              const void *caller);
void tl_emu_shared_end_read(size_t offset, size_t bytes, tl_emu_stamp span);

/* ---- mbarrier.c ---- */

typedef struct tl_emu_mbarrier tl_emu_mbarrier;

/* Counts a load that is to complete on the mbarrier that a block has at the given address. */
tl_emu_mbarrier *tl_emu_barrier_add_load(void *at, int block, const void *caller);
/* Counts that load's bytes, and returns the span in which they were written. */
tl_emu_stamp tl_emu_barrier_end_load(tl_emu_mbarrier *barrier, size_t bytes);

/* For when no thread can run: a place whose sleeper can make something happen, or NULL. */
const void *tl_emu_barrier_to_rouse(void);

/* ---- tma.c ---- */

/* Completes the oldest load on the mbarrier. */
void tl_emu_tma_deliver(const tl_emu_mbarrier *barrier);

/* ---- matrix.c ---- */

/* The value of each of the 65536 bit patterns of a 16-bit format. */
const float *tl_emu_values_of(tl_emu_matrix_format format);

static inline bool tl_emu_has_bytes(tl_emu_matrix_format format)
{
    return format >= TL_EMU_MATRIX_S8_S8;
}

/* The value of a byte of A (side 0) or B, and a sum of such products added to an accumulator's
 * bits. */
float tl_emu_byte_value(tl_emu_matrix_format format, int side, unsigned byte);
void tl_emu_accumulate(tl_emu_matrix_format format, float *accumulator, float sum);

/* ---- Each unit starts a block afresh, and some check what a thread leaves as it ends ---- */

void tl_emu_sync_block(void);
void tl_emu_barrier_block(void);
void tl_emu_copy_block(void);
void tl_emu_tma_block(void);
void tl_emu_wgmma_block(void);

void tl_emu_tma_exit(bool is_last);
void tl_emu_wgmma_exit(void);

#endif
