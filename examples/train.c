/* Lesson 10: training a convolutional network.
 *
 * The network learns which way a line runs in a noisy image. A step has a forward pass, a backward
 * pass and an update. All three are one program, which changes the weights where they lie, so the
 * host's loop only draws images. */
#include <math.h>

#include "lesson.h"

enum { BATCH = 16, SIDE = 8, FILTERS = 8, CLASSES = 4, STEPS = 60 };
enum { KERNELS, HEAD, WEIGHTS };

static tl_context *describe_step(void)
{
    tl_context *cx = tl_context_create();
    tl_tensor *weights[WEIGHTS], *gradients[WEIGHTS];
    weights[KERNELS] = tl_input(cx, "kernels", TL_F32, TL_SHAPE(FILTERS, 1, 3, 3));
    weights[HEAD] = tl_input(cx, "head", TL_F32, TL_SHAPE(FILTERS, CLASSES));
    tl_tensor *images = tl_input(cx, "images", TL_F32, TL_SHAPE(BATCH, 1, SIDE, SIDE));
    tl_tensor *labels = tl_input(cx, "labels", TL_I32, TL_SHAPE(BATCH));

    tl_tensor *features = tl_relu(cx, tl_conv(cx, images, weights[KERNELS], NULL, 1, NULL));
    tl_tensor *strongest = tl_max(cx, features, TL_INTS(2, 3), false);
    tl_tensor *log_odds = tl_log_softmax(cx, tl_matmul(cx, strongest, weights[HEAD]), 1);

    /* The cross-entropy reads one class of each image. Its gradient is a scatter. */
    tl_tensor *i = tl_index(cx, "i", BATCH);
    tl_tensor *right = tl_at(cx, log_odds, TL_LIST(i, tl_at(cx, labels, TL_LIST(i))));
    tl_tensor *loss = tl_div(cx, tl_fold(cx, TL_SUM, TL_LIST(i), right), tl_float(cx, -BATCH));
    or_exit(tl_grad(cx, loss, NULL, (tl_list){weights, WEIGHTS}, gradients));

    for (int k = 0; k < WEIGHTS; k++) {
        tl_output(cx, k == KERNELS ? "new_kernels" : "new_head",
                  tl_sub(cx, weights[k], tl_mul(cx, gradients[k], tl_float(cx, 0.2))));
        tl_set_output_in_place(cx, k, k);
    }
    tl_output(cx, "loss", loss);
    return cx;
}

/* Each image has a line across, down, or along either diagonal. No two steps see the same. */
static float *draw_images(int step, int32_t *labels)
{
    float *pixels = random_floats((size_t)BATCH * SIDE * SIDE, 100 + (uint32_t)step),
          *pixel = pixels;
    for (int i = 0; i < BATCH; i++) {
        int place = 2 + (step + i / CLASSES) % 4;
        labels[i] = i % CLASSES;
        for (int y = 0; y < SIDE; y++) {
            for (int x = 0; x < SIDE; x++, pixel++) {
                int across[CLASSES] = {y, x, y - x + SIDE / 2, y + x - SIDE / 2};
                *pixel = 0.3f * *pixel + (float)(across[labels[i]] == place);
            }
        }
    }
    return pixels;
}

static void plot(const float *losses)
{
    enum { ROWS = 12 };
    float highest = 0;
    for (int step = 0; step < STEPS; step++)
        highest = fmaxf(highest, losses[step]);
    for (int row = ROWS; row >= 0; row--) {
        printf("%5.2f |", highest * (float)row / ROWS);
        for (int step = 0; step < STEPS; step++)
            putchar(lroundf(losses[step] / highest * ROWS) == row ? '*' : ' ');
        putchar('\n');
    }
    printf("       1%*d\n", STEPS - 1, STEPS);
}

int main(void)
{
    tl_context *cx = describe_step();
    print_stage(cx, TL_STAGE_KERNELS, "One step: forward, backward and the update");
    tl_program *program;
    or_exit(tl_compile(cx, TL_OPTIONS(.device = best_device()), &program));
    tl_context_free(cx);

    float *kernels = random_floats((size_t)FILTERS * 3 * 3, 1);
    float head[FILTERS][CLASSES] = {{0}}, losses[STEPS];
    for (int step = 0; step < STEPS; step++) {
        int32_t labels[BATCH];
        float *images = draw_images(step, labels);
        or_exit(tl_run(program, (const void *[]){kernels, head, images, labels},
                       (void *[]){kernels, head, &losses[step]}));
        free(images);
        printf("\rstep %d of %d: loss %.3f", step + 1, STEPS, losses[step]);
        fflush(stdout);
    }
    free(kernels);
    tl_program_free(program);

    puts("\n");
    plot(losses);
    claim(losses[STEPS - 1] < losses[0] / 5, "the network learns");
    return EXIT_SUCCESS;
}
