/* The way from a context to code. */
#ifndef TL_DRIVER_PIPELINE_H
#define TL_DRIVER_PIPELINE_H

#include "frontend/dsl/context.h"
#include "ir/target/target.h"
#include "ir/verify/verify.h"
#include "lowering/launch.h"
#include "lowering/schedule/schedule.h"

#include <tenlo/program.h>

/* Chooses each kernel's steps. All zero stands for the automatic strategies. */
typedef struct tl_scheduler {
    void (*schedule)(tl_schedule *s, const tl_target *target, void *state);
    void *state;
} tl_scheduler;

typedef struct tl_pipeline {
    tl_context *cx;
    tl_options options; /* with the defaults filled in */
    tl_target target;
    tl_graph graph;
    tl_checks checks; /* whose faults are the graph's last outputs */
    tl_launches launches;
    tl_map fused;           /* from a kernel's name to its body before scheduling */
    tl_scheduler scheduler; /* for the kernels that options.schedule leaves out */
    tl_text *steps;         /* if not NULL, receives each kernel's schedule */
    const char *warning;    /* about options.schedule, or NULL */
    double *pass_seconds;   /* if not NULL, receives the time of each pass, with its verifying */
    bool is_self_test;
    bool is_ahead_of_time;
    bool is_demoted; /* target.matrix is below that of its architecture */
} tl_pipeline;

/* Runs the passes that lead to a stage, and verifies each. For a stage of a back end, that is as
 * far as finished kernels. A pipeline that is given a graph and fused kernels starts from those.
 * Raises. */
void tl_pipeline_run(tl_pipeline *pipeline, tl_stage stage);

/* The same as far as the pass of that name. Gives the level that it leaves. */
tl_level tl_pipeline_run_through(tl_pipeline *pipeline, const char *name);

/* In their order, and NULL after the last. */
const char *tl_pass_name(int which);

struct tl_section;

/* The steps for one fused kernel. */
tl_schedule tl_pipeline_schedule(const tl_pipeline *pipeline, const tl_kernel *kernel,
                                 const struct tl_section *written);

/* Raises TL_ERR_ARGUMENT if the target cannot run a scheduled kernel, which stays as it is. */
void tl_pipeline_check(const tl_pipeline *pipeline, tl_kernel *kernel);

/* A pipeline whose passes leave the kernels of the first as they are. */
tl_pipeline tl_pipeline_copy(const tl_pipeline *from);

#endif
