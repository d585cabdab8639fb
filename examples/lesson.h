/* What the later lessons take for granted. deep_and_wide.c explains it. */
#ifndef EXAMPLES_LESSON_H
#define EXAMPLES_LESSON_H

#include <stdio.h>
#include <stdlib.h>

#include <tenlo/tenlo.h>

static inline void or_exit(tl_status status)
{
    if (status == TL_OK)
        return;
    fprintf(stderr, "error: %s\n", tl_last_error());
    exit(EXIT_FAILURE);
}

/* A lesson tests what it says, so that it cannot go out of date. */
static inline void claim(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "The lesson is wrong to say that %s.\n", what);
    exit(EXIT_FAILURE);
}

static inline const char *print_stage_for(tl_context *cx, const tl_options *options, tl_stage stage,
                                          const char *title)
{
    const char *text;
    or_exit(tl_emit(cx, options, stage, &text));
    printf("==== %s\n%s\n", title, text);
    return text;
}

static inline const char *print_stage(tl_context *cx, tl_stage stage, const char *title)
{
    return print_stage_for(cx, NULL, stage, title);
}

static inline int kernel_count(tl_context *cx)
{
    tl_schedules *schedules;
    or_exit(tl_schedules_of(cx, NULL, &schedules));
    return tl_schedules_kernel_count(schedules);
}

/* This CPU, or the interpreter in a tenlo built without LLVM. */
static inline tl_device best_device(void)
{
    char description[256];
    if (tl_device_describe(TL_DEVICE_CPU, description, sizeof description) == TL_OK)
        return TL_DEVICE_CPU;
    printf("Falling back to the interpreter: %s\n", tl_last_error());
    return TL_DEVICE_REFERENCE;
}

/* Repeatable numbers between -1 and 1, for the caller to free. */
static inline float *random_floats(size_t count, uint32_t seed)
{
    float *x = calloc(count, sizeof *x);
    if (!x) {
        perror("calloc");
        exit(EXIT_FAILURE);
    }
    for (size_t i = 0; i < count; i++) {
        seed = seed * 747796405U + 2891336453U;
        x[i] = (float)seed * 0x1p-31f - 1;
    }
    return x;
}

#endif
