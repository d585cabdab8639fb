/* The op graph and the tensor expressions that the DSL gives, as printed. */
#include "tests/common/hand_plan.h"

#include <string.h>
#include <tenlo/tenlo.h>

/* The lines between the inputs and the outputs. */
static void expect_stage(tl_context *cx, tl_stage stage, const char *lines)
{
    const char *text;
    expect_ok(tl_emit(cx, NULL, stage, &text));
    const char *first = strstr(text, "\nt1") + 1, *end = strstr(text, "\noutput") + 1;
    if ((size_t)(end - first) != strlen(lines) || strncmp(first, lines, strlen(lines)) != 0)
        fail_msg("the stage prints as\n%s", text);
}

static void a_grouped_conv_has_affine_indices(void **state)
{
    (void)state;
    tl_context *cx = tl_context_create();
    tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(tl_symbol(cx, "n"), 4, 9));
    tl_tensor *w = tl_input(cx, "w", TL_F32, TL_SHAPE(6, 2, 3));
    tl_output(cx, "y", tl_conv(cx, x, w, NULL, 2, &(tl_window){.pad_before = TL_INTS(1)}));
    expect_stage(cx, TL_STAGE_GRAPH,
                 "t1: f32[n, 6, 9] = conv(x, w; size(3), stride(1), dilation(1), pad_before(1), "
                 "pad_after(1), groups(2))\n");
    expect_stage(cx, TL_STAGE_EXPR,
                 "t1[i < n, j < 2, k < 3, l < 9] = "
                 "sum(r < 2, s < 3) x[i, 2*j + r, l + s - 1] * w[3*j + k, r, s]  # conv\n"
                 "t2[i < n, j < 6, k < 9] = t1[i, j / 3, j % 3, k]  # reshape\n");
    tl_context_free(cx);
}

static void a_reshape_touches_only_the_axes_that_change(void **state)
{
    (void)state;
    tl_context *cx = tl_context_create();
    tl_extent n = tl_symbol(cx, "n"), m = tl_symbol(cx, "m");
    tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(n, 6, m, 5));
    tl_output(cx, "y", tl_reshape(cx, x, TL_SHAPE(n, 2, -1, m, 1, 5)));
    expect_stage(cx, TL_STAGE_EXPR,
                 "t1[i < n, j < 2, k < 3, l < m, p < 1, q < 5] = x[i, 3*j + k, l, q]  # reshape\n");
    tl_context_free(cx);
}

static tl_tensor *every_other(void *state, tl_context *cx, tl_tensor *const *inputs,
                              tl_list position)
{
    (void)state;
    tl_tensor *twice = tl_add(cx, position.at[0], position.at[0]);
    return tl_at(cx, inputs[0], TL_LIST(tl_sub(cx, twice, tl_int(cx, 1))));
}

static void equal_ops_are_one_and_unused_ops_are_none(void **state)
{
    (void)state;
    tl_context *cx = tl_context_create();
    tl_register_rule(cx, TL_RULE(.name = "mine", .input_count = 1, .element = every_other));
    tl_tensor *x = tl_input(cx, "x", TL_F32, TL_SHAPE(7));
    tl_softmax(cx, x, 0);
    tl_output(cx, "y", tl_apply(cx, "mine", TL_LIST(tl_mul(cx, tl_exp(cx, x), tl_exp(cx, x)))));
    expect_stage(cx, TL_STAGE_GRAPH,
                 "t1: f32[7] = exp(x)\n"
                 "t2: f32[7] = mul(t1, t1)\n"
                 "t3: f32[7] = mine(t2)\n");
    expect_stage(cx, TL_STAGE_EXPR,
                 "t1[i < 7] = exp(x[i])  # exp\n"
                 "t2[i < 7] = t1[i] * t1[i]  # mul\n"
                 "t3[i < 7] = t2[2*i - 1]  # mine\n");
    tl_context_free(cx);
}

/* Widened to f32, this softmax's input is too large. */
static void a_failed_rule_leaves_the_context_usable(void **state)
{
    (void)state;
    tl_context *cx = tl_context_create();
    tl_tensor *x = tl_input(cx, "x", TL_F16, TL_SHAPE((int64_t)1 << 47));
    tl_output(cx, "y", tl_softmax(cx, x, 0));
    const char *text;
    expect_refusal(tl_emit(cx, NULL, TL_STAGE_EXPR, &text), TL_ERR_SHAPE, "is too large");
    expect_ok(tl_context_status(cx));
    assert_null(tl_squeeze(cx, x, 0));
    expect_refusal(tl_context_status(cx), TL_ERR_SHAPE, "squeeze: ");
    tl_context_free(cx);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_grouped_conv_has_affine_indices),
        cmocka_unit_test(a_reshape_touches_only_the_axes_that_change),
        cmocka_unit_test(equal_ops_are_one_and_unused_ops_are_none),
        cmocka_unit_test(a_failed_rule_leaves_the_context_usable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
