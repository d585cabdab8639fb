/* From IR to the tables that the runtime takes. They live in the arena. */
#ifndef TL_DRIVER_PLAN_H
#define TL_DRIVER_PLAN_H

#include "driver/pipeline.h"
#include "runtime/plan.h"

/* Fills in everything but the device, the threads and the code. */
tl_plan tl_plan_build(const tl_pipeline *pipeline);

#endif
