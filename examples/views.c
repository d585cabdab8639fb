/* Lesson 2: views become index arithmetic.
 *
 * To tenlo a tensor is not memory, but a function from indices to an element. A transpose, a
 * reshape, a slice or a pad only changes the indices and asks the tensor before it. Lowering puts
 * these functions into each other and simplifies, so no copy is ever made.
 *
 * One rule covers all edges: a read outside a tensor is zero. It becomes a mask in the loops, but
 * only where the bounds of the indices cannot prove that the read is inside. */
#include <string.h>

#include "lesson.h"

enum { ROWS = 4, COLUMNS = 6, LANES = 8 };

/* Four views, which are a long way to say "row 1, with a zero at each end". */
static void four_views(tl_device device)
{
    tl_context *cx = tl_context_create();
    tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(ROWS, COLUMNS));
    tl_tensor *flat = tl_reshape(cx, tl_transpose(cx, x, 0, 1), TL_SHAPE(-1));
    tl_tensor *row = tl_slice(cx, flat, 0, 1, INT64_MAX, ROWS);
    tl_output(cx, "y", tl_neg(cx, tl_pad(cx, row, TL_INTS(1), TL_INTS(1), tl_float(cx, 0))));

    /* The reshape needs a quotient and a remainder. The pad is only a shift, by the rule above. */
    print_stage(cx, TL_STAGE_EXPR, "Each view is a function of the one before");

    /* The slice asks the reshape for 4*i + 1, whose quotient by 4 is i and whose remainder is 1. */
    const char *kernel = print_stage(cx, TL_STAGE_KERNELS, "Put into each other, and simplified");
    claim(kernel_count(cx) == 1 && !strchr(kernel, '%'), "one kernel is left, with no remainder");

    /* A kernel's heading with no steps under it asks for plain loops. Lesson 6 has more. */
    const tl_options *plain = TL_OPTIONS(.schedule = "tenlo schedule 1\n"
                                                     "kernel0\n");
    const char *loops = print_stage_for(cx, plain, TL_STAGE_LOOPS, "The ends leave the loop");
    claim(!strstr(loops, " if "), "a pad of known size needs no mask");

    tl_program *program;
    or_exit(tl_compile(cx, TL_OPTIONS(.device = device), &program));
    float *in = random_floats((size_t)ROWS * COLUMNS, 1), y[COLUMNS + 2];
    or_exit(tl_run(program, (const void *[]){in}, (void *[]){y}));
    claim(y[0] == 0 && y[COLUMNS + 1] == 0, "the ends are zero");
    for (int j = 0; j < COLUMNS; j++)
        claim(y[j + 1] == -in[COLUMNS + j], "the rest is row 1, negated");

    free(in);
    tl_program_free(program);
    tl_context_free(cx);
}

/* A size is an index too, so one that only the run knows takes the same path. Eight lanes may then
 * reach past the end. The last vector gets a copy of the body, and only that copy is masked. */
static void unknown_length(tl_device device)
{
    tl_context *cx = tl_context_create();
    tl_output(cx, "y", tl_neg(cx, tl_input(cx, "x", TL_F32, TL_SHAPE(tl_symbol(cx, "n")))));

    const char *vectors = "tenlo schedule 1\n"
                          "kernel0\n"
                          "split j0 by 8 -> block lane\n"
                          "mark lane vector\n";
    const tl_options *options = TL_OPTIONS(.device = device, .schedule = vectors);
    print_stage_for(cx, options, TL_STAGE_LOOPS, "Whole vectors, and then one under a mask");

    tl_program *program;
    or_exit(tl_compile(cx, options, &program));
    enum { LONGEST = 3 * LANES };
    float *x = random_floats(LONGEST, 2);
    for (int64_t n = 0; n <= LONGEST; n++) {
        float y[LONGEST] = {0};
        or_exit(tl_run_with(program, (const void *[]){x}, (void *[]){y},
                            TL_RUN_OPTIONS(.symbols = &n)));
        for (int i = 0; i < LONGEST; i++)
            claim(y[i] == (i < n ? -x[i] : 0), "a run writes n elements and no more");
    }
    printf("One program served every length from 0 to %d.\n", LONGEST);

    free(x);
    tl_program_free(program);
    tl_context_free(cx);
}

int main(void)
{
    tl_device device = best_device();
    four_views(device);
    unknown_length(device);
    return EXIT_SUCCESS;
}
