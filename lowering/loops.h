/* From scheduled nests to finished kernels. */
#ifndef TL_LOWERING_LOOPS_H
#define TL_LOWERING_LOOPS_H

#include "ir/target.h"
#include "lowering/launch.h"

/* Gives each global NEST a kernel and launches of its own. One that reads constants alone becomes
 * a setup launch, which is how weights get packed ahead of time. */
tl_launches tl_separate_global_nests(tl_ir *ir, const tl_launches *launches);

/* The KERNEL for a kernel whose body is a NEST. Raises TL_ERR_ARGUMENT if the schedule does not
 * fit the target. */
tl_node *tl_build_loops(tl_ir *ir, const tl_kernel *kernel, const tl_target *target);

/* The passes over a KERNEL; driver/pipeline.c has their order. */
typedef tl_node *tl_loop_pass(tl_ir *ir, tl_node *kernel, const tl_target *target);

/* Vector loops become LANEs, and a buffer inside one gets an axis for the lanes. */
tl_loop_pass tl_vectorize;
/* Spells out unrolled loops, unless a GPU's compiler will, and drops the hints that remain. */
tl_loop_pass tl_unroll;
/* Puts a barrier between the threads that write a shared buffer and those that read it. */
tl_loop_pass tl_insert_barriers;
/* Gives scratch and shared buffers their offsets. */
tl_loop_pass tl_allocate_locals;

#endif
