/* The C header of an ahead-of-time library. */
#ifndef TL_DRIVER_AOT_HEADER_H
#define TL_DRIVER_AOT_HEADER_H

#include "driver/pipeline.h"
#include "runtime/aot/contents.h"
#include "runtime/plan.h"

const char *tl_aot_header(const tl_pipeline *pipeline, const tl_plan *plan,
                          const tl_aot_contents *contents);

#endif
