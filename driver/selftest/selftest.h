/* Tries a GPU's tensor cores on small problems before a program may rely on them. */
#ifndef TL_DRIVER_SELFTEST_SELFTEST_H
#define TL_DRIVER_SELFTEST_SELFTEST_H

#include "driver/pipeline.h"

/* The matrix instructions of finished kernels, as a set of rows of ir/target/instructions.h. */
unsigned tl_matrix_uses(const tl_pipeline *pipeline);

/* Returns NULL if those uses may stand. Otherwise it lowers the matrix level of the pipeline's
 * target, and returns a warning, which the logger has had. */
typedef const char *tl_matrix_judge(tl_pipeline *pipeline, unsigned uses);

/* Makes sure that the current GPU gives right results, at most once in a process. Raises only if
 * memory runs out. */
tl_matrix_judge tl_self_test;

/* For a GPU that is out of reach: lets no use stand. */
tl_matrix_judge tl_distrust;

#endif
