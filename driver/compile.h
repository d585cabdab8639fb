/* tl_compile and tl_emit, with a say in the schedules. */
#ifndef TL_DRIVER_COMPILE_H
#define TL_DRIVER_COMPILE_H

#include "driver/pipeline.h"

tl_status tl_compile_scheduled(tl_context *cx, const tl_options *options, tl_scheduler scheduler,
                               tl_program **program);
tl_status tl_emit_scheduled(tl_context *cx, const tl_options *options, tl_scheduler scheduler,
                            tl_stage stage, const char **text);

/* The two halves of tl_compile. The second changes the kernels that it is given. */
tl_status tl_compile_to_kernels(tl_context *cx, const tl_options *options, tl_pipeline *pipeline);
tl_status tl_compile_from_kernels(const tl_pipeline *pipeline, const tl_options *options,
                                  tl_program **program);

#endif
