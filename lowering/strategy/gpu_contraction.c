/* Contractions on a GPU. A block of 16 x 16 threads takes a tile of the result, and each thread
 * keeps one or four patches of 4 x 4 in registers. Patches lie 64 apart, so that the threads of a
 * warp read neighbouring vectors of shared memory.
 *
 *     for block of k
 *       all threads copy a slab of each operand to shared memory, k outermost
 *       for k: registers += A[k, rows] * B[k, columns]
 *     epilogue */
#include "lowering/strategy/analysis.h"
#include "lowering/strategy/shape.h"

enum { SIDE_THREADS = 16, PATCH = 4, K_BLOCK = 16 };

/* The loops into which m or n is split, outermost first. */
typedef struct side {
    int block, patch, thread, element;
} side;

static side split_side(tl_schedule *s, int loop, int64_t patches)
{
    tl_split block = tl_split_loop(s, loop, patches * SIDE_THREADS * PATCH);
    tl_split patch = tl_split_loop(s, block.inner, (int64_t)SIDE_THREADS * PATCH);
    tl_split thread = tl_split_loop(s, patch.inner, PATCH);
    return (side){block.outer, patch.outer, thread.outer, thread.inner};
}

/* With the loops of a thread's own patches replaced by their latest copies. */
static side in_registers(const tl_schedule *s, side loops)
{
    return (side){loops.block, tl_copy_of(s, loops.patch), loops.thread,
                  tl_copy_of(s, loops.element)};
}

static void mark_patches(tl_schedule *s, side m, side n)
{
    tl_mark_loop(s, m.patch, TL_LOOP_UNROLLED);
    tl_mark_loop(s, m.element, TL_LOOP_UNROLLED);
    tl_mark_loop(s, n.patch, TL_LOOP_UNROLLED);
    tl_mark_loop(s, n.element, TL_LOOP_VECTOR);
}

/* Threads read the slab in the order that it has in global memory, a vector each. */
static void stage_slab(tl_schedule *s, int fold, int operand, tl_split k, side loops,
                       bool runs_along_k)
{
    tl_stage_operand(s, fold, operand, k.outer, TL_SPACE_SHARED,
                     TL_LOOPS(k.inner, loops.patch, loops.thread, loops.element));
    int depth = tl_copy_of(s, k.inner);
    int width = tl_fuse_loops(s, TL_LOOPS(tl_copy_of(s, loops.patch), tl_copy_of(s, loops.thread),
                                          tl_copy_of(s, loops.element)));
    bool k_last = (runs_along_k && depth != TL_NO_LOOP) || width == TL_NO_LOOP;
    int outer = k_last ? width : depth, inner = k_last ? depth : width;
    tl_reorder_loops(s, TL_LOOPS(outer, inner));
    int flat = tl_fuse_loops(s, TL_LOOPS(outer, tl_take_inner(s, inner, PATCH, TL_LOOP_VECTOR)));
    tl_mark_loop(s, tl_take_inner(s, flat, (int64_t)SIDE_THREADS * SIDE_THREADS, TL_LOOP_THREAD),
                 TL_LOOP_UNROLLED);
}

void tl_gpu_contraction(tl_schedule *s, const tl_kernel_shape *shape, const tl_target *target)
{
    int fold = shape->inner.at[0], depth = tl_fuse_loops(s, tl_loops_of(s, fold, true));
    tl_node *product = tl_nest_open(tl_schedule_nest(s, fold)).values.at[0];
    bool runs_along_k[2];
    for (int i = 0; i < 2; i++)
        runs_along_k[i] = !tl_motion_of(s, product->src[i], depth).scattered;

    /* The larger tile reads half as much, if there are enough of them to fill the GPU. */
    int64_t large = 2 * (int64_t)SIDE_THREADS * PATCH;
    int64_t tiles = (tl_trips(s, shape->m) / large) * (tl_trips(s, shape->n) / large);
    int64_t patches = tl_type_bytes(product->type) <= 4 &&
                              tl_total_trips(s, shape->batch) * (double)tiles >= target->workers
                          ? 2
                          : 1;

    side m = split_side(s, shape->m, patches), n = split_side(s, shape->n, patches);
    tl_reorder_loops(
        s, TL_LOOPS(m.block, n.block, m.thread, n.thread, m.patch, m.element, n.patch, n.element));
    tl_loops blocks = tl_join_loops(s, shape->batch, TL_LOOPS(m.block, n.block));
    for (int i = 0; i < blocks.count; i++)
        tl_mark_loop(s, blocks.at[i], TL_LOOP_PARALLEL);
    tl_mark_loop(s, m.thread, TL_LOOP_THREAD);
    tl_mark_loop(s, n.thread, TL_LOOP_THREAD);

    tl_split k = tl_split_loop(s, depth, K_BLOCK);
    tl_fold_into_tile(s, fold, n.thread, TL_SPACE_PRIVATE);
    side rows = in_registers(s, m), columns = in_registers(s, n);
    stage_slab(s, fold, !shape->n_operand, k, rows, runs_along_k[!shape->n_operand]);
    stage_slab(s, fold, shape->n_operand, k, columns, runs_along_k[shape->n_operand]);
    tl_mark_loop(s, k.inner, TL_LOOP_UNROLLED);
    mark_patches(s, rows, columns);
    mark_patches(s, m, n);
}
