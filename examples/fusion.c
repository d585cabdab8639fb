/* Lesson 3: fusion decides what is stored.
 *
 * Any tensor could be put into its readers, as the views of lesson 2 were. That saves a trip to
 * memory, but repeats the tensor's work wherever an element is read again. So fusion asks one
 * question of each tensor: how often would an element be computed there? A tensor that is stored
 * ends a kernel. In the printed kernels it has a name like tmp0, and one like t1 is a row that is
 * kept at hand inside a kernel. */
#include <math.h>

#include "lesson.h"

enum { SIZE = 64, ELEMENTS = SIZE * SIZE };

static tl_tensor *epilogue(tl_context *cx, tl_tensor *x, tl_tensor *w)
{
    return tl_relu(cx, tl_add(cx, tl_matmul(cx, x, w), x));
}

static tl_tensor *read_twice(tl_context *cx, tl_tensor *x, tl_tensor *w)
{
    tl_tensor *product = tl_matmul(cx, x, w);
    return tl_add(cx, product, tl_transpose(cx, product, 0, 1));
}

static tl_tensor *costly_operand(tl_context *cx, tl_tensor *x, tl_tensor *w)
{
    return tl_matmul(cx, tl_exp(cx, x), w);
}

static tl_tensor *softmax(tl_context *cx, tl_tensor *x, tl_tensor *w)
{
    return tl_softmax(cx, tl_mul(cx, x, w), -1);
}

static tl_tensor *attention(tl_context *cx, tl_tensor *x, tl_tensor *w)
{
    tl_tensor *scores = tl_matmul(cx, x, tl_transpose(cx, w, 0, 1));
    return tl_matmul(cx, tl_softmax(cx, scores, -1), w);
}

typedef struct example {
    tl_tensor *(*describe)(tl_context *cx, tl_tensor *x, tl_tensor *w);
    int kernels;
    const char *why;
} example;

static const example examples[] = {
    {epilogue, 1, "each sum is read once, so the add and the relu take it from its register"},
    {read_twice, 2, "each sum is read in two places, so the product is stored"},
    {costly_operand, 2, "a product reads an operand once per column, so the exp is stored"},
    {softmax, 1, "softmax passes over one row three times, so only that row is kept"},
    {attention, 1, "a row of scores feeds one row of the result, so the scores are never stored"},
};

static void run_on(tl_context *cx, tl_device device, const float *x, const float *w, float *y)
{
    tl_program *program;
    or_exit(tl_compile(cx, TL_OPTIONS(.device = device), &program));
    or_exit(tl_run(program, (const void *[]){x, w}, (void *[]){y}));
    tl_program_free(program);
}

int main(void)
{
    tl_device device = best_device();
    float *x = random_floats(ELEMENTS, 1), *w = random_floats(ELEMENTS, 2);
    for (size_t i = 0; i < sizeof examples / sizeof *examples; i++) {
        const example *e = &examples[i];
        tl_context *cx = tl_context_create();
        tl_tensor *first = tl_input(cx, "x", TL_F32, TL_SHAPE(SIZE, SIZE));
        tl_tensor *second = tl_input(cx, "w", TL_F32, TL_SHAPE(SIZE, SIZE));
        tl_output(cx, "y", e->describe(cx, first, second));
        print_stage(cx, TL_STAGE_KERNELS, e->why);
        claim(kernel_count(cx) == e->kernels, e->why);

        /* The interpreter does not fuse, so it is the judge of what fusion did. */
        float fused[ELEMENTS], unfused[ELEMENTS];
        run_on(cx, device, x, w, fused);
        run_on(cx, TL_DEVICE_REFERENCE, x, w, unfused);
        for (int j = 0; j < ELEMENTS; j++)
            claim(fabsf(fused[j] - unfused[j]) <= 1e-4f, "fusion changes only the last bits");
        tl_context_free(cx);
    }
    free(x);
    free(w);
    return EXIT_SUCCESS;
}
