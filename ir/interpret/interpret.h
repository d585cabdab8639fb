/* The reference interpreter. It evaluates tensor expressions one tensor at a time, with no fusion
 * and no schedule, and so defines what compiled code must give. */
#ifndef TL_IR_INTERPRET_INTERPRET_H
#define TL_IR_INTERPRET_INTERPRET_H

#include "ir/core/graph.h"

typedef struct tl_interpreter tl_interpreter;

/* For a graph at TL_LEVEL_EXPR. The result holds no reference to the IR. Raises on failure. */
tl_interpreter *tl_interpreter_create(tl_ir *ir, const tl_graph *graph);
void tl_interpreter_free(tl_interpreter *interpreter);

/* Does the graph's collectives, which are numbered in postorder. */
typedef struct tl_interpreter_peers {
    tl_status (*run)(const void *state, int which, const void *from, void *to);
    const void *state;
} tl_interpreter_peers;

/* Safe on many threads at once. The second form is for a graph with collectives. */
tl_status tl_interpreter_run(const tl_interpreter *interpreter, const void *const *inputs,
                             void *const *outputs, const int64_t *symbols);
tl_status tl_interpreter_run_among(const tl_interpreter *interpreter, const void *const *inputs,
                                   void *const *outputs, const int64_t *symbols,
                                   tl_interpreter_peers peers);

#endif
