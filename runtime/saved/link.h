/* Loads the kernels' object files into this process, without LLVM. */
#ifndef TL_RUNTIME_SAVED_LINK_H
#define TL_RUNTIME_SAVED_LINK_H

#include "runtime/plan.h"

/* Links plan->machine_code, which must be sound and for this CPU, and gives each kernel its
 * function. It sets the plan's `code` and `free_code` first, so free those even if it raises. */
void tl_link_kernels(tl_arena *arena, tl_plan *plan);

#endif
