/* From a pipeline that has its target to code, through LLVM or NVRTC. */
#ifndef TL_DRIVER_BACK_END_H
#define TL_DRIVER_BACK_END_H

#include "codegen/llvm/jit.h"
#include "driver/pipeline.h"
#include "driver/selftest/selftest.h"
#include "runtime/image.h"

/* These two print kernels that are finished. */
const char *tl_kernels_as_llvm(tl_pipeline *p, tl_llvm_format format);
const char *tl_kernels_as_cuda(tl_pipeline *p);

/* Runs the rest of the pipeline and compiles its kernels, unless the cache has the result. */
tl_image tl_make_image(tl_pipeline *p);
/* The same, for the best matrix level that a judge lets stand. */
tl_image tl_make_trusted_image(tl_pipeline *p, tl_matrix_judge *judge);

/* Loads a CPU image's code, which the plan then owns. */
void tl_link_objects(tl_pipeline *p, tl_pieces objects, tl_plan *plan);

#endif
