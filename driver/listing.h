/* What `tenlo emit` prints of a pipeline, short of a back end's code. */
#ifndef TL_DRIVER_LISTING_H
#define TL_DRIVER_LISTING_H

#include "driver/pipeline.h"
#include "driver/stages.h"

/* The graph, or the kernels and their launches, as passes have left them at a level. */
void tl_print_program(tl_pipeline *pipeline, tl_level level, tl_text *out);

/* Compiles to machine code, past the cache, and prints the time of each pass and of the rest. */
void tl_print_timings(tl_pipeline *pipeline, tl_text *out);

/* The steps that call the stages, for a context that holds the whole program's ports. */
void tl_print_flow(tl_context *cx, const tl_stages *stages, tl_text *out);

#endif
