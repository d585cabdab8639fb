/* A call to cuBLASLt as a kernel's whole schedule: the line "call cublaslt algorithm N". */
#ifndef TL_DRIVER_SCHEDULE_LIBRARY_H
#define TL_DRIVER_SCHEDULE_LIBRARY_H

#include "driver/state.h"
#include "lowering/cublaslt/call.h"
#include "lowering/schedule/text.h"

/* Fills in the call that could stand for a fused kernel, or else returns why there is none. */
const char *tl_find_call(const tl_pipeline *p, const tl_kernel *kernel, tl_library_call *call);

void tl_print_call(tl_text *out, int algorithm);
bool tl_is_call(const tl_line *line);
/* Sets s->call, or refuses the line. That is also the fate of any line that follows a call. */
void tl_apply_call(const tl_pipeline *p, const tl_kernel *kernel, tl_schedule *s,
                   const tl_line *line);

/* One line, such as "cuBLASLt algorithm 1: y = relu(x * transpose(w) + b), with m = ...". */
const char *tl_describe_call(tl_ir *ir, const tl_library_call *call);
/* CUDA source, followed by a comment for each kernel that it lacks. */
const char *tl_with_calls_noted(const tl_pipeline *p, const char *source);

#endif
