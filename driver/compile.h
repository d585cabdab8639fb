/* tl_compile and tl_emit, with a say in the schedules. */
#ifndef TL_DRIVER_COMPILE_H
#define TL_DRIVER_COMPILE_H

#include "driver/pipeline.h"

tl_status tl_compile_scheduled(tl_context *cx, const tl_options *options, tl_scheduler scheduler,
                               tl_program **program);
tl_status tl_emit_scheduled(tl_context *cx, const tl_options *options, tl_scheduler scheduler,
                            tl_stage stage, const char **text);

#endif
