/* Lesson 9: fitting the parameters of an op of your own.
 *
 * A rule gives an op's elements, and that is all that tl_grad needs to find its gradient. Our op
 * draws a spectrum as a sum of bell curves, each with a height, a centre and a width:
 *
 *     y[t] = sum over k of  height[k] * exp(-((t / SAMPLES - centre[k]) / width[k])^2)
 *
 * We recover those numbers from noisy samples by gradient descent. The op, the loss, the gradient
 * and the update are one program, and each run of it is one step. */
#include <math.h>

#include "lesson.h"

enum { SAMPLES = 256, PEAKS = 3, STEPS = 2000 };
enum { HEIGHT, CENTRE, WIDTH, FIELDS };

static int spectrum_shape(void *state, tl_context *cx, tl_tensor *const *in, tl_extent *extents)
{
    (void)state, (void)cx, (void)in;
    extents[0] = SAMPLES;
    return 1;
}

static tl_tensor *spectrum_element(void *state, tl_context *cx, tl_tensor *const *in,
                                   tl_list position)
{
    (void)state;
    tl_tensor *k = tl_index(cx, "k", tl_dim(cx, in[0], 0)), *peak[FIELDS];
    for (int field = 0; field < FIELDS; field++)
        peak[field] = tl_at(cx, in[0], TL_LIST(k, tl_int(cx, field)));
    tl_tensor *place = tl_div(cx, position.at[0], tl_float(cx, SAMPLES));
    tl_tensor *distance = tl_div(cx, tl_sub(cx, place, peak[CENTRE]), peak[WIDTH]);
    tl_tensor *bell = tl_exp(cx, tl_neg(cx, tl_mul(cx, distance, distance)));
    return tl_fold(cx, TL_SUM, TL_LIST(k), tl_mul(cx, peak[HEIGHT], bell));
}

static tl_context *describe_step(void)
{
    tl_context *cx = tl_context_create();
    tl_register_rule(cx, TL_RULE(.name = "spectrum", .input_count = 1, .shape = spectrum_shape,
                                 .element = spectrum_element));
    tl_tensor *peaks = tl_input(cx, "peaks", TL_F32, TL_SHAPE(PEAKS, FIELDS));
    tl_tensor *velocity = tl_input(cx, "velocity", TL_F32, TL_SHAPE(PEAKS, FIELDS));
    tl_tensor *measured = tl_input(cx, "measured", TL_F32, TL_SHAPE(SAMPLES));

    tl_tensor *error = tl_sub(cx, tl_apply(cx, "spectrum", TL_LIST(peaks)), measured);
    tl_tensor *loss = tl_mean(cx, tl_mul(cx, error, error), TL_ALL_AXES, false), *gradient;
    or_exit(tl_grad(cx, loss, NULL, TL_LIST(peaks), &gradient));

    /* The gradient is a tensor like any other, so descent with momentum is just more ops. */
    velocity = tl_add(cx, tl_mul(cx, velocity, tl_float(cx, 0.9)), gradient);
    tl_output(cx, "new_peaks", tl_sub(cx, peaks, tl_mul(cx, velocity, tl_float(cx, 0.005))));
    tl_output(cx, "new_velocity", velocity);
    tl_output(cx, "loss", loss);
    tl_set_output_in_place(cx, 0, 0);
    tl_set_output_in_place(cx, 1, 1);
    return cx;
}

static const float truth[PEAKS][FIELDS] = {
    {1, 0.25f, 0.06f}, {0.5f, 0.5f, 0.1f}, {0.8f, 0.8f, 0.05f}};

static float *measure(void)
{
    float *samples = random_floats(SAMPLES, 1);
    for (int t = 0; t < SAMPLES; t++) {
        samples[t] *= 0.02f;
        for (int k = 0; k < PEAKS; k++) {
            float distance = ((float)t / SAMPLES - truth[k][CENTRE]) / truth[k][WIDTH];
            samples[t] += truth[k][HEIGHT] * expf(-distance * distance);
        }
    }
    return samples;
}

int main(void)
{
    tl_context *cx = describe_step();
    print_stage(cx, TL_STAGE_KERNELS, "One step: the op, its gradient and the update");
    tl_program *step;
    or_exit(tl_compile(cx, TL_OPTIONS(.device = best_device()), &step));
    tl_context_free(cx);

    float peaks[PEAKS][FIELDS] = {{0.5f, 0.2f, 0.1f}, {0.5f, 0.55f, 0.1f}, {0.5f, 0.85f, 0.1f}};
    float velocity[PEAKS][FIELDS] = {{0}}, *measured = measure(), loss;
    for (int i = 0; i <= STEPS; i++) {
        or_exit(tl_run(step, (const void *[]){peaks, velocity, measured},
                       (void *[]){peaks, velocity, &loss}));
        if (i % (STEPS / 10) == 0)
            printf("step %4d: loss %.6f\n", i, loss);
    }
    free(measured);
    tl_program_free(step);

    for (int k = 0; k < PEAKS; k++) {
        printf("peak %d: height %.3f, centre %.3f, width %.3f\n", k, peaks[k][HEIGHT],
               peaks[k][CENTRE], peaks[k][WIDTH]);
        for (int field = 0; field < FIELDS; field++)
            claim(fabsf(peaks[k][field] - truth[k][field]) < 0.02f, "descent finds the peaks");
    }
    return EXIT_SUCCESS;
}
