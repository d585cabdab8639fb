/* The tuner. tune.c picks the kernels, tune/search.c shares out the time and searches, and
 * tune/ranks.c does that with other ranks. tune/rig.c checks and times one kernel. tune/record.c
 * turns a search into text, which tune/store.c keeps. */
#ifndef TL_DRIVER_TUNE_TUNE_H
#define TL_DRIVER_TUNE_TUNE_H

#include "driver/tune/lab.h"

#include <tenlo/schedule.h>

tl_status tl_tune_in(const tl_lab *lab, tl_context *cx, const tl_options *options, double seconds,
                     const tl_tune_options *tuning, const char **schedule);

#endif
