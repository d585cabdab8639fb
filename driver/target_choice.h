/* From the host's options to a pipeline's target. */
#ifndef TL_DRIVER_TARGET_CHOICE_H
#define TL_DRIVER_TARGET_CHOICE_H

#include "driver/pipeline.h"

/* Checks the options, and fills in their defaults. Returns the threads that were asked for, or 0.
 */
int tl_take_options(tl_pipeline *p, const tl_options *given);

/* A NULL architecture is this CPU. */
void tl_choose_target(tl_pipeline *p, bool gpu, const char *arch);
void tl_choose_present_gpu(tl_pipeline *p);

#endif
