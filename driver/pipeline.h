/* The way from a context to code. */
#ifndef TL_DRIVER_PIPELINE_H
#define TL_DRIVER_PIPELINE_H

#include "frontend/context.h"
#include "ir/target.h"
#include "lowering/launch.h"
#include "support/text.h"

#include <tenlo/program.h>

typedef struct tl_pipeline {
    tl_context *cx;
    tl_target target;
    tl_graph graph;
    tl_launches launches;
    tl_text *steps; /* if not NULL, receives each kernel's schedule */
} tl_pipeline;

/* Runs the passes that lead to a stage, and verifies each. For a stage of a back end, that is as
 * far as finished kernels. Raises. */
void tl_pipeline_run(tl_pipeline *pipeline, tl_stage stage);

/* Prints what those passes gave. */
void tl_pipeline_print(tl_pipeline *pipeline, tl_stage stage, tl_text *out);

#endif
