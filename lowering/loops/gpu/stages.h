/* Pipelined loops. The shared tiles that such a loop copies from global memory get several stages,
 * so that the copies can run some iterations ahead of the work on them. */
#ifndef TL_LOWERING_LOOPS_GPU_STAGES_H
#define TL_LOWERING_LOOPS_GPU_STAGES_H

#include "ir/loop/loop.h"

/* A pipelined FOR, taken apart. Both statements use stage number `stage` of each buffer. */
typedef struct tl_pipelined_loop {
    tl_node *range, *stage;
    int64_t stages;
    tl_nodes staged;
    tl_node *fill, *work;
} tl_pipelined_loop;

static inline bool tl_is_pipelined(const tl_node *node)
{
    return node->op == TL_IR_FOR && node->arg > 1;
}

tl_pipelined_loop tl_open_pipelined_loop(tl_ir *ir, tl_node *node);

tl_node *tl_allocate_stages(tl_ir *ir, const tl_pipelined_loop *loop, tl_node *body);

#endif
