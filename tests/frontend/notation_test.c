/* What index notation computes, and that its examples compile as the built-in ops do. */
#include "tests/common/trial.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define NO_TENSORS ((tl_list){NULL, 0})
#define OF_X(text) tl_notation(cx, text, "x", TL_LIST(x))
#define ALONE(text) tl_notation(cx, text, NULL, NO_TENSORS)

TRIAL(formulas_mix_with_the_dsl)
{
    tl_tensor *a =
        given(t, TL_F32, TL_SHAPE(given_symbol(t, "m", 2), 3), VALUES(1, 2, 3, -4, 5, -6));
    tl_tensor *b = tl_neg(cx, given(t, TL_F32, TL_SHAPE(3, 2), VALUES(1, 0, 0, 1, 1, 1)));
    tl_tensor *c = tl_notation(cx, "c[i, j] = sum(k) a[i, k] * b[k, j]", "a, b", TL_LIST(a, b));
    EXPECT(tl_relu(cx, c), TL_F32, TL_SHAPE(2, 2), VALUES(0, 0, 10, 1));
    EXPECT(ALONE("size m; y[i < m + 1] = i * m"), TL_I64, TL_SHAPE(3), VALUES(0, 2, 4));
    EXPECT(tl_notation(cx, "size n; y[i < n] = i * s", "n s",
                       TL_LIST(tl_int(cx, 3), tl_float(cx, 0.5))),
           TL_F32, TL_SHAPE(3), VALUES(0, 0.5, 1));
}

TRIAL(every_fold)
{
    tl_tensor *x = given(t, TL_F32, TL_SHAPE(2, 3), VALUES(1, 5, 3, -2, -1, -6));
    EXPECT(OF_X("y[i] = prod(k) x[i, k]"), TL_F32, TL_SHAPE(2), VALUES(15, -12));
    EXPECT(OF_X("y[i] = max(k) x[i, k] - min(k) x[i, k]"), TL_F32, TL_SHAPE(2), VALUES(4, 5));
    EXPECT(OF_X("y[i] = mean(k) x[i, k]"), TL_F32, TL_SHAPE(2), VALUES(3, -3));
    EXPECT(OF_X("y[i] = argmax(k) abs(x[i, k])"), TL_I64, TL_SHAPE(2), VALUES(1, 2));
    EXPECT(OF_X("y[i] = x[i, argmin(k) x[i, k]]"), TL_F32, TL_SHAPE(2), VALUES(1, -6));
    EXPECT(OF_X("y = argmin(k) sum(i) x[i, k]"), TL_I64, TL_NONE, VALUES(2));
    EXPECT(OF_X("y = max(i, k) x[i, k] + max(1, 2) - 1"), TL_F32, TL_NONE, VALUES(6));
    EXPECT(OF_X("y[i] = min(k) x[i, k] ** 2 + 1"), TL_F32, TL_SHAPE(2), VALUES(2, 2));
    EXPECT(OF_X("y[i] = min(k) (x[i, k] > 0)"), TL_BOOL, TL_SHAPE(2), VALUES(1, 0));
    EXPECT(OF_X("y[k] = x[0, k] / sum(k) x[1, k]"), TL_F32, TL_SHAPE(3),
           VALUES(-1. / 9, -5. / 9, -3. / 9));
    EXPECT(OF_X("y[j < 3] = sum(k) if k <= j then x[0, k] else 0"), TL_F32, TL_SHAPE(3),
           VALUES(1, 6, 9));
    /* Each product is past the largest f16. */
    EXPECT(ALONE("y = sum(k < 2) f16(1000) * f16(1000) * f16(1 - 2 * k)"), TL_F16, TL_NONE,
           VALUES(0));
    /* The sum is past the largest f16. */
    EXPECT(ALONE("y = mean(k < 4) f16(60000)"), TL_F16, TL_NONE, VALUES(60000));
}

TRIAL(operators_functions_and_casts)
{
    tl_tensor *x = given(t, TL_F64, TL_SHAPE(3), VALUES(-1.5, 0, 4));
    EXPECT(OF_X("y[i] = 10 - 2 - -x[i] ** 2 * 2 ** 3 ** 0"), TL_F64, TL_SHAPE(3),
           VALUES(12.5, 8, 40));
    EXPECT(OF_X("y[i] = (1 / 3 + 2 ** -1) * -.6e1 * x[i]"), TL_F64, TL_SHAPE(3),
           VALUES(7.5, 0, -20));
    EXPECT(OF_X("y[i] = sqrt(relu(x[i])) + clamp(x[i], -1, 1.)"), TL_F64, TL_SHAPE(3),
           VALUES(-1, 0, 3));
    EXPECT(OF_X("y[i] = -2 < x[i] <= 0 and not i == 1 or false"), TL_BOOL, TL_SHAPE(3),
           VALUES(1, 0, 0));
    EXPECT(OF_X("y[i] = if x[i] < 0 then nan else if x[i] != 0 then -inf else x[i]"), TL_F64,
           TL_SHAPE(3), VALUES(NAN, 0, -INFINITY));
    EXPECT(OF_X("y[i] = i8(x[i]) // 3 * 10 + i8(x[i]) % 3"), TL_I8, TL_SHAPE(3), VALUES(-8, 0, 11));
    EXPECT(OF_X("y[i < dim(x, 0)] = i / 2"), TL_F32, TL_SHAPE(3), VALUES(0, 0.5, 1));
    EXPECT(ALONE("input = 2; output = input; size = output * 3"), TL_I64, TL_NONE, VALUES(6));
}

TRIAL(borders)
{
    tl_tensor *x = given(t, TL_I32, TL_SHAPE(3), VALUES(1, 2, 3));
    EXPECT(OF_X("y[i < 5] = x[i - 1]"), TL_I32, TL_SHAPE(5), VALUES(0, 1, 2, 3, 0));
    EXPECT(OF_X("y[i] = x[i - 1; clamp]"), TL_I32, TL_SHAPE(3), VALUES(1, 1, 2));
    EXPECT(OF_X("y[i] = x[i - 1; mirror]"), TL_I32, TL_SHAPE(3), VALUES(2, 1, 2));
    EXPECT(OF_X("y[i] = x[i - 1; wrap]"), TL_I32, TL_SHAPE(3), VALUES(3, 1, 2));
    EXPECT(OF_X("y[i] = x[i - 1; constant(-9)]"), TL_I32, TL_SHAPE(3), VALUES(-9, 1, 2));
    EXPECT(OF_X("y[i] = x[1 + i; constant(0)]"), TL_I32, TL_SHAPE(3), VALUES(2, 3, 0));
}

TRIAL(ranges_follow_from_use)
{
    tl_tensor *x = given(t, TL_I32, TL_SHAPE(given_symbol(t, "n", 6)), VALUES(1, 2, 3, 4, 5, 6));
    EXPECT(OF_X("w[k < 3] = i32(k); y[i] = sum(k) x[i + k] * w[k]"), TL_I32, TL_SHAPE(4),
           VALUES(8, 11, 14, 17));
    EXPECT(OF_X("s = 2; y[i] = max(k < 3) x[s * i + k]"), TL_I32, TL_SHAPE(2), VALUES(3, 5));
    EXPECT(OF_X("y[i] = x[i + 1] * x[i + 4]"), TL_I32, TL_SHAPE(2), VALUES(10, 18));
    EXPECT(OF_X("y[i, j < 3] = x[i * 3 + j]"), TL_I32, TL_SHAPE(2, 3), VALUES(1, 2, 3, 4, 5, 6));
    EXPECT(OF_X("s[k < 2] = i32(k); y[i] = x[i] * s[i; wrap]"), TL_I32, TL_SHAPE(6),
           VALUES(0, 2, 0, 4, 0, 6));
    EXPECT(OF_X("at[k < 2] = 5 - k; y[i] = x[at[i]]"), TL_I32, TL_SHAPE(2), VALUES(6, 5));
    EXPECT(OF_X("size n; y = sum(n < n - 1) x[n]"), TL_I32, TL_NONE, VALUES(15));
}

/* ---- The examples ---- */

/* Its steps, without the names that it gives to kernels. */
static void read_schedule(tl_context *cx, tl_device device, char *steps, size_t capacity)
{
    const char *text, *arch = device == TL_DEVICE_CPU ? "x86-64-v3" : "sm_90a";
    assert_int_equal(tl_emit(cx, TL_OPTIONS(.device = device, .threads = 2, .arch = arch),
                             TL_STAGE_SCHEDULE, &text),
                     TL_OK);
    size_t length = 0;
    for (const char *c = text; *c; c++) {
        if (*c == '#' || strncmp(c, "kernel", 6) == 0)
            c += strcspn(c, "\n") - 1;
        else
            steps[length++] = *c;
        assert_true(length < capacity);
    }
    steps[length] = '\0';
}

static tl_context *example(const char *name, const char *names, tl_ints sizes)
{
    char path[4096], text[2048] = "";
    snprintf(path, sizeof path, "%.*s/../../examples/notation/%s.tl",
             (int)(strrchr(__FILE__, '/') - __FILE__), __FILE__, name);
    FILE *file = fopen(path, "r");
    assert_non_null(file);
    assert_true(fread(text, 1, sizeof text - 1, file) > 0);
    fclose(file);
    int lines = 0;
    for (const char *c = text; *c; c++)
        lines += *c == '\n';
    assert_in_range(lines, 1, 10);

    tl_context *cx = tl_context_create();
    tl_tensor *values[8];
    for (int i = 0; i < sizes.count; i++)
        values[i] = tl_int(cx, sizes.at[i]);
    assert_non_null(tl_notation(cx, text, names, (tl_list){values, sizes.count}));
    return cx;
}

/* Frees both contexts. */
static void assert_same_schedules(tl_context *written, tl_context *built, tl_tensor *result)
{
    tl_output(built, "y", result);
    for (tl_device device = TL_DEVICE_CPU; device <= TL_DEVICE_CUDA; device++) {
        char ours[8192], theirs[8192];
        read_schedule(written, device, ours, sizeof ours);
        read_schedule(built, device, theirs, sizeof theirs);
        assert_non_null(strstr(ours, "split"));
        assert_string_equal(ours, theirs);
    }
    tl_context_free(written);
    tl_context_free(built);
}

#define INPUT(name, ...) tl_input(cx, name, TL_F32, TL_SHAPE(__VA_ARGS__))

static void examples_get_the_schedules_of_the_ops(void **state)
{
    (void)state;
    tl_context *cx = tl_context_create();
    tl_tensor *a = INPUT("a", 96, 64), *b = INPUT("b", 64, 80), *c;
    assert_same_schedules(example("matmul", "m, k, n", TL_INTS(96, 64, 80)), cx,
                          tl_matmul(cx, a, b));

    cx = tl_context_create();
    assert_same_schedules(example("softmax", "columns", TL_INTS(1000)), cx,
                          tl_softmax(cx, INPUT("x", tl_symbol(cx, "rows"), 1000), -1));

    cx = tl_context_create();
    a = INPUT("image", 1, 32, 28, 28), b = INPUT("weight", 64, 32, 3, 3);
    assert_same_schedules(
        example("conv", "batch, channels, h, w, filters", TL_INTS(1, 32, 28, 28, 64)), cx,
        tl_conv(cx, a, b, NULL, 1, &(tl_window){.pad_before = TL_INTS(1, 1)}));

    cx = tl_context_create();
    a = INPUT("q", 4, 128, 64), b = INPUT("k", 4, 256, 64), c = INPUT("v", 4, 256, 64);
    assert_same_schedules(example("attention", "heads, queries, keys", TL_INTS(4, 128, 256)), cx,
                          tl_attention(cx, a, b, c, NULL));
}

static void the_blur_is_one_kernel_in_tiles(void **state)
{
    (void)state;
    tl_context *cx = example("blur", "h, w", TL_INTS(2048, 2048));
    char steps[8192];
    read_schedule(cx, TL_DEVICE_CPU, steps, sizeof steps);
    assert_non_null(strstr(steps, "compute_at"));
    assert_non_null(strstr(steps, "vector"));
    const char *kernels;
    assert_int_equal(tl_emit(cx, TL_OPTIONS(.arch = "x86-64-v3"), TL_STAGE_KERNELS, &kernels),
                     TL_OK);
    assert_null(strstr(kernels, "kernel1"));
    tl_context_free(cx);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(formulas_mix_with_the_dsl),
        cmocka_unit_test(every_fold),
        cmocka_unit_test(operators_functions_and_casts),
        cmocka_unit_test(borders),
        cmocka_unit_test(ranges_follow_from_use),
        cmocka_unit_test(examples_get_the_schedules_of_the_ops),
        cmocka_unit_test(the_blur_is_one_kernel_in_tiles),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
