/* Writing schedules, and tuning them. docs/schedules.md explains the steps.
 *
 *     tl_schedules *schedules;
 *     tl_schedules_of(cx, NULL, &schedules);
 *     tl_schedules_clear(schedules, 0);
 *     tl_schedules_apply(schedules, 0, "split j1 by 8 -> block lane\n"
 *                                      "mark lane vector");
 *     const char *text;
 *     tl_schedules_text(schedules, &text);
 *     tl_compile(cx, TL_OPTIONS(.schedule = text), &program);
 *
 * Handles and texts live as long as their context. No failure here sticks to it. */
#ifndef TENLO_SCHEDULE_H
#define TENLO_SCHEDULE_H

#include <tenlo/program.h>

/* The steps for each of a context's kernels, which are numbered from 0. They are always legal.
 * A collective counts as a kernel, but takes no steps. */
typedef struct tl_schedules tl_schedules;

/* Starts from the steps that tl_emit would print for these options, which may be NULL. */
TL_API tl_status tl_schedules_of(tl_context *cx, const tl_options *options,
                                 tl_schedules **schedules);
TL_API int tl_schedules_kernel_count(const tl_schedules *schedules);

/* Drops a kernel's steps, which leaves plain serial loops. */
TL_API tl_status tl_schedules_clear(tl_schedules *schedules, int kernel);

/* Adds steps, one to a line. If one is illegal, or the target cannot run what they give together,
 * none is added, and tl_last_error has the line and the reason. */
TL_API tl_status tl_schedules_apply(tl_schedules *schedules, int kernel, const char *steps);

/* A kernel's nests as its steps leave them, with the names that further steps can use. */
TL_API tl_status tl_schedules_nests(const tl_schedules *schedules, int kernel, const char **text);

/* All of it, to be saved, or given as tl_options.schedule. */
TL_API tl_status tl_schedules_text(const tl_schedules *schedules, const char **text);

/* ---- Tuning ---- */

typedef struct tl_tune_progress {
    double seconds; /* spent so far */
    int kernels;    /* to be tuned */
    int finished;   /* kernels whose search has ended, now or in an earlier call */
    int improved;   /* kernels whose steps beat the automatic ones */
    int candidates; /* tried in this call */
    int wrong;      /* of those, dropped because their result differed */
} tl_tune_progress;

/* Zero is the default of every field. Start from TL_TUNE_OPTIONS. */
typedef struct tl_tune_options {
    size_t size;
    const int64_t *symbols; /* the sizes to tune for, as in tl_run_options */
    const char *folder;     /* of the winners; default: tenlo/tuning in the user's cache folder */
    bool no_store;          /* neither read nor write winners */
    /* Called after each candidate, and at the end. Return false to stop with the best so far. */
    bool (*progress)(void *state, const tl_tune_progress *progress);
    void *state;
    /* If set, all of its ranks make this call for like programs. They share out the candidates and
     * all adopt each winner, and the store is not used. */
    tl_communicator *communicator;
} tl_tune_options;

#define TL_TUNE_OPTIONS(...) TL_SIZED(tl_tune_options, __VA_ARGS__)

/* Times variants of the automatic schedules for about `seconds` at most, and gives the best as a
 * text for tl_options.schedule. With 0 seconds it only looks up stored winners. Kernels that
 * options->schedule names keep their steps. Both kinds of options may be NULL. A GPU
 * must be present to be tuned for, and with options->library_calls cuBLASLt competes too. */
TL_API tl_status tl_tune(tl_context *cx, const tl_options *options, double seconds,
                         const tl_tune_options *tuning, const char **schedule);

#endif
