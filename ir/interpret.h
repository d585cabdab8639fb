/* The reference interpreter. It evaluates tensor expressions one tensor at a time, with no fusion
 * and no schedule, and so defines what compiled code must give. */
#ifndef TL_IR_INTERPRET_H
#define TL_IR_INTERPRET_H

#include "ir/graph.h"

typedef struct tl_interpreter tl_interpreter;

/* For a graph at TL_LEVEL_EXPR. The result holds no reference to the IR. Raises on failure. */
tl_interpreter *tl_interpreter_create(tl_ir *ir, const tl_graph *graph);
void tl_interpreter_free(tl_interpreter *interpreter);

/* Safe on many threads at once. */
tl_status tl_interpreter_run(const tl_interpreter *interpreter, const void *const *inputs,
                             void *const *outputs, const int64_t *symbols);

#endif
