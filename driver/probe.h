/* Tries a GPU's tensor cores on small problems before a program may rely on them. */
#ifndef TL_DRIVER_PROBE_H
#define TL_DRIVER_PROBE_H

#include "driver/pipeline.h"

/* The matrix instructions that some CUDA C uses, as a set with a bit for each level and format. */
unsigned tl_matrix_uses(const char *source);

/* Makes sure that the current GPU gives right results for those uses, at most once in a process.
 * If it does not, lowers the matrix level of the pipeline's target, and returns a warning. Raises
 * only if memory runs out. */
const char *tl_probe(tl_pipeline *pipeline, unsigned uses);

#endif
