/* Index expressions, arithmetic on extents, and a host's own rules. */
#include "tests/common/trial.h"

TRIAL(a_matrix_product_element_by_element)
{
    tl_extent n = given_symbol(t, "n", 3);
    tl_tensor *a = given(t, TL_F16, TL_SHAPE(2, n), VALUES(1, 2, 3, 4, 5, 6));
    tl_tensor *i = tl_index(cx, "i", 2), *j = tl_index(cx, "j", 2), *k = tl_index(cx, "k", n);
    tl_tensor *term = tl_mul(cx, tl_at(cx, a, TL_LIST(i, k)), tl_at(cx, a, TL_LIST(j, k)));
    tl_tensor *c = tl_compute(cx, TL_LIST(i, j), tl_fold(cx, TL_SUM, TL_LIST(k), term));
    EXPECT(c, TL_F16, TL_SHAPE(2, 2), VALUES(14, 32, 32, 77));
}

TRIAL(reads_outside_a_tensor_give_zero)
{
    tl_tensor *x = given(t, TL_F32, TL_SHAPE(4), VALUES(1, 2, 3, 4)), *i = tl_index(cx, "i", 4);
    tl_tensor *one = tl_int(cx, 1), *before = tl_sub(cx, i, one), *after = tl_add(cx, i, one);
    tl_tensor *sum = tl_add(cx, tl_at(cx, x, TL_LIST(before)), tl_at(cx, x, TL_LIST(after)));
    EXPECT(tl_compute(cx, TL_LIST(i), sum), TL_F32, TL_SHAPE(4), VALUES(2, 4, 6, 3));
    EXPECT(tl_compute(cx, TL_LIST(i), tl_at(cx, tl_exp(cx, tl_sub(cx, x, x)), TL_LIST(after))),
           TL_F32, TL_SHAPE(4), VALUES(1, 1, 1, 0));
    EXPECT(tl_at(cx, x, TL_LIST(tl_int(cx, INT64_MIN))), TL_F32, TL_NONE, VALUES(0));

    tl_tensor *where = given(t, TL_I32, TL_SHAPE(4), VALUES(3, -1, 0, 4));
    EXPECT(tl_compute(cx, TL_LIST(i), tl_at(cx, x, TL_LIST(tl_at(cx, where, TL_LIST(i))))), TL_F32,
           TL_SHAPE(4), VALUES(4, 0, 1, 0));
}

static void expect_sequence(trial *t, int line, tl_tensor *i, tl_tensor *element, numbers want)
{
    expect_values(t, line, tl_compute(t->cx, TL_LIST(i), element), tl_dtype_of(element),
                  TL_SHAPE(want.count), want);
}
#define EXPECT_SEQUENCE(element, ...) expect_sequence(t, __LINE__, i, element, VALUES(__VA_ARGS__))

TRIAL(indices_behave_as_i64)
{
    tl_tensor *i = tl_index(cx, "i", 5), *zero = tl_int(cx, 0), *two = tl_int(cx, 2);
    tl_tensor *x = tl_sub(cx, i, tl_int(cx, 3));
    assert_int_equal(tl_dtype_of(x), TL_I64);
    EXPECT_SEQUENCE(tl_floor_div(cx, x, two), -2, -1, -1, 0, 0);
    EXPECT_SEQUENCE(tl_remainder(cx, x, two), 1, 0, 1, 0, 1);
    EXPECT_SEQUENCE(tl_div(cx, x, two), -1, -1, 0, 0, 0);
    EXPECT_SEQUENCE(tl_fmod(cx, x, two), -1, 0, -1, 0, 1);
    EXPECT_SEQUENCE(tl_div(cx, i, two), 0, 0, 1, 1, 2);
    EXPECT_SEQUENCE(tl_floor_div(cx, tl_int(cx, 7), x), -3, -4, -7, 0, 7);
    EXPECT_SEQUENCE(tl_mul(cx, tl_abs(cx, x), tl_neg(cx, i)), 0, -2, -2, 0, -4);
    EXPECT_SEQUENCE(tl_clamp(cx, x, tl_int(cx, -2), zero), -2, -2, -1, 0, 0);
    EXPECT_SEQUENCE(tl_where(cx, tl_ge(cx, i, two), x, i), 0, 1, -1, 0, 1);
    EXPECT_SEQUENCE(tl_and(cx, tl_ne(cx, i, two), tl_gt(cx, i, zero)), 0, 1, 0, 1, 1);
    EXPECT_SEQUENCE(tl_or(cx, tl_eq(cx, x, zero), tl_le(cx, i, zero)), 1, 0, 0, 1, 0);
    EXPECT_SEQUENCE(tl_mul(cx, i, tl_float(cx, 0.5)), 0, 0.5, 1, 1.5, 2);

    tl_tensor *large = tl_mul(cx, i, tl_int(cx, (int64_t)1 << 31));
    EXPECT_SEQUENCE(tl_mul(cx, large, large), 0, 0x1p62, 0, 0x1p62, 0);
}

TRIAL(an_index_can_be_bound_again)
{
    tl_tensor *x = given(t, TL_F32, TL_SHAPE(3), VALUES(1, 2, 5)), *i = tl_index(cx, "i", 3);
    tl_tensor *j = tl_index(cx, "j", 3), *xi = tl_at(cx, x, TL_LIST(i));
    tl_tensor *total = tl_fold(cx, TL_SUM, TL_LIST(i), xi);
    EXPECT_SEQUENCE(tl_div(cx, xi, total), 0.125, 0.25, 0.625);
    EXPECT(tl_div(cx, x, total), TL_F32, TL_SHAPE(3), VALUES(0.125, 0.25, 0.625));
    EXPECT(tl_fold(cx, TL_PROD, TL_LIST(i), tl_sub(cx, total, xi)), TL_F32, TL_NONE, VALUES(126));

    tl_tensor *earlier = tl_where(cx, tl_le(cx, j, i), tl_at(cx, x, TL_LIST(j)), tl_int(cx, 0));
    tl_tensor *running = tl_fold(cx, TL_SUM, TL_LIST(j), earlier);
    EXPECT_SEQUENCE(running, 1, 3, 8);
    EXPECT_SEQUENCE(tl_fold(cx, TL_MAX, TL_LIST(j), tl_add(cx, running, earlier)), 2, 5, 13);
    EXPECT(tl_fold(cx, TL_MIN, TL_LIST(i, j), tl_sub(cx, i, j)), TL_I64, TL_NONE, VALUES(-2));
    EXPECT_SEQUENCE(tl_mul(cx, xi, tl_max(cx, x, TL_ALL_AXES, false)), 5, 10, 25);
}

TRIAL(closed_folds_do_not_count_as_nested)
{
    tl_tensor *i = tl_index(cx, "i", 2), *total = given(t, TL_F64, TL_NONE, VALUES(1));
    for (int level = 0; level < 40; level++)
        total = tl_fold(cx, TL_SUM, TL_LIST(i), total);
    EXPECT(total, TL_F64, TL_NONE, VALUES(0x1p40));
}

TRIAL(extents_can_be_computed)
{
    tl_extent n = given_symbol(t, "n", 5);
    assert_int_equal(tl_symbol(cx, "n"), n);
    tl_tensor *x = given(t, TL_F32, TL_SHAPE(n), counting(t, 5));
    tl_tensor *size = tl_extent_value(cx, n), *two = tl_int(cx, 2);
    assert_int_equal(tl_as_extent(cx, tl_floor_div(cx, tl_add(cx, size, size), two)), n);
    assert_int_equal(tl_as_extent(cx, tl_sub(cx, tl_add(cx, size, two), size)), 2);

    tl_tensor *i = tl_index(cx, "i", tl_as_extent(cx, tl_mul(cx, tl_sub(cx, size, two), two)));
    EXPECT_SEQUENCE(tl_at(cx, x, TL_LIST(tl_remainder(cx, tl_add(cx, i, two), size))), 2, 3, 4, 0,
                    1, 2);
    EXPECT(tl_div(cx, x, size), TL_F32, TL_SHAPE(5), VALUES(0, 0.2, 0.4, 0.6, 0.8));
    EXPECT(size, TL_I64, TL_NONE, VALUES(5));
}

/* ---- Rules ---- */

static tl_tensor *scaled_element(void *state, tl_context *cx, tl_tensor *const *inputs,
                                 tl_list position)
{
    return tl_mul(cx, tl_at(cx, inputs[0], position), tl_float(cx, *(const double *)state));
}

static int distances_shape(void *state, tl_context *cx, tl_tensor *const *inputs,
                           tl_extent *extents)
{
    (void)state;
    extents[0] = tl_dim(cx, inputs[0], 0);
    extents[1] = tl_dim(cx, inputs[1], 0);
    return 2;
}

/* Uses a tensor op, and another rule, on the way to its element. */
static tl_tensor *distance(void *state, tl_context *cx, tl_tensor *const *inputs, tl_list position)
{
    (void)state;
    tl_tensor *k = tl_index(cx, "k", tl_dim(cx, inputs[0], 1));
    tl_tensor *a =
        tl_at(cx, tl_apply(cx, "scaled", TL_LIST(inputs[0])), TL_LIST(position.at[0], k));
    tl_tensor *b = tl_at(cx, tl_neg(cx, inputs[1]), TL_LIST(position.at[1], k));
    return tl_fold(cx, TL_SUM, TL_LIST(k), tl_abs(cx, tl_add(cx, a, b)));
}

TRIAL(rules_apply_like_ops)
{
    double factor = 2;
    tl_register_rule(cx, TL_RULE("scaled", 1, NULL, scaled_element, &factor));
    tl_register_rule(cx, TL_RULE("distances", 2, distances_shape, distance, NULL));
    tl_tensor *a = given(t, TL_F32, TL_SHAPE(given_symbol(t, "n", 2), 2), VALUES(0, 1, 2, 3));
    tl_tensor *b = given(t, TL_F32, TL_SHAPE(1, 2), VALUES(1, 1));
    EXPECT(tl_apply(cx, "scaled", TL_LIST(a)), TL_F32, TL_SHAPE(2, 2), VALUES(0, 2, 4, 6));
    EXPECT(tl_neg(cx, tl_apply(cx, "distances", TL_LIST(a, b))), TL_F32, TL_SHAPE(2, 1),
           VALUES(-2, -8));
    factor = 3;
    EXPECT(tl_apply(cx, "scaled", TL_LIST(a)), TL_F32, TL_SHAPE(2, 2), VALUES(0, 3, 6, 9));
    EXPECT(tl_apply(cx, "scaled", TL_LIST(tl_int(cx, 2))), TL_F32, TL_NONE, VALUES(6));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_matrix_product_element_by_element),
        cmocka_unit_test(reads_outside_a_tensor_give_zero),
        cmocka_unit_test(indices_behave_as_i64),
        cmocka_unit_test(an_index_can_be_bound_again),
        cmocka_unit_test(closed_folds_do_not_count_as_nested),
        cmocka_unit_test(extents_can_be_computed),
        cmocka_unit_test(rules_apply_like_ops),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
