/* One kernel as a program of its own, with seeded data. It has its own context, so that what the
 * candidates leave behind goes when it is closed. */
#ifndef TL_DRIVER_TUNE_RIG_H
#define TL_DRIVER_TUNE_RIG_H

#include "driver/pipeline.h"
#include "driver/tune/lab.h"
#include "lowering/strategy/strategy.h"

typedef struct tl_rig tl_rig;

typedef struct tl_rig_setup {
    const tl_lab *lab;
    const tl_pipeline *pipeline; /* stopped after fusion */
    int kernel;
    const int64_t *symbols;
    const char *untuned; /* the steps whose result counts as right, and the first incumbent */
} tl_rig_setup;

/* Close the rig even after a failure. */
tl_status tl_rig_open(tl_rig **rig, const tl_rig_setup *setup);
void tl_rig_close(tl_rig *rig);

/* The time of one untuned run. */
double tl_rig_seconds(const tl_rig *rig);

/* The automatic steps under some knobs, or NULL if they are refused. They last as long as the rig.
 */
tl_status tl_rig_propose(tl_rig *rig, tl_knobs *knobs, const char **steps);

typedef enum tl_verdict {
    TL_VERDICT_REFUSED,
    TL_VERDICT_WRONG,
    TL_VERDICT_NO_FASTER,
    TL_VERDICT_FASTER, /* and so it is the incumbent now */
    TL_VERDICT_OUT_OF_TIME
} tl_verdict;

/* Compiles steps, checks their result, and times them in alternation with the incumbent. The
 * speed-up is that of their fastest rounds. */
tl_status tl_rig_challenge(tl_rig *rig, const char *steps, double deadline, tl_verdict *verdict,
                           double *speedup);

/* How many times as fast as the incumbent some steps are, which are known to be right. */
tl_status tl_rig_speedup(tl_rig *rig, const char *steps, double *speedup);

/* Makes the winner of an earlier search the incumbent. */
tl_status tl_rig_seat(tl_rig *rig, const char *steps);

#endif
