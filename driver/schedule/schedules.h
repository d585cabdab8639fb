/* What stands behind the tl_schedules of tenlo/schedule.h. */
#ifndef TL_DRIVER_SCHEDULE_SCHEDULES_H
#define TL_DRIVER_SCHEDULE_SCHEDULES_H

#include "driver/pipeline.h"

#include <tenlo/schedule.h>

struct tl_schedules {
    tl_pipeline pipeline;    /* stopped after fusion */
    const tl_section *given; /* by the options that it was opened with */
    tl_schedule *of_kernel;
};

/* tl_schedules_of takes its target as tl_emit does. This can take it as tl_compile does. */
tl_status tl_schedules_for(tl_context *cx, const tl_options *options, bool for_present_gpu,
                           tl_schedules **schedules);

#endif
