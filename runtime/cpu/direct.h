/* The short way through a call, for CPU programs so small that the call itself would show. */
#ifndef TL_RUNTIME_CPU_DIRECT_H
#define TL_RUNTIME_CPU_DIRECT_H

#include "runtime/program.h"

/* Sets program->direct if the program qualifies. Raises in the program's arena. */
void tl_direct_prepare(tl_program *program);

tl_status tl_direct_run(const tl_program *program, const void *const *inputs, void *const *outputs);

#endif
