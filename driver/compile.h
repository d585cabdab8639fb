/* tl_compile and tl_emit, with a say in the schedules. */
#ifndef TL_DRIVER_COMPILE_H
#define TL_DRIVER_COMPILE_H

#include "driver/pipeline.h"
#include "runtime/image.h"

tl_status tl_compile_scheduled(tl_context *cx, const tl_options *options, tl_scheduler scheduler,
                               tl_program **program);
tl_status tl_emit_scheduled(tl_context *cx, const tl_options *options, tl_scheduler scheduler,
                            tl_stage stage, const char **text);

/* The two halves of tl_compile. The second changes the kernels that it is given. */
tl_status tl_compile_to_kernels(tl_context *cx, const tl_options *options, bool for_present_gpu,
                                tl_pipeline *pipeline);
tl_status tl_compile_from_kernels(const tl_pipeline *pipeline, const tl_options *options,
                                  tl_program **program);

/* Compiles for a machine that need not be this one. `use` may raise in the context's arena. It gets
 * a pipeline that may not have run, and an image whose threads are those asked for, or zero. */
typedef void tl_image_user(const tl_pipeline *pipeline, const tl_image *image, void *state);
tl_status tl_compile_ahead(tl_context *cx, const tl_options *options, bool trusts_tensor_cores,
                           tl_image_user *use, void *state);

/* tl_compile at a matrix level that has not been self-tested, for a program whose waits give up
 * instead of trapping. `matrix_uses` is as in driver/selftest/selftest.h. */
tl_status tl_compile_self_test(tl_context *cx, const tl_options *options, tl_matrix_level level,
                               unsigned *matrix_uses, tl_program **program);

#endif
