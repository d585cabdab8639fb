/* The emulated tests also run on real GPUs, from the bundle that scripts/gpu-bundle makes. */
#ifndef TESTS_COMMON_STAND_IN_H
#define TESTS_COMMON_STAND_IN_H

#include <stdbool.h>

/* Whether the CUDA driver on the library path is the stand-in. */
bool on_stand_in(void);

/* Skips the test on a real GPU. It is for one that uses the stand-in's switches or counters, or
 * relies on its work running only when waited for. */
void need_stand_in(void);

#endif
