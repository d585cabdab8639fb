/* Schedules as text. The first byte picks a graph and a target, and the rest is the schedule. */
#include "tests/fuzz/harness.h"

#include <stdlib.h>

enum { GRAPHS = 3, TARGETS = 2 };

static tl_context *graphs[GRAPHS];

static tl_status emit(int choice, const char *schedule, tl_stage stage, const char **text)
{
    bool gpu = choice / GRAPHS % TARGETS;
    return tl_emit(graphs[choice % GRAPHS],
                   TL_OPTIONS(.device = gpu ? TL_DEVICE_CUDA : TL_DEVICE_CPU, .threads = 2,
                              .arch = gpu ? "sm_90a" : "x86-64-v3", .schedule = schedule,
                              .library_calls = true),
                   stage, text);
}

static void build(int which)
{
    tl_context *cx = graphs[which] = tl_context_create();
    tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(which == 1 ? tl_symbol(cx, "n") : 20, 24));
    tl_output(cx, "y",
              which == 0   ? tl_matmul(cx, x, tl_input(cx, "w", TL_F32, TL_SHAPE(24, 17)))
              : which == 1 ? tl_sum(cx, x, TL_INTS(1), false)
                           : tl_scan(cx, TL_SUM, x, 1));
}

void fuzz_prepare(void)
{
    for (int which = 0; which < GRAPHS; which++)
        build(which);
    for (int choice = 0; choice < GRAPHS * TARGETS; choice++) {
        const char *text;
        DEMAND(emit(choice, NULL, TL_STAGE_SCHEDULE, &text) == TL_OK);
        /* Without the comments, in which a mutation would be wasted. */
        char *seed = as_text(tl_bytes_of_text(text)), *end = seed;
        *end++ = (char)choice;
        for (bool is_comment = false; *text; text++)
            if (!(is_comment = *text == '#' || (is_comment && *text != '\n')))
                *end++ = *text;
        add_seed((tl_bytes){seed, (size_t)(end - seed)});
        free(seed);
    }
    add_seed(tl_bytes_of_text("\3tenlo schedule 1\nkernel0\ncall cublaslt algorithm 1\n"));
}

void fuzz_one(tl_bytes input)
{
    if (!input.count)
        return;
    char *schedule = as_text((tl_bytes){input.at + 1, input.count - 1});
    int choice = (unsigned char)input.at[0];
    const char *text;

    if (is_taken(emit(choice, schedule, TL_STAGE_SCHEDULE, &text))) {
        DEMAND(emit(choice, text, TL_STAGE_LOOPS, &text) == TL_OK);
        tl_context_free(graphs[choice % GRAPHS]); /* which keeps all that it has printed */
        build(choice % GRAPHS);
    }
    free(schedule);
}
