/* The rules that hold for a schedule as a whole, and not for each step. */
#ifndef TL_LOWERING_SCHEDULE_FIT_H
#define TL_LOWERING_SCHEDULE_FIT_H

#include "ir/core/node.h"
#include "ir/target/target.h"

/* For a global NEST that reads no other: the threads of its block. Raises TL_ERR_ARGUMENT, with the
 * reason, if the target cannot run it. */
int64_t tl_fit_to_target(tl_ir *ir, tl_node *root, const tl_target *target);

/* Refuses a KERNEL that unrolling would make too long to compile. */
void tl_fit_code_size(tl_ir *ir, tl_node *kernel);

/* The threads that a nest's own loops span. */
int64_t tl_threads_of(const tl_node *nest);

#endif
