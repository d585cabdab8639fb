/* Trials of the GPU's strategies, which are told of a GPU other than the one that runs them. */
#ifndef TESTS_COMMON_GPU_TRIAL_H
#define TESTS_COMMON_GPU_TRIAL_H

#include "tests/common/trial.h"

/* With few multiprocessors, a small product gets the large tiles and a block takes several. */
void pretend_gpu(trial *t, tl_matrix_level matrix, int multiprocessors);

/* How often some words occur in the loops of the outputs declared so far. */
int count_in_gpu_loops(trial *t, const char *words);

#endif
