/* The way from a context to code. */
#ifndef TL_DRIVER_PIPELINE_H
#define TL_DRIVER_PIPELINE_H

#include "driver/schedule/file.h"
#include "driver/state.h"
#include "ir/verify/verify.h"

/* Runs the passes that lead to a stage, and verifies each. For a stage of a back end, that is as
 * far as finished kernels. A pipeline that is given a graph and fused kernels starts from those.
 * Raises. */
void tl_pipeline_run(tl_pipeline *pipeline, tl_stage stage);

/* The same as far as the pass of that name. Gives the level that it leaves. */
tl_level tl_pipeline_run_through(tl_pipeline *pipeline, const char *name);

/* In their order, and NULL after the last. */
const char *tl_pass_name(int which);

/* The steps for one fused kernel. */
tl_schedule tl_pipeline_schedule(const tl_pipeline *pipeline, const tl_kernel *kernel,
                                 const tl_section *written);

/* Raises TL_ERR_ARGUMENT if the target cannot run a scheduled kernel, which stays as it is. */
void tl_pipeline_check(const tl_pipeline *pipeline, tl_kernel *kernel);

/* A pipeline whose passes leave the kernels of the first as they are. */
tl_pipeline tl_pipeline_copy(const tl_pipeline *from);

/* For a context with control flow. */
_Noreturn void tl_refuse_schedules(const tl_pipeline *p);

#endif
