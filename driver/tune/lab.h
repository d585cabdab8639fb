/* The tuner's clock and its runs, which a test can replace. */
#ifndef TL_DRIVER_TUNE_LAB_H
#define TL_DRIVER_TUNE_LAB_H

#include <tenlo/program.h>

/* One run of a kernel under some steps. */
typedef struct tl_tune_run {
    const char *steps;
    const tl_program *program;
    const void *const *inputs;
    void *const *outputs;
    const int64_t *symbols;
} tl_tune_run;

/* All that the tuner learns about speed comes through these two. */
typedef struct tl_lab {
    double (*now)(void *state); /* in seconds */
    tl_status (*run)(void *state, const tl_tune_run *run);
    void *state;
} tl_lab;

#endif
