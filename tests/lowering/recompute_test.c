/* Folds over a large matrix of pairs compute it again, so that memory stays linear. */
#include "tests/common/dice.h"
#include "tests/common/trial.h"

#include <math.h>
#include <string.h>

static bool streams(trial *t)
{
    return strstr(printed_stage(t, "x86-64-v3", TL_STAGE_KERNELS), " t1[k") != NULL;
}

static tl_tensor *small(trial *t, tl_dtype dtype, tl_shape shape)
{
    return tl_mul(t->cx, unknown(t, dtype, shape), tl_float(t->cx, 0.25));
}

/* The result, and then the gradients of the queries, the keys and the values. */
static void differentiate_attention(tl_context *cx, tl_tensor *const *qkv, tl_tensor *seed,
                                    bool causal, tl_tensor **results)
{
    results[0] = tl_attention(cx, qkv[0], qkv[1], qkv[2], TL_ATTENTION_OPTIONS(.causal = causal));
    assert_int_equal(tl_grad(cx, results[0], seed, (tl_list){qkv, 3}, results + 1), TL_OK);
}

static void expect_attention(trial *t, tl_extent queries, tl_extent keys, bool causal)
{
    t->closeness = ROUGH;
    tl_tensor *qkv[3], *results[4];
    qkv[0] = small(t, TL_F32, TL_SHAPE(2, queries, 3));
    qkv[1] = small(t, TL_F32, TL_SHAPE(1, keys, 3));
    qkv[2] = small(t, TL_F32, TL_SHAPE(1, keys, 5));
    differentiate_attention(t->cx, qkv, small(t, TL_F32, TL_SHAPE(2, queries, 5)), causal, results);
    for (int i = 0; i < TL_COUNT(results); i++)
        EXPECT_AS_INTERPRETED(results[i]);
    assert_true(streams(t));
}

/* The first queries see no key. */
TRIAL(causal_attention_and_its_gradients)
{
    expect_attention(t, 150, 133, true);
}

TRIAL(the_same_at_symbolic_sizes)
{
    tl_extent queries = given_symbol(t, "queries", 5);
    expect_attention(t, queries, given_symbol(t, "keys", 530), false);
}

static void the_workspace_of_those_gradients_is_linear(void **state)
{
    (void)state;
    if (!TENLO_WITH_LLVM) {
        print_message("skipped: this build has no LLVM\n");
        skip();
    }
    enum { HEADS = 2, LENGTH = 8192, DEPTH = 16 };
    static const char *const names[] = {"q", "k", "v", "seed"}, *const outputs[] = {"y", "dq", "dk",
                                                                                    "dv"};
    tl_context *cx = tl_context_create();
    tl_tensor *inputs[4], *results[4];
    for (int i = 0; i < TL_COUNT(inputs); i++)
        inputs[i] = tl_input(cx, names[i], TL_F32, TL_SHAPE(HEADS, LENGTH, DEPTH));
    differentiate_attention(cx, inputs, inputs[3], true, results);
    for (int i = 0; i < TL_COUNT(results); i++)
        tl_output(cx, outputs[i], results[i]);
    tl_program *program;
    size_t bytes;
    assert_int_equal(tl_compile(cx, NULL, &program), TL_OK);
    assert_int_equal(tl_program_workspace_bytes(program, NULL, &bytes), TL_OK);
    assert_in_range(bytes, 0, sizeof(float) * HEADS * LENGTH * DEPTH);
    tl_program_free(program);
    tl_context_free(cx);
}

static tl_tensor *pairs(trial *t, tl_dtype dtype, tl_extent rows, tl_extent columns)
{
    tl_tensor *a = small(t, dtype, TL_SHAPE(rows, 2));
    return tl_matmul(t->cx, a, small(t, dtype, TL_SHAPE(2, columns)));
}

TRIAL(a_matrix_that_is_an_output_is_computed_once)
{
    tl_tensor *matrix = pairs(t, TL_F32, 130, 1030);
    EXPECT_AS_INTERPRETED(tl_max(cx, matrix, TL_INTS(1), false));
    assert_true(streams(t));
    EXPECT_AS_INTERPRETED(tl_relu(cx, matrix));
    assert_false(streams(t));
}

TRIAL(so_is_one_that_is_linear_in_its_symbol)
{
    EXPECT_AS_INTERPRETED(
        tl_max(cx, pairs(t, TL_F32, given_symbol(t, "m", 3), 300), TL_INTS(1), false));
    assert_false(streams(t));
}

static tl_tensor *random_map(trial *t, dice *d, tl_tensor *x)
{
    tl_context *cx = t->cx;
    tl_extent rows = tl_dim(cx, x, 0), columns = tl_dim(cx, x, 1);
    tl_tensor *i = tl_index(cx, "i", rows), *j = tl_index(cx, "j", columns);
    switch (roll(d, 0, 6)) {
    case 0: return tl_transpose(cx, x, 0, 1);
    case 1: return tl_softmax(cx, x, roll(d, 0, 1));
    case 2: return tl_mul(cx, x, pairs(t, tl_dtype_of(x), rows, columns));
    case 3: return tl_add(cx, x, small(t, tl_dtype_of(x), TL_SHAPE(columns)));
    case 4:
        return tl_where(
            cx, tl_compute(cx, TL_LIST(i, j), one_in(d, 2) ? tl_le(cx, j, i) : tl_gt(cx, j, i)), x,
            tl_int(cx, 0));
    case 5: return tl_slice(cx, x, 1, INT64_MAX, INT64_MIN, -1);
    default: return tl_relu(cx, x);
    }
}

static tl_tensor *random_reader(trial *t, dice *d, tl_tensor *x)
{
    tl_context *cx = t->cx;
    int axis = roll(d, 0, 1), width = roll(d, 1, 19);
    tl_dtype dtype = tl_dtype_of(x);
    switch (roll(d, 0, 8)) {
    case 0:
    case 1: return tl_matmul(cx, x, small(t, dtype, TL_SHAPE(tl_dim(cx, x, 1), width)));
    case 2: return tl_matmul(cx, small(t, dtype, TL_SHAPE(width, tl_dim(cx, x, 0))), x);
    case 3: return tl_mean(cx, x, TL_ALL_AXES, false);
    case 4: return tl_min(cx, x, TL_INTS(axis), true);
    case 5: return tl_sum(cx, tl_slice(cx, x, !axis, 0, width, 1), TL_INTS(axis), false);
    case 6: {
        tl_tensor *weights = small(t, dtype, TL_SHAPE(width, 1, tl_dim(cx, x, 1)));
        return tl_max(cx, tl_abs(cx, tl_sub(cx, x, weights)), TL_INTS(2), false);
    }
    default: return tl_tanh(cx, tl_sum(cx, x, TL_INTS(axis), false));
    }
}

static tl_extent random_side(trial *t, dice *d, const char *name, bool is_fixed, bool is_long)
{
    if (is_fixed)
        return roll(d, 129, 140) + is_long * 900;
    return given_symbol(t, name, one_in(d, 4) ? roll(d, 1, 3) : roll(d, 4, 60) + is_long * 500);
}

static void random_families(void **state)
{
    (void)state;
    seed_range seeds = seeds_to_try(8);
    for (uint64_t seed = seeds.first; seed < seeds.first + seeds.count; seed++) {
        dice d = {seed};
        trial *t = begin_trial();
        t->closeness = ROUGH;
        t->strict = one_in(&d, 5);
        bool is_fixed = one_in(&d, 2);
        tl_extent rows = random_side(t, &d, "m", is_fixed, false);
        tl_extent columns = random_side(t, &d, "n", is_fixed, one_in(&d, 3));
        tl_tensor *x = pairs(t, one_in(&d, 5) ? TL_F64 : TL_F32, rows, columns);
        for (int readers = roll(&d, 1, 3); readers; readers--) {
            for (int maps = roll(&d, 0, 2); maps; maps--)
                x = random_map(t, &d, x);
            EXPECT_AS_INTERPRETED(random_reader(t, &d, x));
        }
        end_trial(t);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(causal_attention_and_its_gradients),
        cmocka_unit_test(the_same_at_symbolic_sizes),
        cmocka_unit_test(the_workspace_of_those_gradients_is_linear),
        cmocka_unit_test(a_matrix_that_is_an_output_is_computed_once),
        cmocka_unit_test(so_is_one_that_is_linear_in_its_symbol),
        cmocka_unit_test(random_families),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
