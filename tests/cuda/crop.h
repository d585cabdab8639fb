/* A program that reads through a tensor map. */
#ifndef TESTS_CUDA_CROP_H
#define TESTS_CUDA_CROP_H

#include "tests/cuda/host.h"

enum { CROP_WIDTH = 32, CROP_SKIPPED = 4, CROP_PITCH = 40 };

/* y f32[m, CROP_WIDTH] is the columns of x f32[n, pitch] from CROP_SKIPPED on, and zero below them.
 * Each of the launches does all of that, in blocks that take 8 rows at a time. */
tl_program *crop(int pitch, int launches);
tl_status queue_crop(const tl_program *program, const float *x, int n, float *y, int m,
                     CUstream stream);

/* 0, 1, 2 and so on, on the GPU. */
float *counting_numbers(int count);

#endif
