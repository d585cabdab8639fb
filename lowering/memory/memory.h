/* The memory plan: where in the workspace each intermediate buffer lives. */
#ifndef TL_LOWERING_MEMORY_MEMORY_H
#define TL_LOWERING_MEMORY_MEMORY_H

#include "lowering/launch.h"

typedef struct tl_memory_plan {
    tl_map offsets; /* from a workspace BUFFER to an index over symbols, in bytes */
    tl_node *bytes;
} tl_memory_plan;

/* Buffers that are never live at the same time share memory. Offsets are multiples of `alignment`.
 */
tl_memory_plan tl_plan_memory(tl_ir *ir, const tl_launches *launches, int alignment);

#endif
