/* What `tenlo emit` prints of a pipeline, short of a back end's code. */
#ifndef TL_DRIVER_LISTING_H
#define TL_DRIVER_LISTING_H

#include "driver/pipeline.h"

/* The graph, or the kernels and their launches, as passes have left them at a level. */
void tl_print_program(tl_pipeline *pipeline, tl_level level, tl_text *out);

/* Compiles to machine code, past the cache, and prints the time of each pass and of the rest. */
void tl_print_timings(tl_pipeline *pipeline, tl_text *out);

#endif
