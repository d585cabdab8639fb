/* The tuner. tune.c picks the kernels, tune/search.c shares out the time and searches, and
 * tune/ranks.c does that with other ranks. tune/rig.c checks and times one kernel. tune/record.c
 * turns a search into text, which tune/store.c keeps. */
#ifndef TL_DRIVER_TUNE_TUNE_H
#define TL_DRIVER_TUNE_TUNE_H

#include <tenlo/schedule.h>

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

tl_status tl_tune_in(const tl_lab *lab, tl_context *cx, const tl_options *options, double seconds,
                     const tl_tune_options *tuning, const char **schedule);

#endif
