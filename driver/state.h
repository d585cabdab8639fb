/* A program on its way through the pipeline, as the passes read and change it. */
#ifndef TL_DRIVER_STATE_H
#define TL_DRIVER_STATE_H

#include "frontend/dsl/context.h"
#include "ir/target/target.h"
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
    bool checks_bound_inputs;
    bool is_demoted; /* target.matrix is below that of its architecture */
} tl_pipeline;

#endif
