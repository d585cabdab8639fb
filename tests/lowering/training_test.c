/* What a training step asks of the compiler: weights that change, and many outputs. */
#include "tests/common/dice.h"
#include "tests/common/ledger.h"
#include "tests/common/ptx.h"
#include "tests/common/trial.h"

#include <stdio.h>

static void need_llvm(void)
{
    if (!TENLO_WITH_LLVM) {
        print_message("skipped: this build has no LLVM\n");
        skip();
    }
}

static void expect_convolution(trial *t, tl_shape image, tl_shape filters, int stride, int padding)
{
    tl_context *cx = t->cx;
    tl_window window = {.stride = TL_INTS(stride, stride), .pad_before = TL_INTS(padding, padding)};
    tl_tensor *x = unknown(t, TL_F32, image), *w = unknown(t, TL_F32, filters), *gradients[2];
    tl_tensor *y = tl_conv(cx, x, w, NULL, 1, &window);
    assert_int_equal(tl_grad(cx, y, tl_sign(cx, y), TL_LIST(x, w), gradients), TL_OK);
    EXPECT_AS_INTERPRETED(y);
    EXPECT_AS_INTERPRETED(gradients[0]);
    EXPECT_AS_INTERPRETED(gradients[1]);
}

static void random_convolutions_and_their_gradients(void **state)
{
    (void)state;
    seed_range seeds = seeds_to_try(4);
    for (uint64_t seed = seeds.first; seed < seeds.first + seeds.count; seed++) {
        dice d = {seed};
        trial *t = begin_trial();
        int size = roll(&d, 1, 4), stride = roll(&d, 1, 3), padding = roll(&d, 0, size / 2);
        int inputs = roll(&d, 1, 20), outputs = roll(&d, 1, 40), width = roll(&d, 4, 7);
        tl_extent height = one_in(&d, 4) ? given_symbol(t, "h", 5) : roll(&d, 4, 7);
        expect_convolution(t, TL_SHAPE(roll(&d, 1, 2), inputs, height, width),
                           TL_SHAPE(outputs, inputs, size, size), stride, padding);
        end_trial(t);
    }
}

TRIAL(a_long_fold_over_changing_weights_is_cut_by_channels)
{
    expect_convolution(t, TL_SHAPE(1, 250, 3, 3), TL_SHAPE(9, 250, 3, 3), 1, 1);
    expect_convolution(t, TL_SHAPE(1, 9, 3, 3), TL_SHAPE(250, 9, 3, 3), 1, 1);
}

TRIAL(such_weights_may_be_converted_as_they_are_read)
{
    tl_window window = {.pad_before = TL_INTS(1, 1)};
    tl_tensor *x = unknown(t, TL_BF16, TL_SHAPE(5, 9, 3, 3)), *gradient;
    tl_tensor *y = tl_conv(cx, x, unknown(t, TL_BF16, TL_SHAPE(256, 9, 3, 3)), NULL, 1, &window);
    tl_tensor *seed = unknown(t, TL_BF16, TL_SHAPE(5, 256, 3, 3));
    assert_int_equal(tl_grad(cx, y, seed, TL_LIST(x), &gradient), TL_OK);
    EXPECT_AS_INTERPRETED(gradient);
}

TRIAL(each_phase_of_a_stride_has_only_its_own_taps)
{
    expect_convolution(t, TL_SHAPE(1, 8, 6, 6), TL_SHAPE(11, 8, 3, 3), 2, 1);
    const char *kernels = printed_stage(t, "x86-64-v3", TL_STAGE_EXPR);
    assert_int_equal(occurrences(kernels, "= sum(j < 11, r < 2, r_2 < 2)"), 1);
    assert_int_equal(occurrences(kernels, "= sum(j < 11) "), 1);
}

TRIAL(the_next_panel_is_fetched_while_a_few_rows_are_multiplied)
{
    tl_tensor *rows = unknown(t, TL_F32, TL_SHAPE(20, 16));
    tl_tensor *weights = unknown(t, TL_F32, TL_SHAPE(1 << 15, 16));
    tl_tensor *y = tl_matmul(cx, rows, tl_transpose(cx, weights, 0, 1));
    EXPECT_AS_INTERPRETED(y);
    assert_true(occurrences(printed_stage(t, "x86-64-v3", TL_STAGE_LOOPS), "for step < ") > 0);
}

enum { LAYERS = 6, BATCH = 64, WIDTH = 32 };

/* Its inputs are the weights and then the batch. Each weight is updated in place. */
static tl_program *compile_step(void)
{
    tl_context *cx = tl_context_create();
    tl_tensor *weights[LAYERS], *gradients[LAYERS];
    char name[16];
    for (int i = 0; i < LAYERS; i++) {
        snprintf(name, sizeof name, "w%d", i);
        weights[i] = tl_input(cx, name, TL_F32, TL_SHAPE(WIDTH, WIDTH));
    }
    tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(BATCH, WIDTH));
    for (int i = 0; i < LAYERS; i++)
        x = tl_tanh(cx, tl_matmul(cx, x, weights[i]));
    tl_tensor *loss = tl_mean(cx, tl_mul(cx, x, x), TL_ALL_AXES, false);
    assert_int_equal(tl_grad(cx, loss, NULL, (tl_list){weights, LAYERS}, gradients), TL_OK);
    for (int i = 0; i < LAYERS; i++) {
        snprintf(name, sizeof name, "new_w%d", i);
        tl_output(cx, name, tl_sub(cx, weights[i], tl_mul(cx, gradients[i], tl_float(cx, 0.1))));
        tl_set_output_in_place(cx, i, i);
    }
    tl_output(cx, "loss", loss);
    tl_program *program;
    assert_int_equal(tl_compile(cx, NULL, &program), TL_OK);
    tl_context_free(cx);
    return program;
}

static void a_warm_step_allocates_nothing_and_learns(void **state)
{
    (void)state;
    need_llvm();
    static float weights[LAYERS][WIDTH][WIDTH], batch[BATCH][WIDTH];
    float loss, first_loss;
    const void *inputs[LAYERS + 1] = {[LAYERS] = batch};
    void *outputs[LAYERS + 1] = {[LAYERS] = &first_loss};
    for (int i = 0; i < LAYERS; i++) {
        inputs[i] = outputs[i] = weights[i];
        for (int k = 0; k < WIDTH; k++)
            weights[i][k][k] = batch[i][k] = 1;
    }
    ledger book = {0};
    open_ledger(&book);
    tl_program *program = compile_step();
    assert_int_equal(tl_run(program, inputs, outputs), TL_OK);
    long warm = book.requests;
    outputs[LAYERS] = &loss;
    for (int step = 0; step < 10; step++)
        assert_int_equal(tl_run(program, inputs, outputs), TL_OK);
    assert_int_equal(book.requests, warm);
    assert_true(loss < first_loss);
    tl_program_free(program);
    close_ledger(&book);
}

/* The activations, and two adjoints. In the order of the outputs, each layer would keep its own. */
static void a_step_keeps_no_adjoint_waiting(void **state)
{
    (void)state;
    need_llvm();
    tl_program *program = compile_step();
    size_t bytes;
    assert_int_equal(tl_program_workspace_bytes(program, NULL, &bytes), TL_OK);
    assert_in_range(bytes, 0, sizeof(float) * BATCH * WIDTH * (LAYERS + 2));
    tl_program_free(program);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_convolutions_and_their_gradients),
        cmocka_unit_test(a_long_fold_over_changing_weights_is_cut_by_channels),
        cmocka_unit_test(such_weights_may_be_converted_as_they_are_read),
        cmocka_unit_test(each_phase_of_a_stride_has_only_its_own_taps),
        cmocka_unit_test(the_next_panel_is_fetched_while_a_few_rows_are_multiplied),
        cmocka_unit_test(a_warm_step_allocates_nothing_and_learns),
        cmocka_unit_test(a_step_keeps_no_adjoint_waiting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
