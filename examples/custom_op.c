/* Lesson 4: an op of your own.
 *
 * A rule says what shape an op's result has, and what one element of it is. It never says how to
 * loop. That is all that tenlo knows of its built-in ops too, so yours is fused, vectorised and
 * threaded as they are.
 *
 * Our op is the rotary position embedding of language models, which turns each pair of features
 * by an angle. With h half the length of a row:
 *
 *     y[t, d] = x[t, d] * cos(angle[t, d])     - x[t, d + h] * sin(angle[t, d])       if d < h
 *               x[t, d] * cos(angle[t, d - h]) + x[t, d - h] * sin(angle[t, d - h])   otherwise
 */
#include <math.h>

#include "lesson.h"

enum { TOKENS = 37, HALF = 32, WIDTH = 2 * HALF };
enum { X, ANGLE }; /* the op's inputs */

/* The place to refuse inputs that make no sense. The message reaches whoever compiles. */
static int rotary_shape(void *state, tl_context *cx, tl_tensor *const *in, tl_extent *extents)
{
    (void)state;
    extents[0] = tl_dim(cx, in[X], 0);
    extents[1] = tl_dim(cx, in[X], 1);
    if (tl_rank(in[X]) != 2 || tl_rank(in[ANGLE]) != 2 || extents[0] != tl_dim(cx, in[ANGLE], 0) ||
        extents[1] != 2 * tl_dim(cx, in[ANGLE], 1))
        tl_reject(cx, TL_ERR_SHAPE, "rotary: needs x of [tokens, 2h] and angle of [tokens, h]");
    return 2;
}

/* This runs once, while the graph is built, and not once per element: t and d are symbols. They
 * are scalar tensors, so the ordinary ops do arithmetic on them. */
static tl_tensor *rotary_element(void *state, tl_context *cx, tl_tensor *const *in,
                                 tl_list position)
{
    (void)state;
    tl_tensor *t = position.at[0], *d = position.at[1];
    tl_tensor *half = tl_extent_value(cx, tl_dim(cx, in[ANGLE], 1));
    tl_tensor *angle = tl_at(cx, in[ANGLE], TL_LIST(t, tl_remainder(cx, d, half)));

    /* A read outside a tensor gives zero, so exactly one of these two is real. */
    tl_tensor *earlier = tl_at(cx, in[X], TL_LIST(t, tl_sub(cx, d, half)));
    tl_tensor *later = tl_at(cx, in[X], TL_LIST(t, tl_add(cx, d, half)));

    return tl_add(cx, tl_mul(cx, tl_at(cx, in[X], position), tl_cos(cx, angle)),
                  tl_mul(cx, tl_sub(cx, earlier, later), tl_sin(cx, angle)));
}

/* y = relu(rotary(x + bias, angle)): a built-in op on each side of ours. */
static tl_context *describe_model(int64_t angles_per_token)
{
    tl_context *cx = tl_context_create();
    tl_register_rule(cx, TL_RULE(.name = "rotary", .input_count = 2, .shape = rotary_shape,
                                 .element = rotary_element));

    tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(TOKENS, WIDTH));
    tl_tensor *bias = tl_input(cx, "bias", TL_F32, TL_SHAPE(WIDTH));
    tl_tensor *angle = tl_input(cx, "angle", TL_F32, TL_SHAPE(TOKENS, angles_per_token));
    tl_output(cx, "y", tl_relu(cx, tl_apply(cx, "rotary", TL_LIST(tl_add(cx, x, bias), angle))));
    return cx;
}

static int count_wrong(const float *x, const float *bias, const float *angle, const float *y)
{
    int wrong = 0;
    for (int t = 0; t < TOKENS; t++, x += WIDTH, y += WIDTH, angle += HALF) {
        for (int d = 0; d < HALF; d++) {
            float a = x[d] + bias[d], b = x[d + HALF] + bias[d + HALF];
            float cosine = cosf(angle[d]), sine = sinf(angle[d]);
            wrong += !(fabsf(y[d] - fmaxf(a * cosine - b * sine, 0)) <= 1e-5f);
            wrong += !(fabsf(y[d + HALF] - fmaxf(b * cosine + a * sine, 0)) <= 1e-5f);
        }
    }
    return wrong;
}

int main(void)
{
    tl_context *cx = describe_model(HALF);
    print_stage(cx, TL_STAGE_GRAPH, "Three ops: add, ours, relu");
    print_stage(cx, TL_STAGE_KERNELS, "One kernel, with nothing stored between them");
    claim(kernel_count(cx) == 1, "a rule fuses with its neighbours");

    tl_program *program;
    or_exit(tl_compile(cx, TL_OPTIONS(.device = best_device()), &program));
    tl_context_free(cx);

    float *x = random_floats((size_t)TOKENS * WIDTH, 1), *bias = random_floats(WIDTH, 2);
    float *angle = random_floats((size_t)TOKENS * HALF, 3);
    float y[TOKENS * WIDTH];
    or_exit(tl_run(program, (const void *[]){x, bias, angle}, (void *[]){y}));
    int wrong = count_wrong(x, bias, angle, y);
    printf("%d of %d elements differ from plain C.\n", wrong, TOKENS * WIDTH);
    free(x);
    free(bias);
    free(angle);
    tl_program_free(program);

    /* And this is what a caller who gets the shapes wrong is told. */
    cx = describe_model(HALF + 1);
    bool refused = tl_context_status(cx) == TL_ERR_SHAPE;
    printf("With one angle too many: %s\n", refused ? tl_last_error() : "accepted");
    tl_context_free(cx);
    return wrong == 0 && refused ? EXIT_SUCCESS : EXIT_FAILURE;
}
