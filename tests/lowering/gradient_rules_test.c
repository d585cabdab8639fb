/* What finite differences cannot judge: kinks, ties, stops, the form of a gradient, and refusals.
 */
#include "tests/common/gradient_trial.h"

#include <math.h>
#include <string.h>

#define ROW(...) given(t, TL_F32, TL_SHAPE(VALUES(__VA_ARGS__).count), VALUES(__VA_ARGS__))
#define EXPECT_SLOPES(y, x, ...)                                                                   \
    EXPECT(gradient_of(cx, y, x), tl_dtype_of(x), tl_shape_of(cx, x), VALUES(__VA_ARGS__))

TRIAL(kinks_follow_pytorch)
{
    tl_tensor *x = ROW(-3, 0, 3, 6), *zero = tl_int(cx, 0);
    EXPECT_SLOPES(tl_relu(cx, x), x, 0, 0, 1, 1);
    EXPECT_SLOPES(tl_relu6(cx, x), x, 0, 0, 1, 0);
    EXPECT_SLOPES(tl_abs(cx, x), x, -1, 0, 1, 1);
    EXPECT_SLOPES(tl_leaky_relu(cx, x, 0.25), x, 0.25, 0.25, 1, 1);
    EXPECT_SLOPES(tl_hardtanh(cx, x, -3, 3), x, 0, 1, 0, 0);
    EXPECT_SLOPES(tl_hardswish(cx, x), x, 0, 0.5, 1, 1);
    EXPECT_SLOPES(tl_maximum(cx, x, zero), x, 0, 0.5, 1, 1);
    EXPECT_SLOPES(tl_clamp(cx, x, zero, tl_int(cx, 3)), x, 0, 1, 1, 0);
    EXPECT_SLOPES(tl_clamp(cx, x, zero, tl_float(cx, INFINITY)), x, 0, 1, 1, 1);
    EXPECT_SLOPES(tl_pow(cx, x, tl_float(cx, 0)), x, 0, 0, 0, 0);
    x = ROW(1000);
    EXPECT_SLOPES(tl_where(cx, tl_lt(cx, x, zero), tl_expm1(cx, x), x), x, 1);
}

TRIAL(ties_follow_pytorch)
{
    tl_tensor *x = ROW(2, 2, 1, 2, 2), *image = tl_reshape(cx, x, TL_SHAPE(1, 1, 5));
    EXPECT_SLOPES(tl_max(cx, x, TL_ALL_AXES, false), x, 0.25, 0.25, 0, 0.25, 0.25);
    EXPECT_SLOPES(tl_max_pool(cx, image, TL_INTS(2), NULL), x, 1, 1, 0, 2, 0);
    EXPECT_SLOPES(tl_scan(cx, TL_MAX, x, 0), x, 1, 2, 0, 1, 1);
    tl_tensor *i = tl_index(cx, "i", 5);
    EXPECT_SLOPES(tl_scatter_reduce(cx, TL_MAX, ROW(2), TL_LIST(i), TL_LIST(tl_int(cx, 0)),
                                    tl_at(cx, x, TL_LIST(i))),
                  x, 0.2, 0.2, 0, 0.2, 0.2);
}

TRIAL(products_with_zeros)
{
    tl_tensor *x = given(t, TL_F32, TL_SHAPE(2, 3), VALUES(2, 0, 3, 0, 5, 0));
    tl_tensor *product = tl_prod(cx, x, TL_INTS(1), false);
    EXPECT_SLOPES(product, x, 0, 6, 0, 0, 0, 0);
    EXPECT_SLOPES(gradient_of(cx, product, x), x, 3, 5, 2, 5, 0, 5);
    EXPECT_SLOPES(tl_scan(cx, TL_PROD, x, 1), x, 1, 8, 0, 6, 0, 0);
}

TRIAL(an_element_that_is_not_read_gets_zero)
{
    tl_tensor *x = ROW(0, 2, 0, 4), *i = tl_index(cx, "i", 2);
    tl_tensor *odd = tl_add(cx, tl_add(cx, i, i), tl_int(cx, 1));
    EXPECT_SLOPES(tl_compute(cx, TL_LIST(i), tl_log(cx, tl_at(cx, x, TL_LIST(odd)))), x, 0, 0.5, 0,
                  0.25);
    tl_tensor *row = tl_reshape(cx, x, TL_SHAPE(1, 2, 2)), *hidden = ROW(-INFINITY, -INFINITY);
    EXPECT_SLOPES(tl_attention(cx, row, row, row, TL_ATTENTION_OPTIONS(.mask = hidden)), x, 0, 0, 0,
                  0);
}

TRIAL(a_gradient_is_stopped_or_supplied)
{
    tl_tensor *x = ROW(0.75, 2.25), *i = tl_index(cx, "i", 2), *element = tl_at(cx, x, TL_LIST(i));
    EXPECT_SLOPES(tl_mul(cx, x, tl_stop_grad(cx, x)), x, 0.75, 2.25);
    EXPECT_SLOPES(tl_stop_grad(cx, x), x, 0, 0);
    EXPECT_SLOPES(ROW(1), x, 0, 0);
    tl_tensor *rounded = tl_with_grad(cx, tl_cast(cx, tl_cast(cx, x, TL_I8), TL_F32), x);
    EXPECT(rounded, TL_F32, TL_SHAPE(2), VALUES(0, 2));
    EXPECT_SLOPES(tl_mul(cx, rounded, rounded), x, 0, 4);
    element = tl_with_grad(cx, tl_exp(cx, element), tl_mul(cx, element, tl_stop_grad(cx, element)));
    EXPECT_SLOPES(tl_compute(cx, TL_LIST(i), element), x, 0.75, 2.25);

    tl_tensor *seeded;
    assert_int_equal(tl_grad(cx, tl_mul(cx, x, x), ROW(2, -4), TL_LIST(x), &seeded), TL_OK);
    EXPECT(seeded, TL_F32, TL_SHAPE(2), VALUES(3, -18));
}

TRIAL(an_intermediate_has_a_gradient)
{
    tl_tensor *x = ROW(1, 3), *mean = tl_mean(cx, x, TL_INTS(0), true);
    tl_tensor *normal = tl_layer_norm(cx, x, 0, ROW(1, 5), NULL, 0);
    EXPECT_SLOPES(tl_add(cx, normal, mean), mean, 2);
    tl_tensor *both[2];
    assert_int_equal(tl_grad(cx, tl_mul(cx, mean, mean), NULL, TL_LIST(mean, x), both), TL_OK);
    EXPECT(both[0], TL_F32, TL_SHAPE(1), VALUES(4));
    EXPECT(both[1], TL_F32, TL_SHAPE(2), VALUES(2, 2));
}

TRIAL(sixteen_bit_floats_are_summed_wide)
{
    tl_tensor *x = given(t, TL_BF16, TL_SHAPE(2), VALUES(1, 2));
    tl_tensor *rows = tl_expand(cx, tl_mul(cx, x, x), TL_SHAPE(1024, 2));
    EXPECT_SLOPES(tl_cast(cx, rows, TL_F64), x, 2048, 4096);
    EXPECT_SLOPES(tl_matmul(cx, x, x), x, 2, 4);
    EXPECT_SLOPES(tl_max(cx, x, TL_ALL_AXES, false), x, 0, 1);
}

TRIAL(a_deep_graph_needs_no_stack)
{
    tl_tensor *x = ROW(1), *y = x;
    for (int i = 0; i < 20000; i++)
        y = tl_neg(cx, y);
    assert_non_null(gradient_of(cx, y, x));
    EXPECT_SLOPES(x, x, 1);
}

static bool scatters(tl_tensor *y, trial *t, tl_tensor *x)
{
    tl_output(t->cx, tl_format(&t->arena, "g%d", tl_output_count(t->cx)), gradient_of(t->cx, y, x));
    return strstr(printed_stage(t, "x86-64-v3", TL_STAGE_EXPR), ", then for ");
}

static void only_reads_by_data_become_scatters(void **state)
{
    (void)state;
    trial *t = begin_trial();
    tl_context *cx = t->cx;
    tl_extent side = tl_symbol(cx, "side");
    tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(2, 4, 9, side));
    tl_tensor *weight = tl_input(cx, "w", TL_F32, TL_SHAPE(6, 2, 3, 3));
    tl_window window = {.stride = TL_INTS(2, 2), TL_INTS(1, 3), TL_INTS(1, 1)};
    assert_false(scatters(tl_conv(cx, x, weight, NULL, 2, &window), t, x));
    assert_false(scatters(tl_max_pool(cx, x, TL_INTS(3, 3), &window), t, x));
    assert_false(scatters(tl_adaptive_avg_pool(cx, x, TL_INTS(4, 3)), t, x));
    tl_tensor *i = tl_index(cx, "i", 9), *j = tl_index(cx, "j", side), *one = tl_int(cx, 1);
    for (tl_border border = TL_BORDER_CLAMP; border <= TL_BORDER_WRAP; border++) {
        tl_tensor *beside = tl_at_border(
            cx, x, TL_LIST(one, one, tl_add(cx, i, one), tl_sub(cx, j, one)), border, NULL);
        assert_false(scatters(tl_compute(cx, TL_LIST(i, j), beside), t, x));
    }
    assert_true(scatters(tl_gather(cx, x, tl_input(cx, "i", TL_I32, TL_SHAPE(5)), 2), t, x));
    abandon_trial(t);
}

#if TENLO_WITH_LLVM
static void a_scatter_is_the_same_on_any_number_of_threads(void **state)
{
    (void)state;
    enum { ROWS = 16, WIDTH = 8, TOKENS = 20000 };
    static float table[ROWS][WIDTH], found[3][ROWS][WIDTH];
    tl_context *cx = tl_context_create();
    tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(ROWS, WIDTH)), *i = tl_index(cx, "i", TOKENS);
    tl_tensor *noise = tl_compute(cx, TL_LIST(i), tl_sin(cx, i)), *gradient;
    tl_tensor *rows = tl_cast(cx, tl_mul(cx, noise, tl_int(cx, ROWS - 1)), TL_I32);
    tl_grad(cx, tl_gather(cx, x, rows, 0), tl_unsqueeze(cx, noise, 1), TL_LIST(x), &gradient);
    tl_output(cx, "gradient", gradient);
    for (int k = 0; k < TL_COUNT(found); k++) {
        tl_program *program;
        assert_int_equal(tl_compile(cx, TL_OPTIONS(.threads = 1 << k), &program), TL_OK);
        assert_int_equal(tl_run(program, (const void *[]){table}, (void *[]){found[k]}), TL_OK);
        assert_memory_equal(found[k], found[0], sizeof table);
        tl_program_free(program);
    }
    tl_context_free(cx);
}
#endif

/* The arguments may use a context cx with an input x. */
#define REFUSED(status, message, y, seed, with_respect_to)                                         \
    do {                                                                                           \
        tl_context *cx = tl_context_create();                                                      \
        tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(4)), *gradient = x;                      \
        assert_int_equal(tl_grad(cx, y, seed, TL_LIST(with_respect_to), &gradient), status);       \
        assert_string_equal(tl_last_error(), message);                                             \
        assert_true(!gradient && tl_context_status(cx) == (status));                               \
        tl_context_free(cx);                                                                       \
    } while (0)

static tl_tensor *multiplied_into(tl_context *cx, tl_tensor *x)
{
    tl_tensor *i = tl_index(cx, "i", 4);
    return tl_scatter_reduce(cx, TL_PROD, x, TL_LIST(i), TL_LIST(i), tl_at(cx, x, TL_LIST(i)));
}

static void scale_state(void *factor, tl_context *cx, tl_iteration *now)
{
    now->state[0] = tl_mul(cx, now->state[0], factor);
}

static tl_tensor *scaled_in_a_loop(tl_context *cx, tl_tensor *first, tl_tensor *factor)
{
    tl_tensor *last;
    tl_loop(cx,
            TL_LOOP_OPTIONS(.count = tl_int(cx, 3), .initial = TL_LIST(first), .body = scale_state,
                            .user = factor),
            &last);
    return last;
}

static void negate_or_square(void *x, tl_context *cx, bool condition, tl_tensor **values)
{
    values[0] = condition ? tl_neg(cx, x) : tl_mul(cx, x, x);
}

static tl_tensor *through_a_branch(tl_context *cx, tl_tensor *x)
{
    tl_tensor *y;
    tl_branch(cx, tl_input(cx, "flag", TL_BOOL, TL_NONE), negate_or_square, x, 1, &y);
    return y;
}

static void what_has_no_gradient_is_refused(void **state)
{
    (void)state;
    REFUSED(TL_ERR_TYPE, "grad: argmax(...) i64[] has no gradient, since it does not hold floats",
            tl_argmax(cx, x, 0, false), NULL, x);
    REFUSED(TL_ERR_UNSUPPORTED,
            "grad: x f32[4] reaches the result only through argmax, which has no gradient",
            tl_cast(cx, tl_argmax(cx, x, 0, false), TL_F32), NULL, x);
    REFUSED(TL_ERR_UNSUPPORTED, "grad: bitcast has no gradient", tl_bitcast(cx, x, TL_F16),
            tl_int(cx, 1), x);
    REFUSED(TL_ERR_UNSUPPORTED, "grad: all_reduce has no gradient", tl_all_reduce(cx, x), x, x);
    REFUSED(TL_ERR_UNSUPPORTED, "grad: a scatter that multiplies has no gradient",
            multiplied_into(cx, x), x, x);
    REFUSED(TL_ERR_UNSUPPORTED, "grad: loop has no gradient",
            scaled_in_a_loop(cx, x, tl_float(cx, 2)), x, x);
    REFUSED(TL_ERR_UNSUPPORTED, "grad: loop has no gradient",
            scaled_in_a_loop(cx, tl_input(cx, "first", TL_F32, TL_SHAPE(4)), x), x, x);
    REFUSED(TL_ERR_UNSUPPORTED, "grad: branch has no gradient", through_a_branch(cx, x), x, x);
}

static void mistakes_are_refused(void **state)
{
    (void)state;
    REFUSED(TL_ERR_SHAPE, "grad: x f32[4] is not one number; sum it, or give a seed", x, NULL, x);
    REFUSED(TL_ERR_ARGUMENT, "grad: operand 1 is NULL", NULL, x, x);
    REFUSED(TL_ERR_ARGUMENT, "grad: x 1 is NULL", x, x, NULL);
    REFUSED(TL_ERR_TYPE, "grad: n i32[] has no gradient, since it does not hold floats", x, x,
            tl_input(cx, "n", TL_I32, TL_NONE));
    REFUSED(TL_ERR_ARGUMENT,
            "grad: there is no gradient with respect to c f32[1]; it must be an input, or a tensor "
            "that an op gives",
            x, x, tl_constant(cx, "c", TL_F32, TL_SHAPE(1), (float[]){1}));
    REFUSED(TL_ERR_SHAPE, "grad: s f32[3] does not broadcast to [4]", x,
            tl_input(cx, "s", TL_F32, TL_SHAPE(3)), x);
    REFUSED(TL_ERR_ARGUMENT, "output_tensor: there is no output 0: the context has 0",
            tl_output_tensor(cx, 0), x, x);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kinks_follow_pytorch),
        cmocka_unit_test(ties_follow_pytorch),
        cmocka_unit_test(products_with_zeros),
        cmocka_unit_test(an_element_that_is_not_read_gets_zero),
        cmocka_unit_test(a_gradient_is_stopped_or_supplied),
        cmocka_unit_test(an_intermediate_has_a_gradient),
        cmocka_unit_test(sixteen_bit_floats_are_summed_wide),
        cmocka_unit_test(a_deep_graph_needs_no_stack),
        cmocka_unit_test(only_reads_by_data_become_scatters),
#if TENLO_WITH_LLVM
        cmocka_unit_test(a_scatter_is_the_same_on_any_number_of_threads),
#endif
        cmocka_unit_test(what_has_no_gradient_is_refused),
        cmocka_unit_test(mistakes_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
