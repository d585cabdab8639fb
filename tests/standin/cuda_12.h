/* cuda.h, with the forms of CUDA 12.0 where later headers rename a function. The stand-in has only
 * those, so whatever runs on it needs no later driver, unless it starts kernels early. */
#ifndef TL_STANDIN_CUDA_12_H
#define TL_STANDIN_CUDA_12_H

#pragma GCC visibility push(default)
#include <cuda.h>

#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd);

#undef cuStreamGetCaptureInfo
CUresult cuStreamGetCaptureInfo_v2(CUstream hStream, CUstreamCaptureStatus *captureStatus_out,
                                   cuuint64_t *id_out, CUgraph *graph_out,
                                   const CUgraphNode **dependencies_out,
                                   size_t *numDependencies_out);
#pragma GCC visibility pop

#endif
