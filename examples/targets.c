/* Lesson 7: one kernel, three machines.
 *
 * A target is only data, such as the width of its vectors and the number of its threads. The same
 * kernel gets other steps for each, and the same passes turn those steps into loops. By then all is
 * decided, and a back end only translates. Printing needs none of these machines. */
#include <string.h>

#include "lesson.h"

typedef struct target {
    tl_device device;
    const char *arch;
    const char *look_for, *because; /* in its loops */
} target;

static const target targets[] = {
    {TL_DEVICE_CPU, "x86-64", "0:4]", "SSE2 has four lanes, which each keep a sum until the end"},
    {TL_DEVICE_CPU, "x86-64-v4", "0:16]", "AVX-512 has sixteen lanes"},
    /* No step asks for a shuffle, shared memory or a barrier. They all follow from marking a loop
     * of the sum as `thread`. */
    {TL_DEVICE_CUDA, "sm_80", "shuffle", "a GPU's threads share a row, and merge their sums"},
};

int main(void)
{
    tl_context *cx = tl_context_create();
    tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(1000, 1024));
    tl_output(cx, "y", tl_sum(cx, tl_mul(cx, x, x), TL_INTS(1), false));
    print_stage(cx, TL_STAGE_KERNELS, "The sum of each row's squares");

    for (size_t i = 0; i < sizeof targets / sizeof *targets; i++) {
        const target *t = &targets[i];
        const tl_options *options = TL_OPTIONS(.device = t->device, .arch = t->arch, .threads = 1);
        printf("======== %s: %s\n", t->arch, t->because);
        print_stage_for(cx, options, TL_STAGE_SCHEDULE, "The steps");
        const char *loops = print_stage_for(cx, options, TL_STAGE_LOOPS, "The loops");
        claim(strstr(loops, t->look_for), t->because);

        /* Compare it with the loops, line by line. For a CPU, try TL_STAGE_LLVM or TL_STAGE_ASM. */
        if (t->device == TL_DEVICE_CUDA)
            print_stage_for(cx, options, TL_STAGE_CUDA, "The same loops in CUDA C");
    }
    tl_context_free(cx);
    return EXIT_SUCCESS;
}
