/* Batches of wgmmas: loops around nothing but that instruction. They run in the background, so a
 * fence goes before a batch, and a wait before its registers are used again. */
#ifndef TL_LOWERING_LOOPS_GPU_WGMMA_BATCH_H
#define TL_LOWERING_LOOPS_GPU_WGMMA_BATCH_H

#include "ir/loop/loop.h"

/* A batch, between its fence and its commit. */
tl_node *tl_start_batch(tl_ir *ir, tl_node *batch);

/* Keeps the back end from moving any use of a batch's registers across this statement. */
tl_node *tl_pin_registers(tl_ir *ir, tl_node *batch);

/* Starts each batch in a statement, and waits for it straight away. */
tl_node *tl_wait_for_batches(tl_ir *ir, tl_node *statement);

#endif
