/* From scheduled nests to finished kernels. */
#ifndef TL_LOWERING_LOOPS_LOOPS_H
#define TL_LOWERING_LOOPS_LOOPS_H

#include "ir/target/target.h"
#include "lowering/launch.h"

/* Gives each global NEST a kernel and launches of its own. One that reads constants alone becomes
 * a setup launch, which is how weights get packed ahead of time. */
tl_launches tl_separate_global_nests(tl_ir *ir, const tl_launches *launches);

/* The KERNEL for a kernel whose body is a NEST. Raises TL_ERR_ARGUMENT if the schedule does not
 * fit the target. */
tl_node *tl_build_loops(tl_ir *ir, const tl_kernel *kernel, const tl_target *target);

/* The passes over a KERNEL; driver/pipeline.c has their order. */
typedef tl_node *tl_loop_pass(tl_ir *ir, tl_node *kernel, const tl_target *target);

/* On a GPU: keeps a scratch tile in registers, or shares it if threads read each other's part. */
tl_loop_pass tl_place_group_tiles;
/* On a CPU: shortens a fold's loop to the terms that bounds in the data let through. */
tl_loop_pass tl_trim_ragged_loops;
/* Vector loops become LANEs, and a buffer inside one gets an axis for the lanes. */
tl_loop_pass tl_vectorize;
/* On a CPU: gives the first and last few iterations of a loop their own copies of its body, if
 * that frees the rest from masks. This is where padding goes. */
tl_loop_pass tl_split_off_edges;
/* On a CPU: keeps in tables what a short inner loop would compute again for each outer round. */
tl_loop_pass tl_tabulate;
/* On a CPU: marks the long runs of stores in a kernel that overflows L3. */
tl_loop_pass tl_stream_stores;
/* On a CPU: while a panel is reused or a row is worked on, fetches the next. */
tl_loop_pass tl_prefetch;

/* Fetches what a contraction will pack next. */
tl_loop_pass tl_prefetch_panels;
/* On a CPU: turns the gathers of an unrolled loop that cover a square into loads and permutes. */
tl_loop_pass tl_transpose_in_registers;
/* Spells out unrolled loops, unless a GPU's compiler will, and drops the hints that remain. */
tl_loop_pass tl_unroll;
/* Part of that on a CPU: copies a register tile's loop for each count of rows that hints allow. */
tl_node *tl_unswitch(tl_ir *ir, tl_node *kernel);
/* On a GPU: gives masked work in a pipelined loop a copy for the blocks that need no mask. */
tl_loop_pass tl_unmask_whole_blocks;
/* Gives the copies of a pipelined loop to a thread of their own, if TMA makes them. */
tl_loop_pass tl_add_producer;
/* Starts the copies of any other pipelined loop some iterations early. */
tl_loop_pass tl_pipeline_copies;
/* Puts a barrier between the threads that write a shared buffer and those that read it. */
tl_loop_pass tl_insert_barriers;
/* Gives scratch and shared buffers their offsets. */
tl_loop_pass tl_allocate_locals;

#endif
