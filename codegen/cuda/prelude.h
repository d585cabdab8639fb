/* The functions that kernels call. All inline PTX is in them. */
#ifndef TL_CODEGEN_CUDA_PRELUDE_H
#define TL_CODEGEN_CUDA_PRELUDE_H

#include "support/text.h"

/* A whole file: the pieces of prelude/ that the kernels' text names, and then that text. */
const char *tl_cuda_with_prelude(tl_arena *arena, const char *kernels);

/* prelude_wgmma.c: defines tl_wgmma for the formats and widths that the kernels call it with. */
void tl_cuda_define_wgmma(tl_text *text, const char *kernels);

#endif
