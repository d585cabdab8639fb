/* The fusion as a drawing. */
#ifndef TL_DRIVER_DOT_H
#define TL_DRIVER_DOT_H

#include "driver/pipeline.h"

/* In Graphviz's DOT language, for a pipeline that has run as far as TL_STAGE_KERNELS. */
const char *tl_draw_fusion(const tl_pipeline *pipeline);

#endif
