/* TMA. A load arrives only when no thread can run and one waits for it, and a store happens at the
 * wait that covers it. */
#include "block.h"
#include "tensor_map.h"

#include <string.h>

enum { CHUNK = 16, BOX_ALIGNMENT = 128, SWIZZLE_ROWS = 8 };

typedef struct transfer {
    tl_emu_tensor_map map;
    int start[TL_EMU_MAX_RANK];
    size_t offset, bytes; /* of the box in shared memory */
    tl_emu_mbarrier *barrier;
    const void *caller;
} transfer;

static struct {
    transfer *at;
    int count, capacity;
} loads;

typedef struct store {
    int group;
    transfer transfer;
} store;

static tl_emu_queue stores[TL_EMU_MAX_THREADS];

void tl_emu_tma_block(void)
{
    loads.count = 0;
    for (int thread = 0; thread < tl_emu_thread_count(); thread++)
        tl_emu_queue_clear(&stores[thread]);
}

/* All of the tensor must be in one buffer, whichever part this box touches. */
static void check_tensor(const tl_emu_tensor_map *map, const void *caller)
{
    double extent = map->element_bytes;
    for (int i = 0; i < map->rank; i++)
        extent += (double)(map->sizes[i] - 1) * (double)map->strides[i];
    if (extent > 0x1p50 || !tl_emu_resolve(map->address, (size_t)extent))
        tl_emu_trap(CUDA_ERROR_ILLEGAL_ADDRESS, caller,
                    "out of bounds: no device buffer holds the %.0f bytes of its tensor map",
                    extent);
    tl_emu_check_grant(tl_emu_find_buffer(map->address));
}

static transfer describe(const void *map, const void *shared, int rank, const int *start,
                         const void *caller)
{
    transfer t = {.caller = caller};
    memcpy(&t.map, map, sizeof t.map);
    if (t.map.tag != TL_EMU_MAP_TAG || t.map.rank != rank)
        tl_emu_trap(CUDA_ERROR_LAUNCH_FAILED, caller, "it has no encoded tensor map of rank %d",
                    rank);
    check_tensor(&t.map, caller);
    tl_emu_check_earlier_ended(caller);
    if (start[0] % (CHUNK / t.map.element_bytes))
        tl_emu_trap(
            CUDA_ERROR_MISALIGNED_ADDRESS, caller,
            "misaligned: its box starts at element %d of a row, not at a multiple of 16 bytes",
            start[0]);
    t.bytes = t.map.element_bytes;
    for (int i = 0; i < rank; i++) {
        t.start[i] = start[i];
        t.bytes *= t.map.box[i];
    }
    unsigned pattern = SWIZZLE_ROWS * t.map.span;
    t.offset = tl_emu_shared_offset(shared, t.bytes,
                                    pattern > BOX_ALIGNMENT ? pattern : BOX_ALIGNMENT, caller);
    return t;
}

/* Finds the chunk that starts `position` bytes into the box. Returns how many of its bytes are
 * inside the tensor, and sets their offset there. */
static size_t locate(const transfer *t, size_t position, uint64_t *offset)
{
    const tl_emu_tensor_map *map = &t->map;
    size_t index = position / map->element_bytes, inside = CHUNK;
    *offset = 0;
    for (int i = 0; i < map->rank; index /= map->box[i++]) {
        uint64_t at = t->start[i] + (int64_t)(index % map->box[i]);
        if (at >= map->sizes[i])
            return 0;
        if (!i && (map->sizes[0] - at) * map->element_bytes < CHUNK)
            inside = (map->sizes[0] - at) * map->element_bytes;
        *offset += at * map->strides[i];
    }
    return inside;
}

static void move_box(const transfer *t, bool is_store)
{
    unsigned char *tensor = tl_emu_resolve(t->map.address, 0);
    for (size_t position = 0; position < t->bytes; position += CHUNK) {
        unsigned char *chunk =
            tl_emu_cluster_memory() + tl_emu_swizzle(t->offset + position, t->map.span);
        uint64_t offset;
        size_t inside = locate(t, position, &offset);
        if (!is_store)
            memset(chunk, 0, CHUNK);
        if (!inside)
            continue;
        (is_store ? tl_emu_check_write : tl_emu_check_read)(tensor + offset, inside, t->caller);
        memcpy(is_store ? tensor + offset : chunk, is_store ? chunk : tensor + offset, inside);
    }
}

static void start_load(transfer t, void *barrier, int block)
{
    t.barrier = tl_emu_barrier_add_load(barrier, block, t.caller);
    t.offset += tl_emu_shared_origin(block) - tl_emu_shared_origin(tl_emu_cluster_rank());
    tl_emu_shared_start_fill(t.offset, t.bytes, t.caller);
    if (loads.count == loads.capacity)
        loads.at = tl_emu_grow(loads.at, &loads.capacity, sizeof t);
    loads.at[loads.count++] = t;
}

void tl_emu_tma_load(void *shared, const void *map, void *barrier, int rank, const int *start,
                     int is_multicast)
{
    transfer t = describe(map, shared, rank, start, TL_EMU_CALLER);
    for (int block = 0; block < TL_EMU_MAX_CLUSTER; block++)
        if (is_multicast || block == tl_emu_cluster_rank())
            start_load(t, barrier, block);
}

void tl_emu_tma_deliver(const tl_emu_mbarrier *barrier)
{
    int i = 0;
    while (loads.at[i].barrier != barrier)
        i++;
    transfer t = loads.at[i];
    memmove(&loads.at[i], &loads.at[i + 1], (--loads.count - i) * sizeof t);
    move_box(&t, false);
    tl_emu_shared_end_fill(t.offset, t.bytes, tl_emu_barrier_end_load(t.barrier, t.bytes));
}

void tl_emu_tma_store(const void *shared, const void *map, int rank, const int *start)
{
    store s = {0, describe(map, shared, rank, start, TL_EMU_CALLER)};
    for (int i = 0; i < rank; i++)
        if (start[i] < 0)
            tl_emu_trap(CUDA_ERROR_ILLEGAL_INSTRUCTION, TL_EMU_CALLER,
                        "a TMA store starts before its tensor");
    tl_emu_shared_start_read(s.transfer.offset, s.transfer.bytes, tl_emu_running(), 1,
                             TL_EMU_CALLER);
    tl_emu_queue_add(&stores[tl_emu_running()], &s, sizeof s);
    stores[tl_emu_running()].committed++;
}

void tl_emu_tma_store_wait(int keep)
{
    int thread = tl_emu_running();
    for (const store *s; (s = tl_emu_queue_take(&stores[thread], sizeof *s, keep));) {
        move_box(&s->transfer, true);
        tl_emu_shared_end_read(s->transfer.offset, s->transfer.bytes, tl_emu_order_own(thread));
    }
}

/* The next block may be given this one's shared memory at once. */
void tl_emu_tma_exit(bool is_last)
{
    const store *s = tl_emu_queue_take(&stores[tl_emu_running()], sizeof *s, 0);
    if (s)
        tl_emu_misuse(s->transfer.caller, "it ends without having waited for a TMA store");
    if (is_last && loads.count)
        tl_emu_misuse(loads.at[0].caller, "the block ends without having waited for a TMA load");
}
