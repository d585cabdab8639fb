/* Convolutions on a CPU: layouts, padding and Winograd's algorithm. */
#include "tests/common/dice.h"
#include "tests/common/ptx.h"
#include "tests/common/trial.h"

#include <math.h>

#define KERNELS() printed_stage(t, "x86-64-v3", TL_STAGE_KERNELS)

static tl_tensor *convolve(trial *t, tl_tensor *x, int64_t outputs, int64_t side, int64_t groups,
                           tl_window window)
{
    int64_t inputs = tl_dim(t->cx, x, 1) / groups;
    tl_tensor *weights = known(t, "w", TL_SHAPE(outputs, inputs, side, side), 1.0 / 16);
    return tl_conv(t->cx, x, weights, known(t, "b", TL_SHAPE(outputs), 1), groups, &window);
}

#define SAME ((tl_window){.pad_before = TL_INTS(1, 1)})

TRIAL(large_images_take_tiles_of_four)
{
    t->approximate = true;
    t->closeness = ROUGH;
    tl_tensor *x = unknown(t, TL_F32, TL_SHAPE(2, 19, 27, 30));
    tl_window uneven = {.pad_before = TL_INTS(2, 0), .pad_after = TL_INTS(0, 1)};
    EXPECT_AS_INTERPRETED(tl_relu(cx, convolve(t, x, 21, 3, 1, uneven)));
    assert_int_equal(occurrences(KERNELS(), "# winograd input"), 1);
    assert_true(occurrences(KERNELS(), "p < 6") > 0);
}

TRIAL(small_images_take_tiles_of_two)
{
    t->approximate = true;
    t->closeness = ROUGH;
    EXPECT_AS_INTERPRETED(convolve(t, unknown(t, TL_F32, TL_SHAPE(1, 64, 13, 14)), 67, 3, 1, SAME));
    assert_true(occurrences(KERNELS(), "p < 4") > 0);
}

TRIAL(a_symbolic_batch_is_no_obstacle)
{
    t->approximate = true;
    t->closeness = ROUGH;
    tl_tensor *x = unknown(t, TL_F32, TL_SHAPE(given_symbol(t, "batch", 3), 24, 20, 19));
    EXPECT_AS_INTERPRETED(convolve(t, convolve(t, x, 32, 3, 1, SAME), 17, 3, 1,
                                   (tl_window){.stride = TL_INTS(2, 2)}));
    assert_int_equal(occurrences(KERNELS(), "# winograd input"), 1);
}

TRIAL(weights_may_be_inputs)
{
    t->approximate = true;
    t->closeness = ROUGH;
    tl_tensor *x = unknown(t, TL_F32, TL_SHAPE(1, given_symbol(t, "channels", 18), 29, 30));
    x = tl_conv(cx, x, unknown(t, TL_F32, TL_SHAPE(20, tl_dim(cx, x, 1), 3, 3)), NULL, 1, &SAME);
    x = tl_conv(cx, x, unknown(t, TL_F32, TL_SHAPE(12, 20, 1, 1)), NULL, 1, NULL);
    EXPECT_AS_INTERPRETED(tl_mul(cx, x, tl_float(cx, 1.0 / 64)));
    assert_int_equal(occurrences(KERNELS(), "# winograd weights"), 1);
    assert_int_equal(occurrences(KERNELS(), "once "), 0);
}

TRIAL(a_nan_keeps_to_its_window_by_default)
{
    enum { CHANNELS = 32, SIDE = 24, COUNT = CHANNELS * SIDE * SIDE };
    double *pixels = new_values(t, COUNT);
    pixels[5 * SIDE + 6] = NAN;
    tl_tensor *x = given(t, TL_F32, TL_SHAPE(1, CHANNELS, SIDE, SIDE), (numbers){pixels, COUNT});
    tl_tensor *spoiled = tl_cast(cx, tl_isnan(cx, convolve(t, x, CHANNELS, 3, 1, SAME)), TL_I32);
    EXPECT(tl_sum(cx, spoiled, TL_ALL_AXES, false), TL_I32, TL_NONE, VALUES(9 * CHANNELS));
    assert_int_equal(occurrences(KERNELS(), "winograd"), 0);
}

TRIAL(zeros_stay_exact_by_default)
{
    enum { CHANNELS = 32, SIDE = 24, COUNT = CHANNELS * SIDE * SIDE, BLANK_ROWS = 7 };
    double *pixels = new_values(t, COUNT);
    for (int i = 0; i < COUNT; i++)
        pixels[i] = i / SIDE % SIDE < BLANK_ROWS ? 0 : 1.1 + i % 13;
    tl_tensor *x = given(t, TL_F32, TL_SHAPE(1, CHANNELS, SIDE, SIDE), (numbers){pixels, COUNT});
    tl_tensor *ones = tl_expand(cx, tl_float(cx, 1), TL_SHAPE(CHANNELS, CHANNELS, 3, 3));
    tl_tensor *zero = tl_eq(cx, tl_conv(cx, x, ones, NULL, 1, &SAME), tl_float(cx, 0));
    EXPECT(tl_sum(cx, tl_cast(cx, zero, TL_I32), TL_ALL_AXES, false), TL_I32, TL_NONE,
           VALUES(CHANNELS * SIDE * (BLANK_ROWS - 1)));
}

TRIAL(approximate_is_refused_together_with_strict)
{
    EXPECT_AS_INTERPRETED(convolve(t, unknown(t, TL_F32, TL_SHAPE(1, 2, 4, 4)), 2, 3, 1, SAME));
    tl_program *program;
    assert_int_equal(tl_compile(cx, TL_OPTIONS(.strict = true, .approximate = true), &program),
                     TL_ERR_ARGUMENT);
    assert_int_equal(occurrences(tl_last_error(), "strict forbids what approximate allows"), 1);
}

TRIAL(the_layout_is_carried_from_layer_to_layer)
{
    t->closeness = ROUGH;
    tl_window halving = {.stride = TL_INTS(2, 2), .pad_before = TL_INTS(1, 1)};
    tl_tensor *x =
        tl_relu(cx, convolve(t, unknown(t, TL_F32, TL_SHAPE(2, 3, 21, 19)), 12, 5, 1, SAME));
    x = tl_max_pool(cx, x, TL_INTS(3, 3), &halving);
    tl_tensor *branch = convolve(t, convolve(t, x, 12, 3, 12, SAME), 12, 1, 1, (tl_window){0});
    x = convolve(t, tl_add(cx, x, branch), 9, 3, 1, (tl_window){.dilation = TL_INTS(2, 1)});
    EXPECT_AS_INTERPRETED(x);
    EXPECT_AS_INTERPRETED(tl_mean(cx, x, TL_INTS(2, 3), false));
    /* The max pool's result has its 12 channels last, and no image is ever turned to get there. */
    assert_true(occurrences(KERNELS(), "< 10, l < 9, j < 12] =") > 0);
    assert_int_equal(occurrences(KERNELS(), "run "), 10); /* three of them pad the input */
}

TRIAL(other_types_and_ranks_keep_their_sums_exact)
{
    tl_tensor *line = unknown(t, TL_F64, TL_SHAPE(2, 5, 37));
    tl_tensor *taps = tl_cast(cx, known(t, "w", TL_SHAPE(9, 5, 4), 1), TL_F64);
    EXPECT_AS_INTERPRETED(tl_conv(cx, line, taps, NULL, 1, &(tl_window){.pad_before = TL_INTS(3)}));
    tl_tensor *volume = unknown(t, TL_F16, TL_SHAPE(1, 2, 5, 6, 7));
    tl_tensor *cube = tl_cast(cx, known(t, "w", TL_SHAPE(17, 2, 2, 3, 2), 1), TL_F16);
    EXPECT_AS_INTERPRETED(
        tl_conv(cx, volume, cube, NULL, 1, &(tl_window){.pad_before = TL_INTS(0, 1, 1)}));
    EXPECT_AS_INTERPRETED(convolve(t, unknown(t, TL_F32, TL_SHAPE(1, 150, 5, 4)), 18, 3, 1,
                                   (tl_window){.stride = TL_INTS(2, 1)}));
}

TRIAL(weights_may_vary_with_a_batch_that_is_likely_to_be_1)
{
    t->approximate = true;
    tl_tensor *n = tl_extent_value(cx, given_symbol(t, "n", 256));
    tl_extent batch = tl_as_extent(cx, tl_floor_div(cx, n, tl_int(cx, 128)));
    tl_tensor *b = tl_index(cx, "b", batch), *o = tl_index(cx, "o", 16), *c = tl_index(cx, "c", 16),
              *y = tl_index(cx, "y", 12), *x = tl_index(cx, "x", 12), *r = tl_index(cx, "r", 3),
              *s = tl_index(cx, "s", 3);
    tl_tensor *image =
        tl_expand(cx, unknown(t, TL_F32, TL_SHAPE(1, 16, 14, 14)), TL_SHAPE(batch, 16, 14, 14));
    tl_tensor *weights = known(t, "w", TL_SHAPE(2, 16, 16, 3, 3), 1);
    tl_tensor *term =
        tl_mul(cx, tl_at(cx, image, TL_LIST(b, c, tl_add(cx, y, r), tl_add(cx, x, s))),
               tl_at(cx, weights, TL_LIST(b, o, c, r, s)));
    EXPECT_AS_INTERPRETED(
        tl_compute(cx, TL_LIST(b, o, y, x), tl_fold(cx, TL_SUM, TL_LIST(c, r, s), term)));
}

TRIAL(a_layer_writes_into_the_padding_of_the_next)
{
    t->closeness = ROUGH;
    tl_tensor *x =
        unknown(t, TL_F32, TL_SHAPE(1, 3, given_symbol(t, "h", 5), given_symbol(t, "w", 14)));
    x = tl_relu(cx, convolve(t, x, 16, 3, 1, SAME));
    EXPECT_AS_INTERPRETED(tl_add(cx, x, convolve(t, x, 16, 3, 1, SAME)));
    assert_int_equal(occurrences(KERNELS(), ", tmp3)  # conv, add, relu"), 1);
    assert_int_equal(occurrences(KERNELS(), "tmp3[0, s + k, t + l, r] *"), 1);
}

static tl_tensor *random_layer(trial *t, dice *d, tl_tensor *x)
{
    static const int64_t widths[] = {3, 8, 16, 32, 48};
    tl_context *cx = t->cx;
    int64_t channels = tl_dim(cx, x, 1), outputs = ONE_OF(d, widths), side = 1 + 2 * roll(d, 0, 1);
    int64_t stride = roll(d, 1, 2), gap = roll(d, 1, 2), reach = gap * (side / 2);
    tl_window same = {.dilation = TL_INTS(gap, gap), .pad_before = TL_INTS(reach, reach)},
              strided = same;
    strided.stride = TL_INTS(stride, stride);
    switch (roll(d, 0, 6)) {
    case 0: return tl_add(cx, x, convolve(t, x, channels, side, 1, same));
    case 1: return tl_concat(cx, TL_LIST(convolve(t, x, outputs, side, 1, same), x), 1);
    case 2: return convolve(t, x, channels, side, channels, strided);
    case 3: return convolve(t, x, 32, side, channels % 2 ? 1 : 2, strided);
    case 4: return tl_max_pool(cx, x, TL_INTS(side, side), &strided);
    case 5: return tl_slice(cx, x, 1, channels / 2, channels, 1);
    default: return tl_relu(cx, convolve(t, x, outputs, side, 1, strided));
    }
}

static void random_networks_agree_at_any_size(void **state)
{
    (void)state;
    seed_range seeds = seeds_to_try(8);
    for (uint64_t seed = seeds.first; seed < seeds.first + seeds.count; seed++) {
        dice d = {seed};
        trial *t = begin_trial();
        t->closeness = ROUGH;
        tl_extent dims[] = {one_in(&d, 8) ? 0 : 2, 17, 0, 0};
        dims[2] = roll(&d, 1, 5);
        dims[3] = roll(&d, 1, 30);
        for (int axis = 0; axis < 4; axis++)
            if (axis != 1 && seed % 3)
                dims[axis] = given_symbol(t, tl_format(&t->arena, "n%d", axis), dims[axis]);
        tl_tensor *x = convolve(t, unknown(t, TL_F32, (tl_shape){dims, 4}), 16, 3, 1, SAME);
        for (int layers = 3; layers; layers--)
            x = random_layer(t, &d, x);
        EXPECT_AS_INTERPRETED(one_in(&d, 2) ? x : tl_flatten(t->cx, x, 1, 3));
        end_trial(t);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(large_images_take_tiles_of_four),
        cmocka_unit_test(small_images_take_tiles_of_two),
        cmocka_unit_test(a_symbolic_batch_is_no_obstacle),
        cmocka_unit_test(weights_may_be_inputs),
        cmocka_unit_test(a_nan_keeps_to_its_window_by_default),
        cmocka_unit_test(zeros_stay_exact_by_default),
        cmocka_unit_test(approximate_is_refused_together_with_strict),
        cmocka_unit_test(the_layout_is_carried_from_layer_to_layer),
        cmocka_unit_test(other_types_and_ranks_keep_their_sums_exact),
        cmocka_unit_test(weights_may_vary_with_a_batch_that_is_likely_to_be_1),
        cmocka_unit_test(a_layer_writes_into_the_padding_of_the_next),
        cmocka_unit_test(random_networks_agree_at_any_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
